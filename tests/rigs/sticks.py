"""Devices to plug and unplug without root: links to ptys, in a folder of their own."""

import os

from discovery.rules.ids import unit_name


class Sticks:
    def __init__(self, folder):
        self.folder = folder
        self._ptys = {}
        folder.mkdir()

    def rule(self, name, **options):
        """A native rule for the sticks whose names start with `name`."""
        return {"name": name, "match": {"path": f"{self.folder}/{name}*"}, **options}

    def id_of(self, name):
        return unit_name(str(self.folder / name).strip("/").replace("/", "-"))

    def plug(self, name):
        if name not in self._ptys:
            self._ptys[name] = os.openpty()
        (self.folder / name).symlink_to(os.ttyname(self._ptys[name][1]))
        return self.id_of(name)

    def unplug(self, name):
        (self.folder / name).unlink()

    def renumber(self, name):
        """As a replug under another device number. The old pty stays, so that its number does."""
        self._ptys[object()] = self._ptys.pop(name)
        (self.folder / name).unlink(missing_ok=True)
        self.plug(name)

    def close(self):
        for ends in self._ptys.values():
            for end in ends:
                os.close(end)
