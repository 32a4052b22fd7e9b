"""The units that rules make of hardware."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from discovery.hardware.footprints import Footprint, Member
from discovery.hardware.host_use import HostUse
from discovery.hardware.identity import Identity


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
class Portion:
    """See the bus's."""

    form: str
    whole: int
    parts: int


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
    # Other programs read these. Each is empty if it is unknown.
    pci_bus_id: str = ""  # only if the unit is that function
    pcie_root: str = ""
    mdev_uuid: str = ""
    cni_device_id: str = ""  # what a CNI plugin knows it by


@dataclass(frozen=True)
class VolumeOffer:
    """A unit as a PersistentVolume. See the bus's `WantedVolume`."""

    name: str
    links: tuple[str, ...]
    size: int
    labels: Mapping[str, str]
    identity: Identity
    device: str
    is_made: bool
    is_bound: bool  # Whatever uses the disk then is taken for its pod.


@dataclass(frozen=True)
class Alias:
    """A unit under a longer name."""

    name: str
    ids: Sequence[str]
    nodes: tuple[Node, ...]


@dataclass(frozen=True)
class Unit:
    """What a pod gets. A rule gives it the names of its dialect, its members and its edits."""

    name: str  # unique in its resource
    ids: Sequence[str]  # `Shares` when shared; none if their number cannot be told now
    # Every device and path that a pod reaches with it. All that keeps it safe follows from these.
    members: tuple[Member, ...] = ()
    problem: str = ""  # why it is Unhealthy
    numa_node: int | None = None
    nodes: tuple[Node, ...] = ()
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # The bus's `Unit` explains these.
    json_env: Mapping[str, str] = field(default_factory=dict)
    portions: Mapping[str, Portion] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    cdi_devices: tuple[str, ...] = ()
    closeness: Mapping[str, int] = field(default_factory=dict)
    gpu_index: str = ""

    most_per_container: int = 0  # IDs of its resource; 0 for any number
    device_info: str = ""  # the text of the file that Multus reads for it
    attributes: Attributes | None = None
    # The IDs are only a proposal: if the unit is known, it keeps those that it had.
    keeps_ids: bool = False
    # For when other hardware has its name: another node of its device, or a device with its serial.
    as_sibling: Alias | None = None
    as_twin: Alias | None = None
    # Of a set of devices that its rule has put together. See `Hardware.pairings`.
    pairing: frozenset[str] = frozenset()

    # Discovery works these out from the members, whatever a rule has put here.
    footprint: Footprint = field(default_factory=Footprint)
    host_uses: tuple[HostUse, ...] = ()
    is_quota: bool = False  # Its IDs divide a capacity, so no more of them may be in use.
    outranked: str = ""  # by which unit of an earlier rule
    cdi_refusal: str = ""
    volume: VolumeOffer | None = None
    label: str = ""  # Each is empty unless its devices agree on one.
    serial: str = ""
    # The catalog adds these. See the bus's `Unit`.
    refusal: str = ""
    overlapping: tuple[tuple[str, tuple[str, ...]], ...] = ()  # IDs, each with their resource
    first_holders: tuple[str, ...] = ()

    @property
    def names_cdi_devices(self) -> bool:
        return bool(self.cdi_devices) or any(k.startswith("cdi.k8s.io/") for k in self.annotations)

    def but(self, **changes: object) -> Unit:
        """As `dataclasses.replace`, which with so many fields would slow an unplug."""
        unit = object.__new__(Unit)
        vars(unit).update(vars(self), **changes)
        return unit

    def is_among(self, names_and_ids: Set[str]) -> bool:
        names = (each.name for each in (self, self.as_sibling, self.as_twin) if each)
        return not names_and_ids.isdisjoint((*names, *self.ids[:1]))


@dataclass(frozen=True, order=True)
class Notice:
    """Something that the operator should know. Logged once, and shown while it holds."""

    message: str  # fixed text
    detail: str
    resource: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.resource, self.message, self.detail)))
