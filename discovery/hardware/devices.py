"""Devices and paths, as they were read."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

# Stands for a subsystem where a rule names none.
ANY_WITH_A_NODE = "*"
# Their nodes can write to a disk.
STORAGE_SUBSYSTEMS = ("block", "nvme", "nvme-generic", "scsi_generic", "bsg")
LOCAL = "local"


@dataclass(frozen=True)
class Device:
    """One reading of a sysfs device. Readings are compared by content."""

    syspath: str
    subsystem: str
    name: str  # the kernel's
    devtype: str = ""
    driver: str = ""  # its own, or its nearest ancestor's
    node: str = ""
    node_inode: int = 0  # 0 if we cannot see the node
    number: int = 0  # major and minor, as in st_rdev
    links: tuple[str, ...] = ()  # all that udevd made for it
    live_links: tuple[str, ...] = ()  # those that lead to it now: a twin can take one over
    properties: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)  # only those that rules need
    serial: str = ""
    wwid: str = ""
    volume: str = ""  # the UUID or the like of a disk that software makes, such as an LVM volume
    # What else tells which hardware is behind the node, though it names no ID: a loop device's
    # file, a SATA or optical drive's serial, an NVMe subsystem's name or a group's functions.
    contents: str = ""
    port: str = ""  # where it is plugged in, in terms that survive a reboot
    # Of the other USB devices that had its serial when it was read. No event tells of a change.
    twin_ports: frozenset[str] = field(default=frozenset(), compare=False)
    function: str = ""  # which part of its hardware it is, such as "if01" or "n1-part2"
    sibling: str = ""  # what tells it from other nodes of its kind and function, if it can have any
    hardware_path: str = ""  # the syspath of that hardware; empty for a virtual device
    transport: str = ""  # of storage: LOCAL, or the kind of network volume
    whole: Device | None = None  # the nearest device that reaches all of this one
    backing: tuple[Device, ...] = ()  # the disks that a volume is built on
    iommu_group: tuple[Device, ...] = ()  # of a VFIO node: the functions that it reaches
    usb: str = ""  # vendor:product of the nearest USB device
    pci: str = ""  # likewise for PCI
    numa_node: int | None = None
    # Of a VF or a subfunction: its physical function, and its number there.
    pf_address: str = ""
    vf: str = ""

    # These come from other devices, so only `functions.related` fills them in. It also gives
    # what is below a VF the VF's `pf_address` and `vf`.
    pf: Device | None = None
    below: tuple[Device, ...] = ()  # of a function: the devices that its driver has made
    has_vfs: bool = False

    @property
    def partition_uuid(self) -> str:
        return self.properties.get("ID_PART_ENTRY_UUID") or self.properties.get("PARTUUID", "")

    @property
    def reaches_disks(self) -> bool:
        return self.subsystem in STORAGE_SUBSYSTEMS or self.devtype == "usb_device"


class FileKind(enum.Enum):
    NODE = "device node"
    DIRECTORY = "directory"
    OTHER = "other file"


@dataclass(frozen=True)
class PathMatch:
    """A path that a glob matched."""

    path: str
    target: str  # with links resolved
    kind: FileKind
    inode: int = 0
    number: int = 0
    syspath: str = ""  # empty for a node that sysfs does not know, such as a pty
    contents: tuple[PathMatch, ...] = ()  # of a directory that is handed over: the nodes below it

    @property
    def syspaths(self) -> list[str]:
        return [each.syspath for each in (self, *self.contents) if each.syspath]
