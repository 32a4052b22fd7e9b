"""The nouns of discovery: devices as they were read, and the units that rules make of them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from discovery.gpus import GpuReading

# Stands for a subsystem where a rule names none.
ANY_WITH_A_NODE = "*"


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
    links: tuple[str, ...] = ()  # all that udevd made for it
    live_links: tuple[str, ...] = ()  # those that lead to it now: a twin can take one over
    properties: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)  # only those that rules need
    serial: str = ""
    wwid: str = ""
    port: str = ""  # where it is plugged in, in terms that survive a reboot
    function: str = ""  # which part of its hardware it is, such as "if01" or "n1-part2"
    hardware_path: str = ""  # the syspath of that hardware; empty for a virtual device
    reaches: tuple[str, ...] = ()  # syspaths beside its own that its node gives access to
    usb: str = ""  # vendor:product of the nearest USB device
    pci: str = ""  # likewise for PCI
    numa_node: int | None = None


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
    syspath: str = ""  # empty for a node that sysfs does not know, such as a pty


@dataclass(frozen=True)
class HostUse:
    """A disk is mounted, swapped on, or part of a volume."""

    reason: str
    is_certain: bool  # that it is the host's doing, not that of a pod that holds the disk


@dataclass(frozen=True)
class Hardware:
    """All that rules may look at."""

    devices: Mapping[str, Device]  # by syspath
    matches: Mapping[str, tuple[PathMatch, ...]]  # by glob, sorted
    # By syspath. A function, as it is read only if some rule matches a disk.
    host_use: Callable[[], Mapping[str, HostUse]] = dict
    gpus: GpuReading = field(default_factory=GpuReading)


@dataclass(frozen=True)
class Node:
    host_path: str
    container_path: str
    permissions: str


@dataclass(frozen=True)
class Mount:
    host_path: str
    container_path: str
    read_only: bool


@dataclass(frozen=True)
class Attributes:
    """What a ResourceClaim can select a unit by."""

    subsystem: str = ""
    vendor: str = ""
    product: str = ""
    serial: str = ""
    model: str = ""
    label: str = ""
    pci_address: str = ""
    size: int = 0  # bytes
    numa_node: int | None = None


@dataclass(frozen=True)
class Unit:
    """What a pod gets."""

    name: str  # unique in its resource
    ids: tuple[str, ...]  # several when shared; none if their number cannot be told now
    problem: str = ""  # why it is Unhealthy
    host_use: HostUse | None = None
    numa_node: int | None = None
    nodes: tuple[Node, ...] = ()
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cdi_devices: tuple[str, ...] = ()
    attributes: Attributes | None = None
    # Kernel nodes with their inodes: a stored Allocate answer may lead only to these.
    own_nodes: Mapping[str, int] = field(default_factory=dict)
    # Those of them that other units have too by design, such as /dev/infiniband/rdma_cm.
    common_nodes: frozenset[str] = frozenset()
    # The IDs are only a proposal: if the unit is known, it keeps those that it had.
    keeps_ids: bool = False
    # Keys that stay with the hardware when its label, node or rule changes.
    hardware: frozenset[str] = frozenset()
    within: frozenset[str] = frozenset()  # the keys of what it is part of, such as its disk
    syspaths: frozenset[str] = frozenset()
    # Two devices can have one serial. `place` tells them apart, and `as_twin` is named after it.
    place: str = ""
    as_twin: Unit | None = None


@dataclass(frozen=True, order=True)
class Notice:
    """Something that the operator should know. Logged once, and shown while it holds."""

    message: str  # fixed text
    detail: str
    resource: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.resource, self.message, self.detail)))
