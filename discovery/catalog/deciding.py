"""From the rules' candidates to what the kubelet is told."""

from dataclasses import dataclass, field, replace

from chassis.process.memory import UNLIMITED, Budget
from discovery.catalog.disk_use import unexplained_uses, without_wiped_signatures
from discovery.catalog.grants import UnitKey
from discovery.catalog.health import HealthCheck, Verdict
from discovery.catalog.holders import Holders
from discovery.catalog.intake import take_in
from discovery.catalog.known import KnownUnit
from discovery.catalog.memory import LastSeen, Listing, Listings, Memory, Unsettled
from discovery.catalog.ownership import Ownership
from discovery.catalog.turns import Turns
from discovery.rules.findings import Findings
from discovery.rules.rule import Rule
from discovery.rules.unit import Notice


@dataclass(frozen=True)
class Decision:
    memory: Memory
    listings: Listings = field(default_factory=dict)  # An unchanged one is the same object.
    # When a flapping device will have been quiet, or a departed one may be forgotten.
    wake_at: float | None = None
    # A unit is withheld until some pod has gone, or will be once one has come.
    awaits_holders: bool = False
    # Remembered resources whose rule cannot tell yet. They are neither listed anew nor lost.
    undecided: frozenset[str] = frozenset()
    notices: frozenset[Notice] = frozenset()


def decide(
    found: Findings,
    memory: Memory,
    holders: Holders | None,
    now: float,
    *,
    forget_after: float,
    budget: Budget = UNLIMITED,
) -> Decision:
    """Discovery calls this at every turn of its loop, with the last decision's memory.

    The caller must give the candidates of a complete scan, and call again by `wake_at`. `holders`
    is None when they are unknown, and a new object for each reading. Times are CLOCK_MONOTONIC.
    It does no I/O, reads no clock and changes none of its arguments.
    """
    draft = _Draft(found, memory, holders, now, forget_after)
    draft.work(budget)
    last = draft.last
    waits = [each for name, each in last.unsettled.items() if name not in last.undecided]
    return Decision(
        draft.memory,
        last.listings,
        min((each.wake_at for each in waits if each.wake_at is not None), default=None),
        any(each.awaits_holders for each in waits) or draft.turns.are_open,
        last.undecided,
        frozenset().union(*last.notices.values()),
    )


