"""From a config file to a checked `Config`, or to a list of everything wrong with it.

`source` fetches the text, `document` parses it and keeps positions, `schema` and each kind say
what is valid, `reading` validates, and `loading` brings them together.
"""
