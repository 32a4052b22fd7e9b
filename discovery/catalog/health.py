"""The health that a unit's past gives it, and whether its holders may start on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from chassis.text import some_of
from discovery.catalog.disk_use import judge_use
from discovery.catalog.entries import SURPLUS, Entry, Memory
from discovery.catalog.grants import Grant, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.ownership import Standing
from discovery.catalog.turns import Turns
from discovery.hardware.footprints import Footprint
from discovery.model import Unit

# Added to a shared unit's name, this names the IDs that pods hold from its former hardware.
_DISPLACED = " (former hardware)"
_OTHER_HARDWARE = "it is now other hardware; delete the pod to allocate afresh"
_NO_STANDING = Standing()


class Verdict(NamedTuple):
    unit: Unit  # as it is to be listed
    is_stale: bool = False  # Its holders no longer have the hardware that they were given.


class Judge:
    """Judges units at one moment."""

    def __init__(
        self,
        memory: Memory,
        standings: Mapping[UnitKey, Standing],
        turns: Turns,
        holders: Holders | None,
        now: float,
    ) -> None:
        self.quiet_at: dict[str, float] = {}  # by resource: of the first of its flapping units
        self.awaiting: set[str] = set()  # resources with a unit that waits for some pod to go
        self._memory = memory
        self._rosters = memory.rosters
        self._standings = standings
        self._turns = turns
        self._holders = holders
        self._now = now
        self._left: dict[str, dict[str, str]] = {}

    def verdicts(self, key: UnitKey, entry: Entry) -> list[Verdict]:
        """One, unless some of a unit's IDs are held from other hardware."""
        standing, unit = self._standings.get(key, _NO_STANDING), entry.unit
        if standing.blocker or standing.displaced:
            self.awaiting.add(key[0])
        if entry.gone_since is not None:
            unit, is_stale = self._of_departed(key, unit, standing)
            return [Verdict(self._turns.applied_to(key, unit, self._holders), is_stale)]
        if not standing.displaced:
            return [Verdict(self._of_present(key, entry, unit, standing))]
        held = {each for grant in standing.displaced for each in grant.ids}
        problem = f"{self._who_holds(standing.displaced[0])} the hardware that had this ID before"
        former = replace(unit, problem=problem, refusal=_OTHER_HARDWARE)
        if not (free := tuple(each for each in unit.ids if each not in held)):
            return [Verdict(former, is_stale=True)]
        ids = tuple(each for each in unit.ids if each in held)
        return [
            Verdict(replace(former, name=unit.name + _DISPLACED, ids=ids), is_stale=True),
            Verdict(self._of_present(key, entry, replace(unit, ids=free), standing)),
        ]

    def _of_present(self, key: UnitKey, entry: Entry, unit: Unit, standing: Standing) -> Unit:
        seen_free = self._memory.granted.get(key, standing).seen_free
        use = judge_use((key[0], unit.ids), entry, self._memory, self._holders, seen_free)
        if use.awaits_holders:
            self.awaiting.add(key[0])
        in_use = f"{use.by_host.reason} (see allowHostUse)" if use.by_host else ""
        refusal = in_use if use.is_taken_over else "" if unit.footprint.parts else unit.problem
        problem = unit.outranked and f"{unit.outranked} (see allowOverlap)"
        if (blocker := standing.blocker) and not problem:
            resource, name = blocker.unit
            problem = f"{self._who_holds(blocker)} this hardware as '{name}' of {resource}"
        problem = problem or unit.problem or self.left_with_other_api(key[0]).get(key[1]) or in_use
        if not problem and self._now < entry.quiet_at:
            self.quiet_at[key[0]] = min(self.quiet_at.get(key[0], entry.quiet_at), entry.quiet_at)
            problem = "the device keeps coming and going"
        if problem:
            unit = replace(unit, problem=problem, refusal=refusal)
        # A claim follows its unit, so it would get these. The kubelet's stored answer would not.
        if barred := standing.gained | use.barred:
            nodes = {path: n for path, n in unit.footprint.nodes.items() if path not in barred}
            unit = replace(unit, footprint=replace(unit.footprint, nodes=nodes))
        return self._turns.applied_to(key, unit, self._holders)

    def _of_departed(self, key: UnitKey, unit: Unit, standing: Standing) -> Verdict:
        """A holder may start again on its own hardware, if we are sure which that is."""
        grant, heir = standing.heirs[0] if standing.heirs else (None, None)
        whole = self._rosters[key[0]].entries.get(key[1].removesuffix(SURPLUS))
        is_share = whole is not None and whole.gone_since is None
        problem = "this share is no longer offered" if is_share else unit.problem
        if grant is None or heir is None:
            return Verdict(replace(unit, problem=problem, refusal=problem), is_stale=True)
        resource, successor = heir.candidate.resource, heir.candidate.unit
        is_share &= resource == key[0] and successor.name + SURPLUS == key[1]
        if not is_share:
            problem = successor.outranked or f"its hardware is now '{successor.name}' of {resource}"
        is_sure = heir.nodes and all(
            g.footprint.own == grant.footprint.own for g, _ in standing.heirs
        )
        taken_over = (
            use.reason
            for use in successor.host_uses
            if use.is_certain and not use.is_presumed and use.of in grant.seen_free
        )
        if resource == key[0] and not unit.nodes:  # We have restarted since it left.
            unit = replace(unit, nodes=successor.nodes, mounts=successor.mounts, env=successor.env)
        unit = replace(
            unit,
            problem=problem,
            refusal=next(taken_over, "") if is_sure else problem,
            footprint=Footprint(grant.footprint.as_remembered().parts, heir.nodes),
        )
        return Verdict(unit, is_stale=not is_share)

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

    def _who_holds(self, grant: Grant) -> str:
        pods = self._holders.of(grant.unit[0], grant.ids) if self._holders else []
        return f"{some_of(pods)} holds" if pods else "a pod may hold"
