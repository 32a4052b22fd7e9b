"""The resources that this node offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from chassis.kubelet import MAX_LIST_BYTES
from chassis.names import resource_fault
from chassis.text import some_of
from discovery.catalog.clashes import choose
from discovery.catalog.entries import Entry, Memory, Roster
from discovery.catalog.holders import Holders
from discovery.catalog.vacated import UnitKey, Vacated
from discovery.config.schema import MAX_RESOURCES
from discovery.model import Notice, Unit
from discovery.rules.base import Candidate, Rule

# Tags and lengths, "Unhealthy" and a NUMA hint.
_BYTES_BESIDE_AN_ID = 23


@dataclass(frozen=True)
class Listing:
    """A resource as the kubelet is to see it."""

    rule: Rule
    units: tuple[Unit, ...]
    # Names of the units whose holders no longer have the hardware that they were given.
    stale: frozenset[str]


class Catalog:
    def __init__(self, rules: Sequence[Rule], memory: Memory, *, forget_after: float) -> None:
        self.memory = memory
        self.listings: dict[str, Listing] = {}
        self.recheck_at: float | None = None  # when a flapping device will have been quiet
        self.awaits_holders = False  # whether a unit is withheld until some pod has gone
        self._rules = rules
        self._forget_after = forget_after
        self._candidates: dict[str, list[Candidate]] = {}
        self._notices: dict[str, set[Notice]] = {}
        self._unsettled = set(memory.rosters)  # resources that time or holders can change
        self._units_with: dict[str, set[UnitKey]] = {}  # by hardware
        for resource, roster in memory.rosters.items():
            for entry in roster.entries.values():
                self._index(resource, frozenset(), _hardware_of(entry), entry.unit.name)

    @property
    def notices(self) -> set[Notice]:
        return set().union(*self._notices.values())

    def update(
        self, candidates: Mapping[str, list[Candidate]], holders: Holders | None, now: float
    ) -> set[str]:
        """Returns the resources that changed, came or went. `holders` is None when unknown."""
        changed = [
            resource
            for resource in {*candidates, *self.memory.rosters, *self._notices}
            if resource not in self._candidates
            or candidates.get(resource, []) != self._candidates[resource]
        ]
        # A relabel is a departure and an arrival at once; the two units never shared the hardware.
        before = (
            {key: frozenset(units) for key, units in self._units_with.items()} if changed else {}
        )
        for resource in sorted(changed):
            self._take_in(resource, candidates.get(resource, []), before, now)
        if holders is not None:
            self.memory.vacated = [
                vacated
                for vacated in self.memory.vacated
                if not holders.show_free(vacated.unit[0], vacated.ids, vacated.since)
            ]
        blocked = self._blocked_units()
        self.awaits_holders = bool(blocked)
        self.recheck_at = None
        concerned = {*changed, *self._unsettled, *(resource for resource, _ in blocked)}
        concerned.update(vacated.unit[0] for vacated in blocked.values())
        self._unsettled = set()
        return {name for name in concerned if self._list(name, blocked, holders, now)}

    def _rule_for(self, resource: str, label: str) -> Rule | None:
        covering = [rule for rule in self._rules if rule.covers(resource)]
        return next((rule for rule in covering if rule.label == label), next(iter(covering), None))

    def _take_in(
        self,
        resource: str,
        candidates: list[Candidate],
        before: Mapping[str, frozenset[UnitKey]],
        now: float,
    ) -> None:
        self._notices.pop(resource, None)
        if resource not in self.memory.rosters:
            if not candidates and not any(rule.fixed_resource == resource for rule in self._rules):
                return
            if refusal := self._refusal(resource, candidates):
                self._notices[resource] = {refusal}
                return
        self._candidates[resource] = candidates
        roster = self.memory.rosters.setdefault(resource, Roster())
        held: dict[str, set[str]] = {}
        for vacated in self.memory.vacated:
            if vacated.unit[0] == resource:
                held.setdefault(vacated.unit[1], set()).add(vacated.hardware)
        choice = choose(resource, candidates, roster, held)
        roster.rule = choice.rule
        present = {
            unit.name: unit for unit in _fitting(resource, choice.units, roster, choice.notices)
        }
        if choice.notices:
            self._notices[resource] = choice.notices
        for name in {*roster.entries, *present}:
            self._move(resource, name, present.get(name), before, now)
        _drop_reused_ids(roster)

    def _refusal(self, resource: str, candidates: list[Candidate]) -> Notice | None:
        nodes = some_of(sorted(node for c in candidates for node in c.unit.own_nodes))
        if fault := resource_fault(resource):
            return Notice(
                "a device gives no valid resource name", f"'{resource}' ({nodes}): {fault}"
            )
        if len(self.memory.rosters) >= MAX_RESOURCES:
            return Notice(
                "not offered", f"a node takes at most {MAX_RESOURCES} resources", resource
            )
        return None

    def _move(
        self,
        resource: str,
        name: str,
        unit: Unit | None,
        before: Mapping[str, frozenset[UnitKey]],
        now: float,
    ) -> None:
        """Bring one entry up to date, and note the hardware and IDs that leave it."""
        entries = self.memory.rosters[resource].entries
        entry = entries.get(name)
        had, ids = (_hardware_of(entry), entry.unit.ids) if entry else (frozenset[str](), ())
        has = unit.hardware if unit else frozenset()
        if unit is None:
            entries[name].depart(now)
        else:
            entries.setdefault(name, Entry(unit)).see(unit, now)
        self._index(resource, had, has, name)
        self.memory.vacated = [
            vacated
            for vacated in self.memory.vacated
            if vacated.unit != (resource, name) or vacated.hardware not in has
        ] + [Vacated((resource, name), ids, key, now, before[key]) for key in had - has]
        if unit and ids != unit.ids and (dropped := sorted(set(ids).difference(unit.ids))):
            surplus = Entry(
                Unit(f"{name} ({dropped[0]})", tuple(dropped), numa_node=unit.numa_node)
            )
            surplus.depart(now, "this share is no longer offered")
            surplus.unit = replace(surplus.unit, own_nodes=unit.own_nodes)
            entries[surplus.unit.name] = surplus

    def _index(self, resource: str, had: frozenset[str], has: frozenset[str], name: str) -> None:
        for key in had - has:
            self._units_with[key].discard((resource, name))
            if not self._units_with[key]:
                del self._units_with[key]
        for key in has:
            self._units_with.setdefault(key, set()).add((resource, name))

    def _blocked_units(self) -> dict[UnitKey, Vacated]:
        return {
            other: vacated
            for vacated in self.memory.vacated
            for other in self._units_with.get(vacated.hardware, ())
            if vacated.blocks(other)
        }

    def _list(
        self, resource: str, blocked: Mapping[UnitKey, Vacated], holders: Holders | None, now: float
    ) -> bool:
        """Make the resource's listing anew. True if it changed."""
        roster = self.memory.rosters.get(resource)
        if roster is None:
            return False
        roster.entries = {
            name: entry
            for name, entry in roster.entries.items()
            if entry.gone_since is None
            or now < entry.gone_since + self._forget_after
            or holders is None
            or not holders.show_free(resource, entry.unit.ids, entry.gone_since)
        }
        rule = self._rule_for(resource, roster.rule)
        if rule is None or not (roster.entries or rule.fixed_resource):
            del self.memory.rosters[resource], self._candidates[resource]
            return self.listings.pop(resource, None) is not None
        heirs = {vacated.unit: heir for heir, vacated in blocked.items()}
        units, stale = [], set()
        for name, entry in sorted(roster.entries.items()):
            key = (resource, name)
            units.append(self._judged(entry, blocked.get(key), heirs.get(key), holders, now))
            if entry.gone_since is not None or key in heirs:
                stale.add(name)
            if stale or units[-1] is not entry.unit:
                self._unsettled.add(resource)
        # One hint makes the kubelet expect hints of all.
        if any(unit.numa_node is None for unit in units):
            units = [u if u.numa_node is None else replace(u, numa_node=None) for u in units]
        listing = Listing(rule, tuple(units), frozenset(stale))
        before, self.listings[resource] = self.listings.get(resource), listing
        return listing != before

    def _judged(
        self,
        entry: Entry,
        blocker: Vacated | None,
        heir: UnitKey | None,
        holders: Holders | None,
        now: float,
    ) -> Unit:
        """The unit with the health that its past gives it. `heir` has hardware that was its own."""
        unit = entry.unit
        if heir is not None:
            problem = f"its hardware is now '{heir[1]}' of {heir[0]}"
            successor = self.memory.rosters[heir[0]].entries[heir[1]].unit
            # A holder may start again on its own hardware, if we are sure which that is.
            is_sure = entry.gone_since is not None and successor.hardware == unit.hardware
            is_sure &= not (unit.place or successor.place)  # It may be a twin.
            return replace(unit, problem=problem, own_nodes=successor.own_nodes if is_sure else {})
        if blocker is not None:
            resource, name = blocker.unit
            pods = holders.of(resource, blocker.ids) if holders else []
            who = f"{some_of(pods)} holds" if pods else "a pod may hold"
            return replace(unit, problem=f"{who} this hardware as '{name}' of {resource}")
        if not unit.problem and now < entry.quiet_at:
            self.recheck_at = min(self.recheck_at or entry.quiet_at, entry.quiet_at)
            return replace(unit, problem="the device keeps coming and going")
        return unit


