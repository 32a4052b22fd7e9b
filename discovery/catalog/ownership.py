"""Never to two owners: which unit has which hardware, and which pods may still have it."""

from collections.abc import Callable

from discovery.catalog.entries import Memory
from discovery.catalog.holders import Holders
from discovery.catalog.vacated import UnitKey, Vacated
from discovery.index import Index
from discovery.model import Unit

_NOTHING: frozenset[str] = frozenset()


class Ownership:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._has = {
            (resource, name): entry.unit.hardware
            for resource, roster in memory.rosters.items()
            for name, entry in roster.entries.items()
            if entry.gone_since is None
        }
        # Hardware that was withheld all along binds nobody when it leaves.
        self._offered = memory.offered = {
            unit: has & memory.offered.get(unit, has) for unit, has in self._has.items()
        }
        self._units_with: Index[str, UnitKey] = Index()  # by hardware
        self._units_within: Index[str, UnitKey] = Index()
        self._moved = set(self._has)  # since those two were brought up to date
        self.finish_moves()

    def move(self, unit: UnitKey, has: frozenset[str], former: Unit, now: float) -> None:
        """`unit` has this hardware from now on."""
        offered = self._offered.pop(unit, _NOTHING)
        self._has.pop(unit, None)
        self._moved.add(unit)
        returned = [v for v in self._memory.vacated if v.unit == unit and v.hardware in has]
        if returned:
            self._memory.vacated = [v for v in self._memory.vacated if v not in returned]
        self._memory.vacated += [
            Vacated(
                unit, former.ids, key, now, self._overlapping(key, former.within), former.within
            )
            for key in sorted(offered - has)
        ]
        if has:
            self._has[unit] = has
            self._offered[unit] = (offered & has) | {vacated.hardware for vacated in returned}

    def drop_shares(
        self, unit: UnitKey, surplus: UnitKey, ids: tuple[str, ...], now: float
    ) -> None:
        """`ids` have left `unit` for `surplus`, but whoever holds them still has its hardware."""
        within = self._within(unit)
        self._memory.vacated += [
            Vacated(surplus, ids, key, now, self._overlapping(key, within) | {unit}, within)
            for key in sorted(self._offered.get(unit, _NOTHING))
        ]

    def finish_moves(self) -> None:
        """Moves are simultaneous: in a relabel, the two units never shared the hardware."""
        for unit in self._moved:
            self._units_with.file(unit, self._has.get(unit, ()))
            self._units_within.file(unit, self._within(unit) if unit in self._has else ())
        self._moved.clear()

    def _within(self, unit: UnitKey) -> frozenset[str]:
        roster = self._memory.rosters.get(unit[0])
        entry = roster.entries.get(unit[1]) if roster else None
        return entry.unit.within if entry else _NOTHING

    def _overlapping(self, key: str, within: frozenset[str]) -> frozenset[UnitKey]:
        """The units that have this hardware, a part of it, or something that it is part of."""
        return frozenset(self._units_within.under(key) | self._units_with.under(key, *within))

    def note_offered(self, unit: UnitKey) -> None:
        if unit in self._has:
            self._offered[unit] = self._has[unit]

    def release(self, holders: Holders, healthy_ids: Callable[[str], set[str]]) -> set[str]:
        """Let go of what no pod holds, or can still be given by a kubelet that lags behind us.

        Returns the resources that it was vacated from.
        """
        kept, released = [], set()
        for vacated in self._memory.vacated:
            resource = vacated.unit[0]
            if holders.show_free(resource, vacated.ids, vacated.since):
                on_offer = set(vacated.ids).intersection(holders.on_offer.get(resource, ()))
                if not on_offer or on_offer <= healthy_ids(resource):
                    released.add(resource)
                    continue
            kept.append(vacated)
        self._memory.vacated = kept
        return released

    def conflicts(self) -> list[tuple[Vacated, UnitKey]]:
        """Hardware that a pod may hold, with each unit that has it now and so must wait."""
        return [
            (vacated, other)
            for vacated in self._memory.vacated
            for other in sorted(self._overlapping(vacated.hardware, vacated.within))
            if vacated.blocks(other)
        ]
