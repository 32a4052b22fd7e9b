"""Recorded hardware, replayed by umockdev, with events.

The test bed lives in a helper process, since it needs umockdev's library preloaded. Run as a
script, this file is that helper: it takes one JSON command a line.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

RECORDINGS = Path(__file__).parent.parent / "recordings"
PRELOAD = "libumockdev-preload.so.0"


def blocks_of(recording):
    """Each device's part of a recording. Sorted, parents come first."""
    return (RECORDINGS / f"{recording}.umockdev").read_text().strip().split("\n\n")


class Testbed:
    __test__ = False

    def __init__(self):
        self._helper = subprocess.Popen(
            [sys.executable, __file__],
            env={**os.environ, "LD_PRELOAD": PRELOAD},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.root = Path(self._helper.stdout.readline().strip())
        self.environment = {"LD_PRELOAD": PRELOAD, "UMOCKDEV_DIR": str(self.root)}
        self.loaded = []
        self._files = {}  # those in /dev, by syspath

    def load(self, recording, replacing=None):
        """Add the devices that are not there yet. `replacing` maps old text to new."""
        blocks = blocks_of(recording)
        for old, new in (replacing or {}).items():
            blocks = [block.replace(old, new) for block in blocks]
        return self.add(blocks)

    def add(self, blocks):
        """Devices described in the recordings' format."""
        added = []
        for text in sorted(blocks):
            syspath = "/sys" + text.split("\n")[0].removeprefix("P: ")
            if syspath not in self.loaded:
                names = re.findall(r"^[NS]: ([^=\n]+)", text, re.MULTILINE)
                self._files[syspath] = [self.root / "dev" / name for name in names]
                self._unlink_files(syspath)  # As with udevd, the latest device takes a link.
                for link in self._files[syspath][1:]:  # umockdev's own would lead out of /dev.
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(os.path.relpath(self._files[syspath][0], link.parent))
                self._call("add_from_string", re.sub(r"\nS: .*", "", text) + "\n", None)
                added.append(syspath)
                self.loaded.append(syspath)
        return added

    def syspath(self, name):
        return next(path for path in reversed(self.loaded) if path.endswith(f"/{name}"))

    def event(self, syspath, action):
        self._call("uevent", syspath, action)

    def remove(self, syspath):
        """The device, and everything below it."""
        for path in sorted(self.loaded, reverse=True):
            if f"{path}/".startswith(f"{syspath}/"):
                self._unlink_files(path)  # First, as the kernel and udevd do.
                self.event(path, "remove")
                self._call("remove_device", path)
                for entry in [*self.root.glob("sys/dev/*/*"), *self.root.glob("sys/block/*")]:
                    if not entry.exists():
                        entry.unlink()
                self.loaded.remove(path)

    def set_attribute(self, syspath, name, value):
        self._call("set_attribute", syspath, name, value)

    def set_link(self, syspath, name, target):
        self._call("set_attribute_link", syspath, name, target)

    def set_property(self, syspath, name, value):
        self._call("set_property", syspath, name, value)

    def close(self):
        self._helper.communicate()

    def _unlink_files(self, syspath):
        for file in self._files[syspath]:
            file.unlink(missing_ok=True)

    def _call(self, function, *arguments):
        print(json.dumps([function, *arguments]), file=self._helper.stdin, flush=True)
        assert self._helper.stdout.readline(), f"umockdev died in {function}"


def _serve():
    umockdev = ctypes.CDLL("libumockdev.so.0")
    umockdev.umockdev_testbed_new.restype = ctypes.c_void_p
    umockdev.umockdev_testbed_get_root_dir.restype = ctypes.c_char_p
    bed = ctypes.c_void_p(umockdev.umockdev_testbed_new())
    print(umockdev.umockdev_testbed_get_root_dir(bed).decode(), flush=True)
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        encoded = (None if each is None else each.encode() for each in arguments)
        getattr(umockdev, f"umockdev_testbed_{function}")(bed, *encoded)
        print("done", flush=True)
    ctypes.CDLL("libgobject-2.0.so.0").g_object_unref(bed)  # Deletes its folder.


if __name__ == "__main__":
    _serve()