def _hardware_of(entry: Entry) -> frozenset[str]:
    return entry.unit.hardware if entry.gone_since is None else frozenset()


def _list_bytes(unit: Unit) -> int:
    return len("".join(unit.ids).encode()) + _BYTES_BESIDE_AN_ID * len(unit.ids)


def _fitting(resource: str, units: list[Unit], roster: Roster, notices: set[Notice]) -> list[Unit]:
    """The units that fit in one message to the kubelet, those already listed first."""
    sizes = {name: _list_bytes(entry.unit) for name, entry in roster.entries.items()}
    room = MAX_LIST_BYTES - sum(sizes.values())
    fitting = []
    for unit in sorted(units, key=lambda unit: (unit.name not in sizes, unit.name)):
        growth = _list_bytes(unit) - sizes.get(unit.name, 0)
        if growth <= room:
            fitting.append(unit)
            room -= max(growth, 0)
    if left_out := len(units) - len(fitting):
        detail = f"{left_out} left out, as the kubelet takes 4 MiB of IDs at most; lower the shares"
        notices.add(Notice("too many devices", detail, resource))
    return fitting


def _drop_reused_ids(roster: Roster) -> None:
    """An ID that is listed both Healthy and Unhealthy counts twice at the kubelet."""
    departed = [entry for entry in roster.entries.values() if entry.gone_since is not None]
    if not departed:
        return
    in_use = {i for e in roster.entries.values() if e.gone_since is None for i in e.unit.ids}
    for entry in departed:
        ids = tuple(device_id for device_id in entry.unit.ids if device_id not in in_use)
        in_use.update(ids)
        entry.unit = replace(entry.unit, ids=ids)
        if not ids:
            del roster.entries[entry.unit.name]
