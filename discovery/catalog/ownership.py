"""Never to two owners: which unit has which hardware, and which pods may still have it."""

from collections.abc import Callable

from discovery.catalog.entries import Memory
from discovery.catalog.holders import Holders
from discovery.catalog.vacated import UnitKey, Vacated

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
        self.finish_moves()

    def move(
        self, unit: UnitKey, has: frozenset[str], former_ids: tuple[str, ...], now: float
    ) -> None:
        """`unit` has this hardware from now on."""
        offered = self._offered.pop(unit, _NOTHING)
        self._has.pop(unit, None)
        returned = [v for v in self._memory.vacated if v.unit == unit and v.hardware in has]
        if returned:
            self._memory.vacated = [v for v in self._memory.vacated if v not in returned]
        self._memory.vacated += [
            Vacated(unit, former_ids, key, now, self._units_with[key])
            for key in sorted(offered - has)
        ]
        if has:
            self._has[unit] = has
            self._offered[unit] = (offered & has) | {vacated.hardware for vacated in returned}

    def drop_shares(
        self, unit: UnitKey, surplus: UnitKey, ids: tuple[str, ...], now: float
    ) -> None:
        """`ids` have left `unit` for `surplus`, but whoever holds them still has its hardware."""
        self._memory.vacated += [
            Vacated(surplus, ids, key, now, self._units_with.get(key, frozenset()) | {unit})
            for key in sorted(self._offered.get(unit, _NOTHING))
        ]

    def finish_moves(self) -> None:
        """Moves are simultaneous: in a relabel, the two units never shared the hardware."""
        units_with: dict[str, set[UnitKey]] = {}
        for unit, hardware in self._has.items():
            for key in hardware:
                units_with.setdefault(key, set()).add(unit)
        self._units_with = {key: frozenset(units) for key, units in units_with.items()}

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
            for other in sorted(self._units_with.get(vacated.hardware, ()))
            if vacated.blocks(other)
        ]
