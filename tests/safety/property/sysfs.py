"""A machine's devices as files in /sys, /dev and /run/udev, for the real readers and libudev."""

import contextlib
import os
import shutil
import stat
import zlib
from pathlib import Path
from unittest import mock

from tests.rigs import machine

# No driver can have this major number, so the nodes lead to nothing.
_MAJOR = 4000
_BUSES = ("pci", "usb", "scsi", "usb-serial")
_OWN_NODES = {"/dev/null": (1, 3), "/dev/urandom": (1, 9)}


@contextlib.contextmanager
def empty_folders():
    """Hides the private namespace's own. The first process's mount table is the host's."""
    assert machine.is_private
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, SYSTEMD_DEVICE_VERIFY_SYSFS="0"))
        for folder in ("/proc/1", "/sys", "/run", "/dev"):
            machine.run("mount", "--no-mtab", "-t", "tmpfs", "generated", folder)
            stack.callback(machine.run, "umount", "--no-mtab", "--lazy", folder)
        for path, number in _OWN_NODES.items():
            os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(*number))
        yield


class Sysfs:
    """Use it within `empty_folders`."""

    def __init__(self):
        assert "generated /sys tmpfs" in Path("/proc/self/mounts").read_text()
        for folder in ("/sys", "/run", "/dev"):
            for path in Path(folder).iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                elif str(path) not in _OWN_NODES:
                    path.unlink()
        for folder in ("/sys/bus", "/sys/class/block", "/sys/dev/block", "/run/udev/data"):
            os.makedirs(folder)
        self._shown = {}  # by syspath
        self._links = {}

    def show(self, hardware):
        """Returns udevd's events, each an action and a device."""
        before, self._shown = self._shown, {each.syspath: each for each in hardware.devices}
        events = []
        for syspath, device in sorted(before.items(), reverse=True):
            if syspath not in self._shown or self._shown[syspath].arrival != device.arrival:
                _remove(before.pop(syspath))
                events.append(("remove", device))
        for syspath, device in sorted(self._shown.items()):
            if syspath not in before:
                _add(device)
                events.append(("add", device))
            elif before[syspath] != device:
                _record(device)
                events.append(("change", device))
        self._show_links()
        Path("/proc/1/mountinfo").write_text(
            "".join(
                f"1 1 {_number(node)} / /srv{node} rw - ext4 {node} rw\n"
                for node in hardware.mounts
            )
        )
        return [(action, device) for action, device in events if device.subsystem]

    def _show_links(self):
        """Of the devices that want one link, the latest has it."""
        in_order = sorted(self._shown.values(), key=lambda each: each.arrival)
        before, self._links = self._links, {k: d.node for d in in_order for k in d.links}
        for link, _ in before.items() - self._links.items():
            os.unlink(link)
        for link, node in sorted(self._links.items() - before.items()):
            _link(link, node)


def _number(node):
    return f"{_MAJOR}:{zlib.crc32(node.encode()) % 2**20}"


def _entries(device):
    """The links by which sysfs lists it."""
    name, subsystem = os.path.basename(device.syspath), device.subsystem
    if subsystem:
        yield f"{_subsystem(device)}{'/devices' * (subsystem in _BUSES)}/{name}"
    if device.node:
        yield f"/sys/dev/{'block' if subsystem == 'block' else 'char'}/{_number(device.node)}"


def _subsystem(device):
    return f"/sys/{'bus' if device.subsystem in _BUSES else 'class'}/{device.subsystem}"


def _record_path(device):
    return f"/run/udev/data/{'b' if device.subsystem == 'block' else 'c'}{_number(device.node)}"


def _add(device):
    files, uevent, links = dict(device.attributes), dict(device.uevent), dict(device.sysfs_links)
    if device.node:
        files["dev"] = _number(device.node)
        major, minor = map(int, files["dev"].split(":"))
        uevent |= {"MAJOR": major, "MINOR": minor, "DEVNAME": device.node.removeprefix("/dev/")}
        kind = stat.S_IFBLK if device.subsystem == "block" else stat.S_IFCHR
        os.makedirs(os.path.dirname(device.node), exist_ok=True)
        os.mknod(device.node, kind, os.makedev(major, minor))
        _record(device)
    if device.subsystem:
        files["uevent"] = "\n".join(f"{key}={value}" for key, value in uevent.items())
        links["subsystem"] = _subsystem(device)
    for name, text in files.items():
        _write(f"{device.syspath}/{name}", f"{text}\n" * (text != ""))
    for name, target in links.items():
        _link(f"{device.syspath}/{name}", target)
    for entry in _entries(device):
        _link(entry, device.syspath)


def _record(device):
    lines = [
        *(f"S:{link.removeprefix('/dev/')}" for link in device.links),
        "I:1",
        *(f"E:{key}={value}" for key, value in device.record.items()),
    ]
    _write("/run/udev/record", "\n".join(lines) + "\n")
    os.replace("/run/udev/record", _record_path(device))


def _remove(device):
    shutil.rmtree(device.syspath)
    for path in (*_entries(device), *((device.node, _record_path(device)) if device.node else ())):
        os.unlink(path)


def _write(path, text):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def _link(path, target):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.symlink(os.path.relpath(target, os.path.dirname(path)), path)
