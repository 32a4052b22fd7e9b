"""The resources that this node offers."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from discovery.catalog.clashes import choose
from discovery.catalog.disk_use import unexplained_uses
from discovery.catalog.entries import SURPLUS, Entry, Memory, Roster
from discovery.catalog.grants import UnitKey
from discovery.catalog.health import Judge
from discovery.catalog.holders import Holders
from discovery.catalog.lasting_ids import with_lasting_ids
from discovery.catalog.limits import fitting, refusal
from discovery.catalog.ownership import Ownership, Standing
from discovery.catalog.turns import Turns
from discovery.hardware.identity import Identity
from discovery.model import Notice, Unit
from discovery.rules.base import Candidate, Rule


@dataclass(frozen=True)
class Listing:
    """A resource as the kubelet is to see it."""

    rule: Rule
    units: tuple[Unit, ...]
    # Names of the units whose holders no longer have the hardware that they were given.
    stale: frozenset[str]
    guards_starts: bool


class Catalog:
    def __init__(self, rules: Sequence[Rule], memory: Memory, *, forget_after: float) -> None:
        self.memory = memory
        self.listings: dict[str, Listing] = {}
        self.undecided: set[str] = set()  # remembered resources that are not listed yet
        self.revision = 0  # grows whenever its memory may have changed
        self._rules = rules
        self._fixed = {rule.fixed_resource for rule in rules if rule.fixed_resource}
        self._forget_after = forget_after
        self._ownership = Ownership(memory)
        self._turns = Turns(memory, self._ownership)
        self._standings: dict[UnitKey, Standing] = {}
        self._candidates: dict[str, list[Candidate]] = {}  # as last taken in
        self._notices: dict[str, set[Notice]] = {}
        self._covering: dict[str, list[Rule]] = {}
        self._holders: Holders | None = None  # as last given
        # Besides a change of its candidates, each of these is a reason to look at a resource:
        self._to_take_in: set[str] | None = None  # at the next update; None for all
        self._unsettled: set[str] = set()  # with new holders
        self._due: dict[str, float] = {}  # at that time
        self._awaiting: set[str] = set()

    @property
    def notices(self) -> set[Notice]:
        return set().union(*self._notices.values())

    @property
    def recheck_at(self) -> float | None:
        """When a flapping device will have been quiet, or a departed one may be forgotten."""
        return min(self._due.values(), default=None)

    @property
    def awaits_holders(self) -> bool:
        """Whether a unit is withheld until some pod has gone, or will be once one has come."""
        return bool(self._awaiting) or self._turns.are_open

    def update(
        self,
        candidates: Mapping[str, list[Candidate]],
        holders: Holders | None,
        now: float,
        undecided: Sequence[Rule] = (),
        touched: Set[str] | None = None,
    ) -> set[str]:
        """Returns the resources that changed, came or went. `holders` is None when unknown.

        What is remembered of the resources of `undecided` rules is neither listed nor lost.
        If `touched` is given, all other resources have the candidates that they had last time.
        """
        rosters = self.memory.rosters
        unknown = {name for rule in undecided for name in rosters if rule.covers(name)}
        unknown = {name for name in unknown if name not in candidates}
        decided, self.undecided = self.undecided - unknown, unknown
        if touched is None or self._to_take_in is None:
            touched = {*candidates, *rosters, *self._notices}
        touched, self._to_take_in = {*touched, *decided, *(self._to_take_in or ())}, set()
        changed = [
            resource
            for resource in sorted(touched - unknown)
            if candidates.get(resource, []) != self._candidates.get(resource)
        ]
        concerned = decided | {
            resource
            for resource in changed
            if self._take_in(resource, candidates.get(resource, []), now)
        }
        has_new_holders, self._holders = holders is not self._holders, holders
        if has_new_holders:
            concerned |= self._unsettled | self._turns.resources
        if changed or has_new_holders:
            concerned |= self._settle_ownership(now, adopt=has_new_holders or bool(decided))
        concerned.update(resource for resource, due in self._due.items() if due <= now)
        if not concerned:
            return set()
        judge = Judge(self.memory, self._standings, self._turns, holders, now)
        return self._relist(concerned, judge, now)

    def reconsider(self) -> None:
        """Its memory was changed from outside, so the next update looks at everything."""
        self._candidates.clear()
        self._to_take_in = None
        self.revision += 1

    def _settle_ownership(self, now: float, *, adopt: bool) -> set[str]:
        """Returns the resources for which that has changed something."""
        withdrawn = list(self.memory.withdrawn)
        concerned = self._turns.take_in(self._ownership.finish_changes(now))
        if holders := self._holders:
            for grant in self._ownership.adopt(holders, self.undecided) if adopt else ():
                resource, name = grant.unit
                concerned.add(resource)
                if roster := self.memory.rosters.get(resource):
                    listed = {each for entry in roster.entries.values() for each in entry.unit.ids}
                    if name not in roster.entries and listed.isdisjoint(grant.ids):
                        roster.keep_departed(name, grant.ids, None, now)
        self._ownership.settle(holders, self._healthy_ids)
        self.revision += withdrawn != self.memory.withdrawn
        before, self._standings = self._standings, self._ownership.standings()
        self._turns.contest(self._standings)
        if holders:
            self._turns.note_holders(holders)
        keys = before.keys() | self._standings.keys()
        return concerned | {key[0] for key in keys if before.get(key) != self._standings.get(key)}

    def _relist(self, resources: set[str], judge: Judge, now: float) -> set[str]:
        changed, signatures = set(), dict(self.memory.own_signatures)
        for resource in resources:
            self._unsettled.discard(resource)
            self._due.pop(resource, None)
            if resource in self.undecided or resource not in self.memory.rosters:
                continue
            before = self.listings.get(resource)
            self._forget(resource, now)
            self._list(resource, judge, now)
            if self.listings.get(resource) != before:
                changed.add(resource)
        self.revision += signatures != self.memory.own_signatures
        self._awaiting -= resources
        self._awaiting |= judge.awaiting
        for resource, quiet_at in judge.quiet_at.items():
            self._recheck(resource, quiet_at)
        return changed

    def _recheck(self, resource: str, at: float) -> None:
        self._due[resource] = min(at, self._due.get(resource, at))

    def _take_in_again(self, resource: str) -> None:
        self._candidates.pop(resource, None)
        self._to_take_in = {resource, *(self._to_take_in or ())}

    def _take_in(self, resource: str, found: list[Candidate], now: float) -> bool:
        """False if the resource is not to be offered."""
        self._notices.pop(resource, None)
        self._ownership.locate(resource, found)
        candidates = [each for each in found if each.is_listed]
        if resource not in self.memory.rosters:
            if not candidates and resource not in self._fixed:
                return False
            # Resources that devices name cannot crowd out those that the config names.
            if notice := refusal(resource, candidates, {*self.memory.rosters, *self._fixed}):
                self._notices[resource] = {notice}
                return False
        self._candidates[resource] = found
        roster = self.memory.rosters.setdefault(resource, Roster())
        held: dict[str, set[Identity]] = {}
        given: set[str] = set()  # IDs, by a rule that we know
        for grant in self.memory.withdrawn:
            if grant.unit[0] == resource:
                held.setdefault(grant.unit[1], set()).update(grant.footprint.own)
                given.update(grant.ids if grant.terms.rule else ())
        choice = choose(resource, candidates, roster, held)
        roster.rule = choice.rule
        units = fitting(resource, with_lasting_ids(choice.units, roster), roster, choice.notices)
        if choice.notices:
            self._notices[resource] = choice.notices
        for name in sorted(roster.entries.keys() - {unit.name for unit in units}):
            self._ownership.lose((resource, name))
            roster.entries[name].depart(now)
        rules = {each.rule.label: each.rule for each in candidates}
        for unit in units:
            self._ownership.see(
                (resource, unit.name),
                unit,
                rules.get(choice.rule, candidates[0].rule).terms_of(unit),
            )
            is_back = unit.name not in roster.entries and not given.isdisjoint(unit.ids)
            _see(roster, unit, now)
            if is_back:  # Who came first was forgotten with its entry.
                self._ownership.put_last((resource, unit.name))
        roster.drop_reused_ids()
        return True

    def _healthy_ids(self, resource: str) -> set[str]:
        units = self.listings[resource].units if resource in self.listings else ()
        return {device_id for unit in units if not unit.problem for device_id in unit.ids}

    def _forget(self, resource: str, now: float) -> None:
        entries, holders = self.memory.rosters[resource].entries, self._holders
        for name, entry in list(entries.items()):
            if (since := entry.gone_since) is None:
                continue
            if now < since + self._forget_after:
                self._recheck(resource, since + self._forget_after)
            elif holders is not None and holders.show_free(resource, entry.unit.ids, since):
                del entries[name]
                self._take_in_again(resource)  # Units that were left out may fit now.

    def _withdraw(self, resource: str) -> None:
        del self.memory.rosters[resource], self._covering[resource]
        self.listings.pop(resource, None)
        self._due.pop(resource, None)
        # Resources that were refused may have room now.
        for each in (resource, *self._notices.keys() - self.memory.rosters.keys()):
            self._take_in_again(each)

    def _list(self, resource: str, judge: Judge, now: float) -> None:
        roster = self.memory.rosters[resource]
        if resource not in self._covering:
            self._covering[resource] = [rule for rule in self._rules if rule.covers(resource)]
        covering = self._covering[resource]
        rule = min(covering, key=lambda rule: rule.label != roster.rule, default=None)
        if rule is None or not (roster.entries or resource in self._fixed):
            self._withdraw(resource)
            return
        roster.offer_through(dra=rule.through_dra, now=now)
        if judge.left_with_other_api(resource):
            self._unsettled.add(resource)
        else:
            roster.moved_at = None
        units, stale = [], set()
        for name, entry in sorted(roster.entries.items()):
            for unit, is_stale in judge.verdicts((resource, name), entry):
                units.append(unit)
                if is_stale:
                    stale.add(unit.name)
                if is_stale or unit is not entry.unit or unit.host_uses:
                    self._unsettled.add(resource)
                if not unit.problem:
                    self._grant((resource, name), entry, rule)
        # One hint makes the kubelet expect hints of all.
        if any(unit.numa_node is None for unit in units if unit.ids):
            units = [u if u.numa_node is None else replace(u, numa_node=None) for u in units]
        guards = rule.guard_starts or roster.has_had_hardware or any(u.overlapping for u in units)
        self.listings[resource] = Listing(rule, tuple(units), frozenset(stale), guards)

    def _grant(self, key: UnitKey, entry: Entry, rule: Rule) -> None:
        free = {each.name for each in entry.unit.footprint.by_identity if not rule.allows_host_use}
        in_use = {use.of for use in unexplained_uses(entry, self.memory)}
        before = self.memory.granted[key].seen_free if key in self.memory.granted else frozenset()
        self._ownership.grant(key, frozenset(free - (in_use - before)))


def _see(roster: Roster, unit: Unit, now: float) -> None:
    entry = roster.entries.setdefault(unit.name, Entry(unit))
    former = entry.unit
    entry.see(unit, now)
    has_hardware = any(part.identity.is_lasting for part in unit.footprint.parts)
    roster.has_had_hardware |= has_hardware and bool(unit.nodes)
    if former.ids != unit.ids and (dropped := tuple(sorted({*former.ids} - {*unit.ids}))):
        roster.keep_departed(former.name + SURPLUS, dropped, former.numa_node, now)
        roster.entries[former.name + SURPLUS].first_holders = entry.first_holders
