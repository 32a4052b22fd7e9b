"""Listing and reading devices through libudev."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace

import pyudev

from chassis.errors import UserError
from chassis.files import inode_of, list_directory
from chassis.text import from_device
from discovery.hardware import storage
from discovery.hardware.devices import ANY_WITH_A_NODE, LOCAL, STORAGE_SUBSYSTEMS, Device
from discovery.hardware.ports import port_of
from discovery.hardware.records import RECORDS, RecordOwners
from discovery.hardware.siblings import sibling_of
from discovery.hardware.sysfs import (
    SCSI_DEVICE,
    Ancestry,
    link_name,
    read_attribute,
    read_attributes_like,
)
from discovery.hardware.twins import twin_ports_of

CONTROL_SOCKET = "/run/udev/control"
_QUEUE_FLAG = "/run/udev/queue"


def open_context() -> pyudev.Context:
    try:
        return pyudev.Context()
    except ImportError as error:
        raise UserError("libudev is missing; install it (Debian: libudev1)") from error


class UdevReader:
    def __init__(self, context: pyudev.Context, records: RecordOwners) -> None:
        self._context = context
        self.attributes: frozenset[tuple[str, str]] = frozenset()  # as in `Needs`
        self._records = records

    def udevd_expected(self) -> bool:
        """Both files outlive udevd, so this is no proof that it runs."""
        return os.path.exists(CONTROL_SOCKET) or os.path.exists(RECORDS)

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
        if device := self._described(syspath):
            ancestry, inode = Ancestry(syspath), inode_of(device.node)
            device = replace(
                device,
                driver=ancestry.driver(),
                node_inode=inode,
                number=_device_number(syspath),
                live_links=tuple(
                    link for link in device.links if inode and inode_of(link) == inode
                ),
                attributes=self.read_attributes(syspath, device.subsystem),
                numa_node=ancestry.numa_node(),
                iommu_group=_iommu_group(device),
                twin_ports=twin_ports_of(ancestry),
            )
        # Half a reading of a device that left meanwhile would look like other hardware.
        return device if os.path.exists(f"{syspath}/uevent") else None

    def read_attributes(self, syspath: str, subsystem: str) -> dict[str, str]:
        ancestry = Ancestry(syspath)
        attributes: dict[str, str] = {}
        for name in {name for wanted_of, name in self.attributes if wanted_of in ("", subsystem)}:
            if "*" in name or name.startswith("./"):  # Never an ancestor's.
                attributes |= read_attributes_like(syspath, name)
            elif (value := ancestry.attribute(name)) is not None:
                attributes[name] = value
        return attributes

    def _properties_of(self, syspath: str) -> dict[str, str]:
        """Empty if it is gone."""
        try:
            # A pyudev device caches what it reads, so each reading needs a new one.
            found = pyudev.Devices.from_sys_path(self._context, syspath)
        except pyudev.DeviceNotFoundError:
            return {}
        is_inherited = self._records.has_passed_on(syspath, found.subsystem, found.device_number)
        properties = _properties(found)
        if is_inherited:
            return {**_kernel_properties(syspath), "SUBSYSTEM": properties.get("SUBSYSTEM", "")}
        return properties

    def _described(self, syspath: str) -> Device | None:
        """As far as its identity needs."""
        properties = self._properties_of(syspath)
        if not (subsystem := properties.get("SUBSYSTEM")):
            return None
        ancestry = Ancestry(syspath)
        node = os.path.join("/dev", properties["DEVNAME"]) if "DEVNAME" in properties else ""
        links = tuple(sorted(properties.pop("DEVLINKS", "").split()))  # Their order varies.
        pf_address, vf = ancestry.place_on_pf()
        device = Device(
            syspath=syspath,
            subsystem=subsystem,
            name=os.path.basename(syspath),
            devtype=properties.get("DEVTYPE", ""),
            node=node,
            links=links,
            properties=properties,
            serial=ancestry.first_filled("serial") or _bluetooth_address(ancestry),
            wwid=ancestry.first_filled("wwid") or _namespace_wwid(syspath, subsystem),
            port=port_of(ancestry),
            function=ancestry.function(),
            hardware_path=ancestry.hardware_path(),
            whole=self._relative(ancestry.whole_path()),
            usb=ancestry.usb_id(),
            pci=ancestry.pci_id(),
            pf_address=pf_address,
            vf=vf,
        )
        device = replace(
            device, sibling=sibling_of(device, ancestry), contents=self._contents(device, ancestry)
        )
        return _as_storage(device, ancestry, self._backing(device))

    def _relative(self, syspath: str) -> Device | None:
        """A whole or a backing disk, with no more than its identity needs."""
        name = os.path.basename(syspath)
        if link_name(syspath, "subsystem") == "pci":
            return Device(syspath, "pci", name)
        if (device := self._described(syspath) if syspath else None) is None:
            return None
        uuid = {"PARTUUID": device.partition_uuid} if device.partition_uuid else {}
        return replace(device, properties=uuid, links=())

    def _backing(self, device: Device) -> tuple[Device, ...]:
        folder = f"{device.syspath}/slaves"
        names = list_directory(folder) if device.devtype == "disk" else []
        disks = (self._relative(os.path.realpath(f"{folder}/{name}")) for name in names)
        return tuple(filter(None, disks))

    def _contents(self, device: Device, ancestry: Ancestry) -> str:
        if device.subsystem in ("nvme", "nvme-subsystem"):
            return read_attribute(device.syspath, "subsysnqn") or ""
        if device.subsystem == "vfio":
            return " ".join(list_directory(f"/sys/kernel/iommu_groups/{device.name}/devices"))
        scsi = ancestry.nearest(SCSI_DEVICE)
        if scsi and device.wwid and read_attribute(scsi.path, "vendor") == "ATA":
            page = read_attribute(scsi.path, "vpd_pg80") or ""  # A header, and then the serial.
            return "".join(re.findall(r"[!-~]+$", page))
        if scsi and not (device.serial or device.wwid or device.usb):
            # Only udevd asks such a drive for its serial, and records that with the block node.
            for name in list_directory(f"{scsi.path}/block"):
                recorded = self._properties_of(f"{scsi.path}/block/{name}")
                return recorded.get("ID_SCSI_SERIAL") or recorded.get("ID_SERIAL_SHORT", "")
        return storage.contents_of(device.syspath) if device.devtype == "disk" else ""


def _as_storage(device: Device, ancestry: Ancestry, backing: tuple[Device, ...]) -> Device:
    if device.subsystem not in STORAGE_SUBSYSTEMS:
        return device
    whole = device.whole if device.devtype == "partition" else None
    below = (each.transport for each in (whole, *backing) if each and each.transport != LOCAL)
    is_disk = device.devtype == "disk"
    return replace(
        device,
        volume=storage.volume_of(device.syspath, device.properties, device.links)
        if is_disk
        else "",
        transport=next(below, "") or storage.transport_of(ancestry, device.links),
        backing=backing,
    )


def _iommu_group(device: Device) -> tuple[Device, ...]:
    if device.subsystem not in ("vfio", "vfio-dev"):
        return ()
    number = link_name(device.syspath.partition("/vfio-dev/")[0], "iommu_group")
    number = number or device.name.removeprefix("noiommu-")
    folder = f"/sys/kernel/iommu_groups/{number}/devices"
    return tuple(
        Device(os.path.realpath(f"{folder}/{name}"), "pci" if ":" in name else "mdev", name)
        for name in list_directory(folder)
    )


def _bluetooth_address(ancestry: Ancestry) -> str:
    """Nothing else tells apart the devices that a daemon makes through uhid."""
    made = (path for path in ancestry.paths if os.path.dirname(path).endswith("/misc/uhid"))
    return next((_kernel_properties(path).get("HID_UNIQ", "") for path in made), "")


def _device_number(syspath: str) -> int:
    major, _, minor = (read_attribute(syspath, "dev") or "").partition(":")
    return os.makedev(int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else 0


def _namespace_wwid(syspath: str, subsystem: str) -> str:
    """ng0n1 is another way into nvme0n1, which lies beside it."""
    folder, name = os.path.split(syspath)
    if subsystem != "nvme-generic":
        return ""
    return read_attribute(f"{folder}/nvme{name.removeprefix('ng')}", "wwid") or ""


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
