"""From a config file to a checked `Config`, or to a list of everything wrong with it.

`source` fetches the text, `document` parses it and keeps positions, `schema` says what is valid,
and `loading` brings them together.
"""
