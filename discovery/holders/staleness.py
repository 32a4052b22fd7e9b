"""Following each container's device numbers, from its start until it restarts or goes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from loguru import logger

from chassis.settings import Settings
from chassis.state.starts import GivenNode, given_nodes, note_name
from chassis.text import some_of
from discovery.catalog.deciding import Decision
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity
from discovery.holders.conditions import Condition, Finding, HeldUnits, compare
from discovery.holders.containers import Holding, starts_of
from discovery.holders.evidence import Evidence, made_at
from discovery.holders.records import Record, RecordFile
from discovery.rules.unit import Unit

# Neither a restart nor a stranger at an old number changes any listing.
_LOOK_AT_TROUBLED_EVERY = 1.0
_GOOD_NEWS_LASTS = 60.0


class Affected(NamedTuple):
    """A holder that is in trouble, or was a moment ago."""

    record: Record
    finding: Finding
    changed_at: float  # Unix time. A container that started later has the right numbers.

    @property
    def message(self) -> str:
        return f"{self.finding.device}, held by {self.record.holding.holder}, {self.finding.what}"


class Staleness:
    def __init__(
        self, settings: Settings, device_numbered: Callable[[bool, int], Device | None]
    ) -> None:
        self.file = RecordFile(settings.state_dir)
        self.affected: list[Affected] = []
        self._settings, self._device_numbered = settings, device_numbered
        self._records = {each.holding.key: each for each in self.file.found}
        self._logged: dict[tuple[str, ...], str] = {}
        self._decision: Decision | None = None
        self._look_again_at = 0.0

    def look(self, decision: Decision, holdings: Sequence[Holding] | None, now: float) -> None:
        """Call it at every turn. `holdings` is None while they are unknown."""
        if decision is self._decision and not (self.affected and now >= self._look_again_at):
            return
        self._decision, self._look_again_at = decision, now + _LOOK_AT_TROUBLED_EVERY
        look = _Look(decision, Evidence(self._settings, self._device_numbered), now)
        records, self.affected = {}, []
        for record in self._carried_over(holdings):
            if record.holding.resource in decision.undecided:
                records[record.holding.key] = record
            elif record.holding.resource in decision.listings:
                latest = look.at(record)
                records[record.holding.key] = found = latest.record
                is_news = found.since and now < found.since + _GOOD_NEWS_LASTS
                if found.condition is not Condition.FINE or found.refusal or is_news:
                    self.affected.append(latest)
        if holdings is not None:
            look.evidence.remove_notes_but({_note_of(each.holding) for each in records.values()})
        if records != self._records:
            self.file.save_soon(records.values())
        self._records = records
        self._log_changes()

    def _carried_over(self, holdings: Sequence[Holding] | None) -> Iterator[Record]:
        if holdings is None:
            yield from self._records.values()
            return
        of_owner: dict[tuple[str, str], list[Record]] = {}
        for key, each in self._records.items():
            of_owner.setdefault(key[:2], []).append(each)
        for holding in holdings:
            related = of_owner.get(holding.key[:2], [])
            if not holding.container and related:  # A restarted kubelet lists no pod at first.
                yield from related
            elif known := self._records.get(holding.key):
                pod, uid = (
                    holding.pod or known.holding.pod,
                    holding.pod_uid or known.holding.pod_uid,
                )
                yield replace(known, holding=replace(holding, pod=pod, pod_uid=uid))
            elif related and not related[0].holding.container:
                yield replace(related[0], holding=holding)
            else:
                # A claim's note is from when its first pod started.
                yield Record(holding, note=related[0].note if related and holding.claim else 0)

    def _log_changes(self) -> None:
        before, self._logged = self._logged, {}
        for each in self.affected:
            holding, condition = each.record.holding, each.finding.condition
            if condition is not Condition.FINE:
                self._logged[holding.key] = each.message
            if before.get(holding.key) == self._logged.get(holding.key):
                continue
            log = logger.bind(resource=holding.resource, pod=holding.holder, reason=each.message)
            log = log.bind(container=holding.container, device=each.finding.device)
            if condition.is_stale:
                log.warning("a holder is stale", number_taken_by=each.finding.taken_by or None)
            elif condition is Condition.FAILED:
                log.warning("a held device has failed")
            else:
                log.info("a holder has its device again")


class _Look:
    """At all holders, at one moment."""

    def __init__(self, decision: Decision, evidence: Evidence, now: float) -> None:
        self.evidence = evidence
        self._decision, self._now = decision, now
        self._by_id: dict[str, dict[str, Unit]] = {}
        self._units: dict[tuple[str, ...], HeldUnits] = {}
        self._alike: dict[tuple[GivenNode, ...], tuple[GivenNode, ...]] = {}

    def at(self, record: Record) -> Affected:
        units = self._units_of(record.holding)
        record = self._with_name(self._with_note(record))
        record = replace(record, given=record.given or units.nodes)
        finding = self._compare(record, units)
        changed_at = self._changed_at(record, finding)
        if changed_at and not units.why_unlisted and not record.refusal:
            starts = starts_of(record.holding, self.evidence.container_starts)
            if any(each.at >= changed_at for each in starts):
                record = replace(record, given=units.nodes)
                finding, changed_at = self._compare(record, units), 0.0
        if finding.condition is not record.condition:
            record = replace(record, condition=finding.condition, since=self._now)
        since = (record.replaceable_since or self._now) if finding.calls_for_new_pod else 0.0
        return Affected(replace(record, replaceable_since=since), finding, changed_at)

    def _compare(self, record: Record, units: HeldUnits) -> Finding:
        finding = compare(record.given, units, self.evidence.occupant_of)
        if record.needs_new_pod and finding.condition is Condition.FINE:
            what = "is at another path now, so only a new pod can get it"
            return Finding(Condition.MOVED, finding.device, what)
        return finding

    def _changed_at(self, record: Record, finding: Finding) -> float:
        lost_at = 0.0
        if finding.has_lost_nodes:
            since = record.since if record.condition is finding.condition else self._now
            lost_at = round(time.time() - (time.monotonic() - since), 1)
        return max(lost_at, made_at(finding.successors))

    def _with_note(self, record: Record) -> Record:
        name = _note_of(record.holding)
        written = self.evidence.note_times.get(name, record.note)
        if written == record.note or (note := self.evidence.note(name)) is None:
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
        start = next(starts_of(record.holding, self.evidence.container_starts), None)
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
            of_lost = given_nodes(unit.footprint.nodes for unit in lost)
            by_path = (each for each in of_lost if not Identity(each.identity).is_lasting)
            self._units[key] = HeldUnits(
                title=f"device {some_of([each.name for each in lost or units.values()])}",
                nodes=(*given_nodes(unit.footprint.nodes for unit in kept), *by_path),
                why_unlisted=next((each.problem or "it is not offered" for each in lost), ""),
                has_departed=any(each.refusal or not each.ids for each in lost),
                failure=next(filter(None, (*own, *(each.refusal for each in kept))), ""),
            )
        return self._units[key]


def _note_of(holding: Holding) -> str:
    return note_name(holding.owner, holding.resource, holding.ids)