class _Draft:
    def __init__(
        self,
        found: Findings,
        before: Memory,
        holders: Holders | None,
        now: float,
        forget_after: float,
    ) -> None:
        self.memory = memory = before.draft()
        if memory.last.rules is not found.rules:
            memory.last = LastSeen(found.rules, listings=memory.last.listings)
            memory.last.candidates = dict.fromkeys(memory.resources)
            for key, grant in memory.granted.items():
                memory.last.granted_index.file(key, grant.footprint)
        self.last, self.turns, self._ownership = memory.last, Turns(memory), Ownership(memory)
        self._found, self._before, self._holders = found, before, holders
        self._now, self._forget_after = now, forget_after

    def work(self, budget: Budget) -> None:
        memory, last, before, found = self.memory, self.last, self._before, self._found
        unsure = (name for r in found.undecided for name in memory.resources if r.covers(name))
        last.undecided = frozenset(name for name in unsure if name not in found.candidates)
        is_new_reading = (
            self._holders is not last.holders or last.undecided != before.last.undecided
        )
        last.holders = self._holders
        # What a limit has left out may fit once something is forgotten, and that takes a reading.
        changed = set(last.notices if is_new_reading else ())
        changed.update(
            n for n, each in found.candidates.items() if last.candidates.get(n) is not each
        )
        # A remembered resource is taken in even with no candidates, and then once only.
        absent = last.candidates.keys() - found.candidates.keys()
        changed.update(name for name in absent if last.candidates.get(name) != [])
        changed -= last.undecided
        for name in sorted(changed):
            take_in(name, found, memory, self._ownership, self._now, budget)
        if changed or is_new_reading:
            self._settle_ownership(adopt=is_new_reading)
        for name in sorted(self._outdated(is_new_reading) - last.undecided):
            self._list(name)

    def _settle_ownership(self, *, adopt: bool) -> None:
        self.turns.take_in(self._ownership.finish_changes(self._now))
        if adopt and self._holders:
            self._ownership.adopt(self._holders, self._now)
        self._ownership.settle(self._holders)
        self.last.standings = self._ownership.standings()
        if self._holders:
            former = (
                key[0] for key in (*self._before.last.neighbours, *self._before.last.standings)
            )
            also = self.memory.resources if adopt else self.memory.edited.union(former)
            self.turns.note_holders(self._holders, also)

    def _outdated(self, is_new_reading: bool) -> set[str]:
        """The resources for which something that `_list` reads has changed."""
        before, last, resources = self._before, self.last, self.memory.resources
        pods = [
            h and (h.pods, h.claims, h.through_cdi) for h in (before.last.holders, last.holders)
        ]
        if pods[0] != pods[1]:
            return set(resources)
        outdated = self.memory.edited | {
            name
            for name, (wake_at, _) in last.unsettled.items()
            if is_new_reading or (wake_at is not None and wake_at <= self._now)
        }
        outdated |= before.last.undecided
        was, now = before.last.standings, last.standings
        units = [key for key in {*was, *now} if was.get(key) != now.get(key)]
        if outdated or is_new_reading:
            units += (*before.last.neighbours, *last.neighbours)
        return {name for name in outdated.union(name for name, _ in units) if name in resources}

    def _list(self, resource: str) -> None:
        self.last.unsettled.pop(resource, None)
        known, holders, now = self.memory.edit(resource), self._holders, self._now
        times = known.forget_departed(resource, holders, now, self._forget_after)
        covering = self._found.rules_for(resource)
        rule = min(covering, key=lambda rule: rule.label != known.rule, default=None)
        if rule is None or not (known.units or resource in self._found.fixed):
            del self.memory.resources[resource]
            self.last.listings.pop(resource, None)
            self.last.candidates[resource] = None
            return
        known.offer_through(rule.policy.api, now)
        health = HealthCheck(resource, self.memory, self.turns, holders, now)
        if not health.left_with_other_api:
            known.moved_at = None
        verdicts = [
            verdict
            for name, each in sorted(known.units.items())
            for verdict in self._judged((resource, name), each, health, rule)
        ]
        units = [each.unit for each in verdicts]
        is_plain = units == [each.unit for _, each in sorted(known.units.items())] and not any(
            each.is_stale or each.unit.host_uses for each in verdicts
        )
        # One hint makes the kubelet expect hints of all.
        if any(unit.numa_node is None for unit in units if unit.ids):
            units = [u if u.numa_node is None else replace(u, numa_node=None) for u in units]
        stale = frozenset(each.unit.name for each in verdicts if each.is_stale)
        guards = rule.guard_starts or known.has_had_hardware or any(u.overlapping for u in units)
        has_cdi_holders = holders is not None and resource in holders.through_cdi
        listing = Listing(rule, tuple(units), stale, guards, has_cdi_holders)
        if listing != self.last.listings.get(resource):
            self.last.listings[resource] = listing
        if health.left_with_other_api or not is_plain:
            times += (each.quiet_at for each in verdicts if each.quiet_at)
            awaits = bool(health.left_with_other_api) or any(v.awaits_holders for v in verdicts)
            self.last.unsettled[resource] = Unsettled(min(times, default=None), awaits)

    def _judged(
        self, key: UnitKey, known: KnownUnit, health: HealthCheck, rule: Rule
    ) -> list[Verdict]:
        """Also notes what its verdicts mean for the memory."""
        memory = self.memory
        displaced = self.last.standings[key].displaced if key in self.last.standings else []
        held = {each for grant in displaced for each in grant.ids}
        # A clone that stands in for a holder's disk shows nothing of that disk's signatures.
        if known.gone_since is None and not (displaced and {*known.unit.ids} <= held):
            memory.own_signatures = without_wiped_signatures(known.unit, memory.own_signatures)
        verdicts = health.verdicts(key[1])
        for verdict in verdicts:
            memory.own_signatures.update(verdict.signatures or {})
        if any(not each.unit.problem for each in verdicts):
            reached = () if rule.policy.allows_host_use else known.unit.footprint.by_identity
            in_use = {use.of for use in unexplained_uses(known.unit, memory.own_signatures)}
            before = memory.granted[key].seen_free if key in memory.granted else frozenset()
            self._ownership.grant(
                key, frozenset({each.name for each in reached} - (in_use - before))
            )
        return verdicts
