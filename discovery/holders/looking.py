"""One look at a holder: from its record and the evidence to its condition."""

import os
import time
from dataclasses import replace

from chassis.state.starts import GivenNode, nameable_nodes, note_name
from chassis.text import some_of
from discovery.catalog.deciding import Decision
from discovery.hardware.identity import Identity
from discovery.holders.conditions import Condition, Finding, HeldUnits, compare
from discovery.holders.containers import Holding, starts_of
from discovery.holders.evidence import Evidence, made_at
from discovery.holders.records import Record
from discovery.rules.unit import Unit

# sysfs shows a device before its event comes, and then it may wait for a busy udevd.
_LISTED_AGAIN_WITHIN = 6.0


class Look:
    """At any number of holders, at one moment."""

    def __init__(self, decision: Decision, evidence: Evidence, now: float) -> None:
        self._decision, self._evidence, self._now = decision, evidence, now
        self._by_id: dict[str, dict[str, Unit]] = {}
        self._units: dict[tuple[str, ...], HeldUnits] = {}
        self._alike: dict[tuple[GivenNode, ...], tuple[GivenNode, ...]] = {}

    def at(self, record: Record, looked_before: float) -> tuple[Record, Finding]:
        """`looked_before` is the Unix time of the last look at it, or 0."""
        units = self._units_of(record.holding)
        self._alike.setdefault(record.given, record.given)
        record = self._with_name(self._with_note(record))
        if not record.given and units.nodes:
            record = replace(record, given=self._given_now(record.holding, units))
        finding = self._compare(record, units)
        record = _with_change(record, finding, max(looked_before, record.note / 1e9))
        if record.changed_at and not units.why_unlisted and not record.refusal:
            starts = starts_of(record.holding, self._evidence.container_starts)
            if any(each.at >= record.changed_at for each in starts):
                record = replace(record, given=self._given_now(record.holding, units))
                finding = self._compare(record, units)
                record = _with_change(record, finding, looked_before)
        is_back = (record.condition, finding.condition) == (Condition.GONE, Condition.UNLISTED)
        record = replace(record, returned_at=(record.returned_at or self._now) if is_back else 0.0)
        if is_back and self._now < record.returned_at + _LISTED_AGAIN_WITHIN:
            finding = Finding(Condition.GONE, finding.device, "is gone")
        if finding.condition is not record.condition:
            record = replace(record, condition=finding.condition, since=self._now)
        since = (record.replaceable_since or self._now) if finding.calls_for_new_pod else 0.0
        return replace(record, replaceable_since=since), finding

    def _given_now(self, holding: Holding, units: HeldUnits) -> tuple[GivenNode, ...]:
        """For a start that no plugin has told of."""
        targets = set(map(os.path.realpath, units.host_paths))
        given = tuple(node for node in units.nodes if node.path in targets)
        holders = self._decision.memory.last.holders
        stored = holders.reached.get(holding.resource, {}) if holders else {}
        # A stored answer does not gain what its unit has gained since.
        if (reached := stored.get(frozenset(holding.ids))) and reached.nodes:
            had = {node.identity for node in reached.nodes.values()}
            given = tuple(node for node in given if node.identity in had)
        return self._alike.setdefault(given, given)

    def _compare(self, record: Record, units: HeldUnits) -> Finding:
        finding = compare(record.given, units, self._evidence.occupant_of)
        if record.needs_new_pod and finding.condition is Condition.FINE:
            what = "is at another path now, so only a new pod can get it"
            return Finding(Condition.MOVED, finding.device, what)
        return finding

    def _with_note(self, record: Record) -> Record:
        name = note_of(record.holding)
        written = self._evidence.note_times.get(name, record.note)
        if written == record.note or (note := self._evidence.note(name)) is None:
            return record
        return replace(
            record,
            note=written,
            given=record.given if note.refusal else self._alike.setdefault(note.nodes, note.nodes),
            refusal=note.refusal,
            refused_at=record.refused_at if note.refusal == record.refusal else self._now,
            needs_new_pod=note.needs_new_pod,
        )

    def _with_name(self, record: Record) -> Record:
        """Only the pod-resources API and the log links name a pod."""
        if record.holding.pod:
            return record
        start = next(starts_of(record.holding, self._evidence.container_starts), None)
        return replace(record, holding=replace(record.holding, pod=start.pod)) if start else record

    def _units_of(self, holding: Holding) -> HeldUnits:
        resource, listing = holding.resource, self._decision.listings[holding.resource]
        if resource not in self._by_id:
            self._by_id[resource] = {each: unit for unit in listing.units for each in unit.ids}
        found = [self._by_id[resource].get(each) or Unit(each, ()) for each in holding.ids]
        units = {unit.name: unit for unit in found}
        if (key := (resource, *units)) not in self._units:
            known = self._decision.memory.resources[resource].units
            lost = [u for u in units.values() if u.name in listing.stale or not u.ids]
            kept = [u for u in units.values() if u not in lost and u.name in known]
            own = (known[u.name].unit.problem for u in kept if known[u.name].gone_since is None)
            # Where a link is all that a device is known by, whatever it now leads to is its return.
            of_lost = nameable_nodes(unit.footprint.nodes for unit in lost)
            by_path = (each for each in of_lost if not Identity(each.identity).is_lasting)
            self._units[key] = HeldUnits(
                title=f"device {some_of([each.name for each in lost or units.values()])}",
                nodes=(*nameable_nodes(unit.footprint.nodes for unit in kept), *by_path),
                why_unlisted=next((each.problem or "it is not offered" for each in lost), ""),
                have_left_the_node=not all(
                    self._evidence.is_on_the_node(u.footprint) for u in lost
                ),
                host_paths=tuple(node.host_path for unit in kept for node in unit.nodes),
                failure=next(filter(None, (*own, *(each.refusal for each in kept))), ""),
            )
        return self._units[key]


def note_of(holding: Holding) -> str:
    return note_name(holding.owner, holding.resource, holding.ids)


def _with_change(record: Record, finding: Finding, not_before: float) -> Record:
    """Once for each change, as a later chmod or udev event touches the node too."""
    if not (finding.successors or finding.has_lost_nodes):
        return replace(record, changed_at=0.0, numbers=())
    if record.changed_at and finding.numbers == record.numbers:
        return record
    # An older node tells nothing: it may be a disk's other path.
    made = 0.0 if finding.has_lost_nodes else made_at(finding.successors)
    changed_at = made if made > not_before else time.time()
    return replace(record, changed_at=changed_at, numbers=finding.numbers)
