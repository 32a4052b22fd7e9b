"""Never to two owners: which unit has which hardware, and which pods may still have it."""

from collections.abc import Callable, Mapping

from discovery.catalog.entries import Memory
from discovery.catalog.holders import Holders
from discovery.catalog.vacated import UnitKey, Vacated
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
        self._units_with: dict[str, frozenset[UnitKey]] = {}  # by hardware
        self._units_within: dict[str, frozenset[UnitKey]] = {}
        self.finish_moves()

    def move(self, unit: UnitKey, has: frozenset[str], former: Unit, now: float) -> None:
        """`unit` has this hardware from now on."""
        offered = self._offered.pop(unit, _NOTHING)
        self._has.pop(unit, None)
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
        self._units_with = _inverted(self._has)
        self._units_within = _inverted({unit: self._within(unit) for unit in self._has})

    def _within(self, unit: UnitKey) -> frozenset[str]:
        roster = self._memory.rosters.get(unit[0])
        entry = roster.entries.get(unit[1]) if roster else None
        return entry.unit.within if entry else _NOTHING

    def _overlapping(self, key: str, within: frozenset[str]) -> frozenset[UnitKey]:
        """The units that have this hardware, a part of it, or something that it is part of."""
        units = [self._units_with.get(each, frozenset()) for each in (key, *within)]
        return self._units_within.get(key, frozenset()).union(*units)

    def note_offered(self, unit: UnitKey) -> None:
        if unit in self._has:
            self._offered[unit] = self._has[unit]

    def release(self, holders: Holders, healthy_ids: Callable[[str], set[str]]) -> None:
        """Let go of what no pod holds, or can still be given by a kubelet that lags behind us."""

        def is_free(vacated: Vacated) -> bool:
            resource = vacated.unit[0]
            on_offer = set(vacated.ids).intersection(holders.on_offer.get(resource, ()))
            lags = bool(on_offer) and not on_offer <= healthy_ids(resource)
            return not lags and holders.show_free(resource, vacated.ids, vacated.since)

        self._memory.vacated = [v for v in self._memory.vacated if not is_free(v)]

    def conflicts(self) -> list[tuple[Vacated, UnitKey]]:
        """Hardware that a pod may hold, with each unit that has it now and so must wait."""
        return [
            (vacated, other)
            for vacated in self._memory.vacated
            for other in sorted(self._overlapping(vacated.hardware, vacated.within))
            if vacated.blocks(other)
        ]


def _inverted(keys_of: Mapping[UnitKey, frozenset[str]]) -> dict[str, frozenset[UnitKey]]:
    units: dict[str, set[UnitKey]] = {}
    for unit, keys in keys_of.items():
        for key in keys:
            units.setdefault(key, set()).add(unit)
    return {key: frozenset(each) for key, each in units.items()}
