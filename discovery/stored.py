"""The catalog's memory as format 2 of catalog.json has it."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from discovery.catalog.entries import Entry, Memory, Roster
from discovery.catalog.grants import Grant, UnitKey
from discovery.hardware.footprints import Footprint, Part, Role
from discovery.hardware.identity import Identity
from discovery.hardware.sharing import Terms
from discovery.model import Unit

# A larger one would crash every start, at the clock or on the bus.
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class StoredUnit(Stored):
    name: str
    ids: tuple[str, ...]
    numa_node: Int64 | None
    gone_since: Int64 | None  # Unix time
    identities: list[Identity] = []
    pairing: list[str] = []
    first_holders: list[str] | None = None

    @classmethod
    def of(cls, entry: Entry, clock_offset: float) -> Self:
        unit = entry.unit
        return cls(
            name=unit.name,
            ids=unit.ids,
            numa_node=unit.numa_node,
            gone_since=None if entry.gone_since is None else round(entry.gone_since + clock_offset),
            identities=sorted(unit.footprint.own),
            pairing=sorted(unit.pairing),
            first_holders=None if entry.first_holders is None else sorted(entry.first_holders),
        )

    def as_entry(self, clock_offset: float, now: float) -> Entry:
        unit = Unit(
            self.name,
            self.ids,
            numa_node=self.numa_node,
            pairing=frozenset(self.pairing),
            footprint=Footprint(tuple(map(Part, self.identities))),
        )
        return Entry(
            unit,
            gone_since=None
            if self.gone_since is None
            else min(self.gone_since - clock_offset, now),
            first_holders=None if self.first_holders is None else frozenset(self.first_holders),
        )


class StoredResource(Stored):
    rule: str
    units: list[StoredUnit]
    through_dra: bool = False
    moving: bool = False
    has_had_hardware: bool = False


class StoredPart(Stored):
    identity: Identity
    role: Role = Role.OWN
    slot: Identity | None = None
    within: list[Identity] = []
    built_on: list[Identity] = []
    path: str = ""
    node: str = ""

    @classmethod
    def of(cls, part: Part) -> Self:
        return cls(
            identity=part.identity,
            role=part.role,
            slot=part.slot,
            within=sorted(part.within),
            built_on=sorted(part.built_on),
            path=part.path,
            node=part.node,
        )

    def as_part(self) -> Part:
        within, built_on = frozenset(self.within), frozenset(self.built_on)
        return Part(self.identity, self.role, self.slot, within, built_on, self.path, self.node)


class StoredGrant(Stored):
    unit: UnitKey
    ids: tuple[str, ...]
    parts: list[StoredPart]
    terms: Terms = Terms()
    twins: list[Identity] = []
    seen_free: list[str] = []
    alongside: list[UnitKey] = []
    is_partial: bool = False
    is_foreign: bool = False

    @classmethod
    def of(cls, grant: Grant) -> Self:
        return cls(
            unit=grant.unit,
            ids=grant.ids,
            parts=list(map(StoredPart.of, grant.footprint.parts)),
            terms=grant.terms,
            twins=sorted(grant.twins),
            seen_free=sorted(grant.seen_free),
            alongside=sorted(grant.alongside),
            is_partial=grant.is_partial,
            is_foreign=grant.is_foreign,
        )

    def as_grant(self) -> Grant:
        return Grant(
            self.unit,
            self.ids,
            Footprint(tuple(each.as_part() for each in self.parts)),
            self.terms,
            frozenset(self.twins),
            frozenset(self.seen_free),
            alongside=frozenset(self.alongside),
            is_partial=self.is_partial,
            is_foreign=self.is_foreign,
        )


class StoredMemory(Stored):
    format: Literal[2]
    resources: dict[str, StoredResource]
    granted: list[StoredGrant] = []
    withdrawn: list[StoredGrant] = []
    own_signatures: dict[str, list[str]] = {}
    udev_records: dict[str, tuple[int, int, int]] = {}

    @classmethod
    def of(cls, memory: Memory, clock_offset: float) -> Self:
        resources = {
            name: StoredResource(
                rule=roster.rule,
                units=[StoredUnit.of(e, clock_offset) for _, e in sorted(roster.entries.items())],
                through_dra=bool(roster.through_dra),
                moving=roster.moved_at is not None,
                has_had_hardware=roster.has_had_hardware,
            )
            for name, roster in sorted(memory.rosters.items())
        }
        return cls(
            format=2,
            resources=resources,
            granted=[StoredGrant.of(memory.granted[key]) for key in sorted(memory.granted)],
            withdrawn=list(map(StoredGrant.of, memory.withdrawn)),
            own_signatures={name: sorted(each) for name, each in memory.own_signatures.items()},
            udev_records=memory.udev_records,
        )

    def as_memory(self, clock_offset: float, now: float) -> Memory:
        rosters = {
            name: Roster(
                resource.rule,
                {unit.name: unit.as_entry(clock_offset, now) for unit in resource.units},
                through_dra=resource.through_dra,
                moved_at=now if resource.moving else None,
                has_had_hardware=resource.has_had_hardware,
            )
            for name, resource in self.resources.items()
        }
        return Memory(
            rosters,
            granted={each.unit: each.as_grant() for each in self.granted},
            withdrawn=[replace(each.as_grant(), since=now) for each in self.withdrawn],
            own_signatures={name: frozenset(each) for name, each in self.own_signatures.items()},
            udev_records=dict(self.udev_records),
        )
