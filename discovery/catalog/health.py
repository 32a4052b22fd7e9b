"""The health that a unit's past gives it, and whether its holders may start on it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from chassis.names import Api
from chassis.text import some_of
from discovery.catalog.disk_use import Signatures, judge_use
from discovery.catalog.grants import Grant, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.known import SURPLUS, KnownUnit
from discovery.catalog.memory import Memory, Standing
from discovery.catalog.turns import Turns
from discovery.hardware.footprints import Footprint
from discovery.rules.unit import Unit

# Added to a shared unit's name, this names the IDs that pods hold from its former hardware.
_DISPLACED = " (former hardware)"
_OTHER_HARDWARE = "it is now other hardware; delete the pod to allocate afresh"
_NO_STANDING = Standing()
# A volume keeps its disk from the other two by itself.
_HELD_THROUGH = {Api.DEVICE_PLUGIN: "the device-plugin API", Api.DRA: "DRA"}


class Verdict(NamedTuple):
    unit: Unit  # as it is to be listed
    is_stale: bool = False  # Its holders no longer have the hardware that they were given.
    awaits_holders: bool = False  # It waits for some pod to go, or for a later reading.
    quiet_at: float = 0.0  # if it is withheld for flapping
    signatures: Signatures | None = None  # that its holder has written


class HealthCheck:
    """Of one resource's units at one moment. It changes nothing."""

    def __init__(
        self, resource: str, memory: Memory, turns: Turns, holders: Holders | None, now: float
    ) -> None:
        self._resource = resource
        self._known = memory.resources[resource]
        self._memory = memory
        self._turns = turns
        self._holders = holders
        self._now = now
        # By unit: why the API that no longer offers it may still give it, or have given it.
        self.left_with_other_api = dict(self._find_left(resource))

    def verdicts(self, name: str) -> list[Verdict]:
        """One, unless some of a unit's IDs are held from other hardware."""
        key, record = (self._resource, name), self._known.units[name]
        standing, unit = self._memory.last.standings.get(key, _NO_STANDING), record.unit
        if record.gone_since is not None:
            unit, is_stale = self._of_departed(key, unit, standing)
            return [Verdict(self._turns.applied_to(key, unit, self._holders), is_stale)]
        if not standing.displaced:
            return [self._of_present(key, record, unit, standing)]
        held = {each for grant in standing.displaced for each in grant.ids}
        problem = f"{self._who_holds(standing.displaced[0])} the hardware that had this ID before"
        former = replace(unit, problem=problem, refusal=_OTHER_HARDWARE)
        if not (free := tuple(each for each in unit.ids if each not in held)):
            return [Verdict(former, is_stale=True, awaits_holders=True)]
        ids = tuple(each for each in unit.ids if each in held)
        former = replace(former, name=unit.name + _DISPLACED, ids=ids)
        return [
            Verdict(former, is_stale=True, awaits_holders=True),
            self._of_present(key, record, replace(unit, ids=free), standing),
        ]

    def _of_present(
        self, key: UnitKey, record: KnownUnit, unit: Unit, standing: Standing
    ) -> Verdict:
        seen_free, own = (
            self._memory.granted.get(key, standing).seen_free,
            self._memory.own_signatures,
        )
        use = judge_use((key[0], tuple(unit.ids)), record, own, self._holders, seen_free)
        in_use = f"{use.by_host.reason} (see allowHostUse)" if use.by_host else ""
        refusal = in_use if use.is_taken_over else "" if unit.footprint.parts else unit.problem
        problem = unit.outranked and f"{unit.outranked} (see allowOverlap)"
        if (blocker := standing.blocker) and not problem:
            resource, name = blocker.unit
            problem = f"{self._who_holds(blocker)} this hardware as '{name}' of {resource}"
        problem = problem or unit.problem or self.left_with_other_api.get(key[1]) or in_use
        if quiet_at := 0.0 if problem or self._now >= record.quiet_at else record.quiet_at:
            problem = "the device keeps coming and going"
        if problem:
            unit = replace(unit, problem=problem, refusal=refusal)
        # A claim follows its unit, so it would get these. The kubelet's stored answer would not.
        if barred := standing.gained | use.barred:
            nodes = {path: n for path, n in unit.footprint.nodes.items() if path not in barred}
            unit = replace(unit, footprint=replace(unit.footprint, nodes=nodes))
        unit = self._turns.applied_to(key, unit, self._holders)
        return Verdict(unit, False, use.awaits_holders or bool(blocker), quiet_at, use.written)

    def _of_departed(self, key: UnitKey, unit: Unit, standing: Standing) -> tuple[Unit, bool]:
        """A holder may start again on its own hardware, if we are sure which that is."""
        grant, heir = standing.heirs[0] if standing.heirs else (None, None)
        whole = self._known.units.get(key[1].removesuffix(SURPLUS))
        is_share = whole is not None and whole.gone_since is None
        problem = "this share is no longer offered" if is_share else unit.problem
        if grant is None or heir is None:
            return unit.but(problem=problem, refusal=problem), True
        resource, successor = heir.candidate.resource, heir.candidate.unit
        is_share &= resource == key[0] and successor.name + SURPLUS == key[1]
        if not is_share:
            problem = successor.outranked or f"its hardware is now '{successor.name}' of {resource}"
        is_alike = all(g.footprint.own == grant.footprint.own for g, _ in standing.heirs)
        is_sure = heir.nodes and is_alike and not standing.has_lost_a_path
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
        return unit, not is_share

    def _find_left(self, resource: str) -> Iterator[tuple[str, str]]:
        known, holders = self._known, self._holders
        others = {api: title for api, title in _HELD_THROUGH.items() if api is not known.api}
        plugin = others.get(Api.DEVICE_PLUGIN)
        on_offer = holders.on_offer.get(resource, ()) if holders and plugin else ()
        for name, record in known.units.items():
            if name.endswith(SURPLUS):
                continue
            surplus = known.units.get(name + SURPLUS)
            ids = (*record.unit.ids, *(surplus.unit.ids if surplus else ()))
            holding = (
                f"{some_of(held)} holds it through {title}"
                for api, title in others.items()
                if holders and (held := holders.through(resource, ids, dra=api is Api.DRA))
            )
            if problem := next(holding, ""):
                yield name, problem
            elif known.moved_at is None or (record.unit.volume and record.unit.volume.is_made):
                continue
            elif not (holders and holders.is_later_than(known.moved_at)):
                yield name, f"a pod may hold it through {' or '.join(others.values())}"
            elif any(device_id in on_offer for device_id in ids):
                yield name, f"the kubelet still offers it through {plugin}"

    def _who_holds(self, grant: Grant) -> str:
        pods = self._holders.of(grant.unit[0], grant.ids) if self._holders else []
        return f"{some_of(pods)} holds" if pods else "a pod may hold"
