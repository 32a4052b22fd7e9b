"""What a unit reaches, and when two units overlap.

A rule lists a unit's members and knows nothing more of safety. `footprint` turns any members into
identities, and `overlaps` is the only test of whether two of them meet: precedence, holders, host
use and exclusions all go through it.
"""

import enum
import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Generic, NamedTuple, TypeVar

from discovery.hardware.devices import Device, PathMatch
from discovery.hardware.identity import Identity, backing_of, identity_of, slot_of, wholes_of
from discovery.hardware.index import Index
from discovery.hardware.titles import title_of

Key = TypeVar("Key", bound=Hashable)


class Role(enum.StrEnum):
    OWN = "own"  # what the unit is
    REACHED = "reached"  # comes along: a node in its directory, or the rest of its IOMMU group
    COMMON = "common"  # other units have it too by design, as /dev/vfio/vfio


class Member(NamedTuple):
    """A device or a path that a unit reaches."""

    device: Device | None = None  # None if sysfs does not know it
    path: str = ""  # the host path that a pod is given for it, if any
    node: str = ""  # where that leads, if there is no device
    inode: int = 0  # of that node
    number: int = 0
    role: Role = Role.OWN
    is_in_directory: bool = False
    # Set if the unit gives out no more than a capacity of the device, such as its bandwidth.
    quota: str = ""


class KernelNode(NamedTuple):
    """As it was seen. 0 is unknown."""

    inode: int = 0
    number: int = 0
    # The rest is set only for a node that a pod is given by name.
    is_block: bool = False
    identity: str = ""  # its hardware's, or else the path that it is given by
    title: str = ""
    place: str = ""


class Part(NamedTuple):
    """One piece of hardware in a footprint."""

    identity: Identity
    role: Role = Role.OWN
    slot: Identity | None = None  # see `slot_of`
    within: frozenset[Identity] = frozenset()
    built_on: frozenset[Identity] = frozenset()
    path: str = ""
    node: str = ""
    syspath: str = ""

    @property
    def title(self) -> str:
        return self.node or os.path.basename(self.syspath) or self.identity.name


@dataclass(frozen=True)
class Footprint:
    parts: tuple[Part, ...] = ()
    # By path. A stored answer for the unit may lead only to these.
    nodes: Mapping[str, KernelNode] = field(default_factory=dict)
    # Other devices with the names of its parts, which no rule need have matched.
    twins: frozenset[Identity] = frozenset()

    @cached_property
    def own(self) -> frozenset[Identity]:
        return frozenset(part.identity for part in self.parts if part.role is Role.OWN)

    @cached_property
    def by_identity(self) -> Mapping[Identity, list[Part]]:
        found: dict[Identity, list[Part]] = {}
        for part in self.parts:
            found.setdefault(part.identity, []).append(part)
        return found

    @cached_property
    def by_whole(self) -> Mapping[Identity, list[Part]]:
        """By what they are within, or built on."""
        found: dict[Identity, list[Part]] = {}
        for part in self.parts:
            for identity in sorted(part.within | part.built_on):
                found.setdefault(identity, []).append(part)
        return found

    def as_remembered(self) -> "Footprint":
        """Without where it was in this boot."""
        return Footprint(tuple(part._replace(syspath="") for part in self.parts))

    def has(self, device: Device) -> bool:
        return device.node in self.nodes or any(
            part.syspath and part.syspath == device.syspath for part in self.parts
        )


class Overlap(NamedTuple):
    ours: Part
    theirs: Part

    @property
    def is_same(self) -> bool:
        return self.ours.identity == self.theirs.identity

    @property
    def contains_theirs(self) -> bool:
        return self.ours.identity in self.theirs.within or self.is_under_theirs

    @property
    def is_under_theirs(self) -> bool:
        return self.ours.identity in self.theirs.built_on

    @property
    def is_over_theirs(self) -> bool:
        return self.theirs.identity in self.ours.built_on

    @property
    def is_direct(self) -> bool:
        """Whether both units are that hardware, or a part of it, and do not merely reach it."""
        is_stacked = self.is_under_theirs or self.is_over_theirs
        return self.ours.role is self.theirs.role is Role.OWN and not is_stacked


