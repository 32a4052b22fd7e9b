"""Units that overlap, and are all on offer until a pod holds one of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from chassis.text import some_of
from discovery.catalog.entries import Entry, Memory
from discovery.catalog.grants import ResourceIds, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.ownership import Ownership, Standing
from discovery.hardware.footprints import overlaps
from discovery.hardware.sharing import Sharing, sharing
from discovery.model import Unit


class Turns:
    def __init__(self, memory: Memory, ownership: Ownership) -> None:
        self._memory = memory
        self._ownership = ownership
        self._neighbours: dict[UnitKey, set[UnitKey]] = {}
        self._contested: dict[UnitKey, set[ResourceIds]] = {}
        self._noted = {
            (resource, name)
            for resource, roster in memory.rosters.items()
            for name, entry in roster.entries.items()
            if entry.first_holders is not None
        }
        self._held_since: dict[UnitKey, float] = {}
        self._has_read_holders = False

    @property
    def resources(self) -> set[str]:
        return {resource for resource, _ in (*self._neighbours, *self._contested)}

    @property
    def are_open(self) -> bool:
        """Whether a pod may get a unit at any moment, and so take another off the offer."""
        return not self._memory.granted.keys().isdisjoint(self._neighbours)

    def take_in(self, changed: Iterable[UnitKey]) -> set[str]:
        """Returns the resources of the units whose neighbours may have changed."""
        concerned: set[str] = set()
        for key in changed:
            before, after = self._neighbours.pop(key, set()), set(self._find_neighbours(key))
            for other in before - after:
                self._neighbours[other].discard(key)
                if not self._neighbours[other]:
                    del self._neighbours[other]
            for other in after:
                self._neighbours.setdefault(other, set()).add(key)
                self._neighbours.setdefault(key, set()).add(other)
            concerned.update(resource for resource, _ in before | after)
        return concerned

    def contest(self, standings: Mapping[UnitKey, Standing]) -> None:
        """Of two pods that took the same turn, one is still refused when a unit is withdrawn."""
        self._contested = {key: s.contested_by for key, s in standings.items() if s.contested_by}

    def note_holders(self, holders: Holders) -> None:
        since = holders.asked_at if self._has_read_holders else float("-inf")
        self._has_read_holders = True
        held = (key for key in self._neighbours if self._owners(key, holders))
        self._held_since = {key: self._held_since.get(key, since) for key in held}
        before, self._noted = self._noted, {*self._neighbours, *self._contested}
        for key in before | self._noted | self._ownership.take_those_put_last():
            roster = self._memory.rosters.get(key[0])
            if entry := roster and roster.entries.get(key[1]):
                entry.first_holders = self._first(key, entry, holders)

    def _first(self, key: UnitKey, entry: Entry, holders: Holders) -> frozenset[str] | None:
        if key not in self._noted:
            return None
        ours = holders.owners_of(key[0], entry.unit.ids)
        is_alone = all(holders.owners_of(*each) <= ours for each in self._overlapping(key))
        # Pods that had both before we looked are running already.
        return ours if is_alone or entry.first_holders is None else entry.first_holders & ours

    def applied_to(self, key: UnitKey, unit: Unit, holders: Holders | None) -> Unit:
        first = self._memory.rosters[key[0]].entries[key[1]].first_holders
        neighbours = sorted(self._neighbours.get(key, ()))
        if not neighbours and (key not in self._contested or first is None):
            return unit
        return replace(
            unit,
            problem=unit.problem or (self._why_taken(key, neighbours, holders) if holders else ""),
            overlapping=tuple(sorted(self._overlapping(key))),
            first_holders=tuple(sorted(first or ())),
        )

    def _overlapping(self, key: UnitKey) -> set[ResourceIds]:
        on_offer = {(other[0], self._ids(other)) for other in self._neighbours.get(key, ())}
        return on_offer.union(self._contested.get(key, ()))

    def _why_taken(self, key: UnitKey, neighbours: list[UnitKey], holders: Holders) -> str:
        for other in neighbours:
            # A pod gets its resources one after another, so it has a moment to get this one too.
            is_settled = holders.is_later_than(self._held_since.get(other, float("inf")))
            if is_settled and self._owners(other, holders) - self._owners(key, holders):
                pods = some_of(holders.of(other[0], self._ids(other)))
                return f"{pods} holds some of this hardware through '{other[1]}' of {other[0]}"
        return ""

    def _find_neighbours(self, key: UnitKey) -> Iterator[UnitKey]:
        present = self._ownership.present
        if key not in present or (unit := present[key][0]).outranked:
            return
        for near in self._ownership.index.near(unit.footprint) - {key}:
            other, terms = present[near]
            met = [] if other.outranked else overlaps(unit.footprint, other.footprint)
            if sharing(present[key][1], terms, met) is not Sharing.ON_PURPOSE:
                yield near

    def _ids(self, key: UnitKey) -> tuple[str, ...]:
        return self._ownership.present[key][0].ids

    def _owners(self, key: UnitKey, holders: Holders) -> frozenset[str]:
        return holders.owners_of(key[0], self._ids(key))
