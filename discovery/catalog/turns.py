"""Units that overlap, and are all on offer until a pod holds one of them."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from chassis.text import some_of
from discovery.catalog.grants import ResourceIds, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.known import KnownUnit
from discovery.catalog.memory import Memory
from discovery.hardware.footprints import overlaps
from discovery.hardware.sharing import Sharing, sharing
from discovery.rules.unit import Unit


class Turns:
    """For one decision. It works on that decision's draft of the memory."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._last = memory.last
        self._neighbours = memory.last.neighbours

    @property
    def are_open(self) -> bool:
        """Whether a pod may get a unit at any moment, and so take another off the offer."""
        return not self._memory.granted.keys().isdisjoint(self._neighbours)

    def take_in(self, changed: Iterable[UnitKey]) -> None:
        neighbours = self._neighbours
        for key in changed:
            before, after = neighbours.pop(key, frozenset()), frozenset(self._find_neighbours(key))
            for other in before - after:
                if rest := neighbours.pop(other) - {key}:
                    neighbours[other] = rest
            for other in after:
                neighbours[key], neighbours[other] = (
                    after,
                    neighbours.get(other, frozenset()) | {key},
                )

    def note_holders(self, holders: Holders, also: Iterable[str]) -> None:
        """`also` has the resources whose units may have a note, though they take no turns now."""
        before = self._last.held_since
        since = float("-inf") if before is None else holders.asked_at
        held = (key for key in self._neighbours if self._owners(key, holders))
        self._last.held_since = {key: (before or {}).get(key, since) for key in held}
        with_turns = {*self._neighbours, *filter(self._contested_by, self._last.standings)}
        resources = self._memory.resources
        for resource in resources.keys() & {*also, *(resource for resource, _ in with_turns)}:
            for name, record in list(resources[resource].units.items()):
                if (key := (resource, name)) in with_turns:
                    self._memory.note_first_holders(key, self._first(key, record, holders))
                elif record.first_holders is not None:
                    self._memory.note_first_holders(key, None)

    def _contested_by(self, key: UnitKey) -> Set[ResourceIds]:
        """Of two pods that took the same turn, one is still refused when a unit is withdrawn."""
        return standing.contested_by if (standing := self._last.standings.get(key)) else frozenset()

    def _first(self, key: UnitKey, record: KnownUnit, holders: Holders) -> frozenset[str]:
        ours = holders.owners_of(key[0], record.unit.ids)
        is_alone = all(holders.owners_of(*each) <= ours for each in self._overlapping(key))
        # Pods that had both before we looked are running already.
        return ours if is_alone or record.first_holders is None else record.first_holders & ours

    def applied_to(self, key: UnitKey, unit: Unit, holders: Holders | None) -> Unit:
        first = self._memory.resources[key[0]].units[key[1]].first_holders
        neighbours = sorted(self._neighbours.get(key, ()))
        if not neighbours and (not self._contested_by(key) or first is None):
            return unit
        return replace(
            unit,
            problem=unit.problem or (self._why_taken(key, neighbours, holders) if holders else ""),
            overlapping=tuple(sorted(self._overlapping(key))),
            first_holders=tuple(sorted(first or ())),
        )

    def _overlapping(self, key: UnitKey) -> set[ResourceIds]:
        on_offer = {(other[0], self._ids(other)) for other in self._neighbours.get(key, ())}
        return on_offer.union(self._contested_by(key))

    def _why_taken(self, key: UnitKey, neighbours: list[UnitKey], holders: Holders) -> str:
        for other in neighbours:
            # A pod gets its resources one after another, so it has a moment to get this one too.
            is_settled = holders.is_later_than(
                (self._last.held_since or {}).get(other, float("inf"))
            )
            if is_settled and self._owners(other, holders) - self._owners(key, holders):
                pods = some_of(holders.of(other[0], self._ids(other)))
                return f"{pods} holds some of this hardware through '{other[1]}' of {other[0]}"
        return ""

    def _find_neighbours(self, key: UnitKey) -> Iterator[UnitKey]:
        present = self._last.present
        if key not in present or (unit := present[key][0]).outranked:
            return
        for near in self._last.present_index.near(unit.footprint) - {key}:
            other, terms = present[near]
            met = [] if other.outranked else overlaps(unit.footprint, other.footprint)
            if sharing(present[key][1], terms, met) is not Sharing.ON_PURPOSE:
                yield near

    def _ids(self, key: UnitKey) -> tuple[str, ...]:
        return tuple(self._last.present[key][0].ids)

    def _owners(self, key: UnitKey, holders: Holders) -> frozenset[str]:
        return holders.owners_of(key[0], self._ids(key))