def members_at(
    match: PathMatch, devices: Mapping[str, Device], role: Role = Role.OWN
) -> list[Member]:
    """What a pod reaches through this path."""
    if match.syspath and match.syspath not in devices:
        return []  # It is removed, or still with udevd.
    device = devices.get(match.syspath)
    members = [Member(device, match.path, match.target, match.inode, match.number, role)]
    for node in match.contents:
        below = members_at(node, devices, Role.REACHED if role is Role.OWN else role)
        members += (each._replace(is_in_directory=True) for each in below)
    return members


def footprint(members: Iterable[Member]) -> Footprint:
    parts = []
    nodes: dict[str, KernelNode] = {}
    twins: set[Identity] = set()
    for member in _with_iommu_groups(list(members)):
        device = member.device
        for path, node in _kernel_nodes(member).items():
            if node.identity or not nodes.get(path, node).identity:
                nodes[path] = node
        # Nothing is kept from a second user of a control node. A disk is another matter.
        if member.role is not Role.COMMON or (device and device.reaches_disks):
            parts.append(_part(member))
            if device and device.twin_ports:
                twins.update(Identity(parts[-1].identity.name, p) for p in device.twin_ports)
    return Footprint(tuple(parts), nodes, frozenset(twins))


@lru_cache(maxsize=256)  # Pods that share a unit have the same.
def of_identities(names: tuple[str, ...]) -> Footprint:
    """All that a record of a hand-over tells."""
    return Footprint(tuple(Part(Identity(name)) for name in names))


def _kernel_nodes(member: Member) -> dict[str, KernelNode]:
    path, node, device = member.node, KernelNode(member.inode, member.number), member.device
    nodes = {path: KernelNode(member.inode)} if path else {}
    if device and device.node:
        path, node = device.node, KernelNode(device.node_inode, device.number)
    if member.path and node.number and not member.is_in_directory:
        node = node._replace(identity=member.path, title=f"device {member.path}")
        if device:
            node = node._replace(is_block=device.subsystem == "block")
        if device and (identity := identity_of(device)).is_lasting:
            node = node._replace(
                identity=identity.name, title=title_of(device), place=identity.place
            )
    return {**nodes, path: node} if path else nodes


def _with_iommu_groups(members: list[Member]) -> list[Member]:
    """A rule that matches a VFIO node by its path knows nothing of the functions behind it."""
    reached = {d.syspath: d for each in members if each.device for d in each.device.iommu_group}
    if not reached or any(each.device and each.device.syspath in reached for each in members):
        return members
    return members + [Member(device, role=Role.REACHED) for device in reached.values()]


def overlaps(ours: Footprint, theirs: Footprint) -> list[Overlap]:
    """Each pair of parts through which one holder could disturb the other."""
    pairs = (
        (ours.by_identity, theirs.by_identity),
        (ours.by_identity, theirs.by_whole),
        (ours.by_whole, theirs.by_identity),
    )
    return [
        Overlap(one, other)
        for left, right in pairs
        for identity in min(left, right, key=len)
        for one in left.get(identity, ())
        for other in right.get(identity, ())
        if not one.role is other.role is Role.COMMON
    ]


def _part(member: Member) -> Part:
    if (device := member.device) is None:
        return Part(Identity(member.node), member.role, path=member.path, node=member.node)
    identity = identity_of(device)
    if member.quota:
        return Part(Identity(f"{member.quota} {identity.name}", identity.place), member.role)
    return Part(
        identity,
        member.role,
        slot_of(device),
        wholes_of(device),
        backing_of(device),
        member.path,
        device.node,
        device.syspath,
    )


class FootprintIndex(Generic[Key]):
    """Finds the footprints that may overlap another, without a look at all the rest."""

    def __init__(self) -> None:
        self._having: Index[str, Key] = Index()
        self._within: Index[str, Key] = Index()

    def file(self, key: Key, filed: Footprint) -> None:
        """An empty footprint removes the key."""
        self._having.file(key, (identity.name for identity in filed.by_identity))
        self._within.file(key, (identity.name for identity in filed.by_whole))

    def copy(self) -> "FootprintIndex[Key]":
        made: FootprintIndex[Key] = FootprintIndex()
        made._having, made._within = self._having.copy(), self._within.copy()
        return made

    def naming(self, name: str) -> set[Key]:
        return {*self._having.under(name), *self._within.under(name)}

    def near(self, other: Footprint) -> set[Key]:
        """Twins are among them, so confirm each with `overlaps`."""
        names = [identity.name for identity in other.by_identity]
        around = (identity.name for identity in other.by_whole)
        return {*self._having.under(*names, *around), *self._within.under(*names)}
