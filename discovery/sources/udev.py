"""Listing and reading devices through libudev."""

import contextlib
import os
from collections.abc import Iterator

import pyudev

from chassis.errors import UserError
from chassis.files import inode_of, list_directory
from chassis.text import from_device
from discovery.model import ANY_WITH_A_NODE, Device
from discovery.sources.sysfs import Ancestry, read_attribute, read_attributes_like

CONTROL_SOCKET = "/run/udev/control"
_RECORDS = "/run/udev/data"
_QUEUE_FLAG = "/run/udev/queue"


def open_context() -> pyudev.Context:
    try:
        return pyudev.Context()
    except ImportError as error:
        raise UserError("libudev is missing; install it (Debian: libudev1)") from error


class UdevReader:
    def __init__(self, context: pyudev.Context) -> None:
        self._context = context
        self.attributes: frozenset[tuple[str, str]] = frozenset()  # as in `Needs`
        # By record: which writing of it we saw last, and the sysfs inode of its device then.
        self._records: dict[str, tuple[tuple[int, int], int]] = {}

    def udevd_expected(self) -> bool:
        """Both files outlive udevd, so this is no proof that it runs."""
        return os.path.exists(CONTROL_SOCKET) or os.path.exists(_RECORDS)

    def udevd_busy(self) -> bool:
        return os.path.exists(_QUEUE_FLAG)

    def list(self, subsystem: str) -> Iterator[str]:
        if subsystem == ANY_WITH_A_NODE:
            for folder in ("/sys/dev/block", "/sys/dev/char"):
                paths = (os.path.realpath(f"{folder}/{name}") for name in list_directory(folder))
                yield from (path for path in paths if from_device(path) == path)
            return
        for device in self._context.list_devices(subsystem=subsystem):
            # A name that is not UTF-8 could not be sent to the kubelet anyway.
            with contextlib.suppress(UnicodeDecodeError):
                yield device.sys_path

    def read(self, syspath: str) -> Device | None:
        try:
            # A pyudev device caches what it reads, so each reading needs a new one.
            found = pyudev.Devices.from_sys_path(self._context, syspath)
        except pyudev.DeviceNotFoundError:
            return None
        is_inherited = self._has_inherited_record(found)
        properties = _properties(found)
        subsystem = properties.get("SUBSYSTEM", "")
        if is_inherited:
            properties = _kernel_properties(syspath)
        device = self._described(syspath, subsystem, properties)
        # Half a reading of a device that left meanwhile would look like other hardware.
        return device if subsystem and os.path.exists(f"{syspath}/uevent") else None

    def read_attributes(self, syspath: str, subsystem: str) -> dict[str, str]:
        ancestry = Ancestry(syspath)
        attributes: dict[str, str] = {}
        for name in {name for wanted_of, name in self.attributes if wanted_of in ("", subsystem)}:
            if "*" in name:
                attributes |= read_attributes_like(syspath, name)
            elif (value := ancestry.attribute(name)) is not None:
                attributes[name] = value
        return attributes

    def _has_inherited_record(self, device: pyudev.Device) -> bool:
        """If udevd misses a removal, the record passes to the next device with that number."""
        number = device.device_number
        kind = "b" if device.subsystem == "block" else "c"
        path = f"{_RECORDS}/{kind}{os.major(number)}:{os.minor(number)}"
        try:
            record = os.stat(path)
        except OSError:
            self._records.pop(path, None)
            return False
        # The kernel gives each new device's directory a new inode.
        writing, inode = (record.st_ino, record.st_mtime_ns), inode_of(device.sys_path)
        if path not in self._records or self._records[path][0] != writing:
            self._records[path] = writing, inode
        return self._records[path][1] != inode

    def _described(self, syspath: str, subsystem: str, properties: dict[str, str]) -> Device:
        ancestry = Ancestry(syspath)
        node = os.path.join("/dev", properties["DEVNAME"]) if "DEVNAME" in properties else ""
        inode = inode_of(node)
        links = tuple(sorted(properties.pop("DEVLINKS", "").split()))  # Their order varies.
        return Device(
            syspath=syspath,
            subsystem=subsystem,
            name=os.path.basename(syspath),
            devtype=properties.get("DEVTYPE", ""),
            driver=ancestry.driver(),
            node=node,
            node_inode=inode,
            links=links,
            live_links=tuple(link for link in links if inode and inode_of(link) == inode),
            properties=properties,
            attributes=self.read_attributes(syspath, subsystem),
            serial=ancestry.first_filled("serial"),
            wwid=ancestry.first_filled("wwid"),
            port=ancestry.port(),
            function=ancestry.function(),
            hardware_path=ancestry.hardware_path(),
            reaches=ancestry.reaches(subsystem),
            usb=ancestry.usb_id(),
            pci=ancestry.pci_id(),
            numa_node=ancestry.numa_node(),
        )


def _properties(device: pyudev.Device) -> dict[str, str]:
    properties = {}
    for key in (found := device.properties):
        with contextlib.suppress(UnicodeDecodeError, KeyError):
            properties[key] = from_device(found[key])
    for key in ("TAGS", "CURRENT_TAGS"):  # Their order varies between readings.
        if key in properties:
            properties[key] = ":".join(["", *sorted(filter(None, properties[key].split(":"))), ""])
    return properties


def _kernel_properties(syspath: str) -> dict[str, str]:
    lines = (read_attribute(syspath, "uevent") or "").split("\n")
    return {key: value for key, _, value in (line.partition("=") for line in lines) if key}
