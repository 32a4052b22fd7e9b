"""The catalog's memory as format 2 of catalog.json has it."""

from dataclasses import replace
from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import asdict

from chassis.kubelet.runtime import NodeInfo
from chassis.names import Api, resource_fault
from discovery.catalog.grants import Grant, UnitKey
from discovery.catalog.known import KnownResource, KnownUnit
from discovery.catalog.memory import Memory
from discovery.hardware.footprints import Footprint, Part, Role
from discovery.hardware.identity import Identity, Places
from discovery.hardware.records import Sightings
from discovery.hardware.sharing import Terms
from discovery.rules.unit import Unit

# A larger one would crash every start, at the clock or on the bus.
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Stored(msgspec.Struct, omit_defaults=True):
    pass


class StoredUnit(Stored):
    name: str
    ids: tuple[str, ...]
    numa_node: Int64 | None
    gone_since: Int64 | None  # Unix time
    identities: frozenset[Identity] = frozenset()
    pairing: frozenset[str] = frozenset()
    first_holders: frozenset[str] | None = None

    @classmethod
    def of(cls, known: KnownUnit, clock_offset: float) -> Self:
        unit, since = known.unit, known.gone_since
        since = None if since is None else round(since + clock_offset)
        own, first = unit.footprint.own, known.first_holders
        return cls(unit.name, tuple(unit.ids), unit.numa_node, since, own, unit.pairing, first)

    def as_known(self, clock_offset: float, now: float) -> KnownUnit:
        unit = Unit(self.name, self.ids, numa_node=self.numa_node, pairing=self.pairing)
        unit = replace(unit, footprint=Footprint(tuple(map(Part, sorted(self.identities)))))
        since = None if self.gone_since is None else min(self.gone_since - clock_offset, now)
        return KnownUnit(unit, since, first_holders=self.first_holders)


class StoredResource(Stored):
    rule: str
    units: list[StoredUnit]
    through_dra: bool = False
    moving: bool = False
    has_had_hardware: bool = False
    as_volumes: bool = False

    @property
    def api(self) -> Api:
        return Api.DRA if self.through_dra else Api.VOLUME if self.as_volumes else Api.DEVICE_PLUGIN


class StoredPart(Stored):
    identity: Identity
    role: Role = Role.OWN
    slot: Identity | None = None
    within: frozenset[Identity] = frozenset()
    built_on: frozenset[Identity] = frozenset()
    path: str = ""
    node: str = ""


class StoredGrant(Stored):
    unit: UnitKey
    ids: tuple[str, ...]
    parts: list[StoredPart]
    terms: Terms = Terms()
    twins: frozenset[Identity] = frozenset()
    seen_free: frozenset[str] = frozenset()
    alongside: frozenset[UnitKey] = frozenset()
    is_partial: bool = False
    is_foreign: bool = False

    @classmethod
    def of(cls, grant: Grant) -> Self:
        parts = [StoredPart(**_fields(StoredPart, each)) for each in grant.footprint.parts]
        return cls(**_fields(cls, grant, parts=parts))

    def as_grant(self) -> Grant:
        fields = asdict(self)
        parts = tuple(Part(**asdict(each)) for each in fields.pop("parts"))
        return Grant(footprint=Footprint(parts), **fields)


def _fields(model: type[Stored], source: object, **given: object) -> dict[str, Any]:
    return {
        key: getattr(source, key) for key in model.__struct_fields__ if key not in given
    } | given


class StoredMemory(Stored):
    resources: dict[str, StoredResource]
    granted: list[StoredGrant] = []
    withdrawn: list[StoredGrant] = []
    own_signatures: dict[str, frozenset[str]] = {}
    udev_records: Sightings = {}
    node_info: NodeInfo = NodeInfo()
    node_labels: dict[str, str] | None = None
    volume_places: Places = {}

    def __post_init__(self) -> None:
        if any(map(resource_fault, self.resources)):
            raise ValueError("a resource name is invalid")

    @classmethod
    def of(cls, memory: Memory, udev_records: Sightings, clock_offset: float) -> Self:
        """`clock_offset` is Unix time less monotonic time."""
        resources = {
            name: StoredResource(
                rule=known.rule,
                units=[StoredUnit.of(e, clock_offset) for _, e in sorted(known.units.items())],
                through_dra=known.api is Api.DRA,
                as_volumes=known.api is Api.VOLUME,
                moving=known.moved_at is not None,
                has_had_hardware=known.has_had_hardware,
            )
            for name, known in sorted(memory.resources.items())
        }
        return cls(
            resources=resources,
            granted=[StoredGrant.of(memory.granted[key]) for key in sorted(memory.granted)],
            withdrawn=list(map(StoredGrant.of, memory.withdrawn)),
            own_signatures=memory.own_signatures,
            udev_records=dict(udev_records),
        )

    def as_memory(self, clock_offset: float, now: float) -> Memory:
        resources = {
            name: KnownResource(
                resource.rule,
                {unit.name: unit.as_known(clock_offset, now) for unit in resource.units},
                api=resource.api,
                moved_at=now if resource.moving else None,
                has_had_hardware=resource.has_had_hardware,
            )
            for name, resource in self.resources.items()
        }
        return Memory(
            resources,
            granted={each.unit: each.as_grant() for each in self.granted},
            withdrawn=[replace(each.as_grant(), since=now) for each in self.withdrawn],
            own_signatures=dict(self.own_signatures),
        )
