"""`devherd run` becomes supervisord.

`start` prepares and runs it. `hooks` is the one place that touches supervisord's internals; the
other modules hold what the hooks do.
"""
