"""The health that a unit's past gives it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from chassis.text import some_of
from discovery.catalog.entries import SURPLUS, Entry, Memory
from discovery.catalog.holders import Holders
from discovery.catalog.vacated import UnitKey, Vacated
from discovery.model import Unit


class Judge:
    """Judges units at one moment."""

    def __init__(
        self,
        memory: Memory,
        conflicts: list[tuple[Vacated, UnitKey]],
        holders: Holders | None,
        now: float,
    ) -> None:
        self.quiet_at: dict[str, float] = {}  # by resource: of the first of its flapping units
        self.awaiting: set[str] = set()  # resources with a unit that waits for some pod to go
        self._rosters = memory.rosters
        self._holders = holders
        self._now = now
        self._left: dict[str, dict[str, str]] = {}
        self._vacated = {vacated.unit: vacated for vacated in memory.vacated}
        self._blockers = {heir: vacated for vacated, heir in conflicts}
        self._heirs = {vacated.unit: heir for vacated, heir in conflicts}

    def verdict(self, key: UnitKey, entry: Entry, *, guard_starts: bool) -> tuple[Unit, bool]:
        """The unit as it is to be listed, and whether its holders are stale."""
        unit, is_gone = entry.unit, entry.gone_since is not None
        if heir := self._heirs.get(key):
            successor = self._rosters[heir[0]].entries[heir[1]].unit
            # A holder may start again on its own hardware, if we are sure which that is.
            is_sure = is_gone and successor.hardware == unit.hardware
            is_sure &= not (unit.place or successor.place)  # It may be a twin.
            problem = f"its hardware is now '{heir[1]}' of {heir[0]}"
            own_nodes = successor.own_nodes if is_sure else {}
            return replace(unit, problem=problem, own_nodes=own_nodes), True
        if is_gone:
            if whole := self._whole_of(key, unit):
                problem = "this share is no longer offered"
                return replace(unit, problem=problem, own_nodes=whole.own_nodes), False
            return unit, True
        # The kubelet does not say when a pod got an ID. Withholding it until it is free makes
        # every holder an old one. With shares that would keep other pods from good hardware.
        if key in self._vacated and unit.hardware and guard_starts and len(unit.ids) == 1:
            self.awaiting.add(key[0])
            problem = f"{self._who_holds(self._vacated[key])} the hardware that had this ID before"
            return replace(unit, problem=problem, own_nodes={}), True
        if blocker := self._blockers.get(key):
            resource, name = blocker.unit
            problem = f"{self._who_holds(blocker)} this hardware as '{name}' of {resource}"
            return replace(unit, problem=problem), False
        if why_left := self.left_with_other_api(key[0]).get(key[1]):
            return replace(unit, problem=unit.problem or why_left), False
        if not unit.problem and unit.host_use and not self._may_be_a_pods_use(key, entry):
            return replace(unit, problem=f"{unit.host_use.reason} (see allowHostUse)"), False
        if not unit.problem and self._now < entry.quiet_at:
            self.quiet_at[key[0]] = min(self.quiet_at.get(key[0], entry.quiet_at), entry.quiet_at)
            return replace(unit, problem="the device keeps coming and going"), False
        return unit, False

    def left_with_other_api(self, resource: str) -> Mapping[str, str]:
        """The units that the API which no longer offers them may still give or have given."""
        if resource not in self._left:
            self._left[resource] = dict(self._find_left(resource))
            if self._left[resource]:
                self.awaiting.add(resource)
        return self._left[resource]

    def _find_left(self, resource: str) -> Iterator[tuple[str, str]]:
        roster, holders = self._rosters[resource], self._holders
        other = "the device-plugin API" if roster.through_dra else "DRA"
        on_offer = holders.on_offer.get(resource, ()) if holders and roster.through_dra else ()
        for name, entry in roster.entries.items():
            if name.endswith(SURPLUS):
                continue
            surplus = roster.entries.get(name + SURPLUS)
            ids = entry.unit.ids + (surplus.unit.ids if surplus else ())
            if holders and (held := holders.through(resource, ids, dra=not roster.through_dra)):
                yield name, f"{some_of(held)} holds it through {other}"
            elif roster.moved_at is None:
                continue
            elif not (holders and holders.is_later_than(roster.moved_at)):
                yield name, f"a pod may hold it through {other}"
            elif any(device_id in on_offer for device_id in ids):
                yield name, f"the kubelet still offers it through {other}"

    def _may_be_a_pods_use(self, key: UnitKey, entry: Entry) -> bool:
        holders, use = self._holders, entry.unit.host_use
        if holders is None or use is None or use.is_certain:
            return False
        if holders.show_free(key[0], entry.unit.ids, entry.in_use_since):
            return False
        if not holders.of(key[0], entry.unit.ids):
            self.awaiting.add(key[0])
        return True

    def _whole_of(self, key: UnitKey, surplus: Unit) -> Unit | None:
        """The present unit that these former shares were part of."""
        entry = self._rosters[key[0]].entries.get(key[1].removesuffix(SURPLUS))
        if entry and entry.gone_since is None and entry.unit.hardware == surplus.hardware:
            return entry.unit
        return None

    def _who_holds(self, vacated: Vacated) -> str:
        pods = self._holders.of(vacated.unit[0], vacated.ids) if self._holders else []
        return f"{some_of(pods)} holds" if pods else "a pod may hold"
