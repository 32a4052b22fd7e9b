"""A rule is a pure function from devices to units. A new kind of hardware is one new file here."""
