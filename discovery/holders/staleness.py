"""Following each container's device numbers, from its start until it restarts or goes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from loguru import logger

from chassis.settings import Settings
from discovery.catalog.deciding import Decision
from discovery.hardware.scanner import Scanner
from discovery.holders.conditions import Condition, Finding
from discovery.holders.containers import Holding
from discovery.holders.evidence import Evidence
from discovery.holders.kubelet import KubeletView
from discovery.holders.looking import Look, note_of
from discovery.holders.records import Record, RecordFile

# Neither a restart nor a stranger at an old number changes any listing.
_LOOK_AT_TROUBLED_EVERY = 1.0
_GOOD_NEWS_LASTS = 60.0


class Affected(NamedTuple):
    """A holder that is in trouble, or was a moment ago."""

    record: Record
    finding: Finding

    @property
    def message(self) -> str:
        return f"{self.finding.device}, held by {self.record.holding.holder}, {self.finding.what}"


class Staleness:
    def __init__(self, settings: Settings, scanner: Scanner) -> None:
        self.file = RecordFile(settings.state_dir)
        self.affected: list[Affected] = []
        self._settings, self._scanner = settings, scanner
        self._records = {each.holding.key: each for each in self.file.found}
        self._logged: dict[tuple[str, ...], str] = {}
        self._decision: Decision | None = None
        self._look_again_at = 0.0
        self._looked_at = 0.0  # Unix time

    def look(self, decision: Decision, kubelet: KubeletView, now: float) -> None:
        """Call it at every turn."""
        if decision is self._decision and not (self.affected and now >= self._look_again_at):
            return
        self._decision, self._look_again_at = decision, now + _LOOK_AT_TROUBLED_EVERY
        evidence = Evidence(self._settings, self._scanner)
        look, looked_before, self._looked_at = (
            Look(decision, evidence, now),
            self._looked_at,
            time.time(),
        )
        # A kubelet that cannot reach the API server lists no pod, though they all run.
        records = {k: r for k, r in self._records.items() if r.holding.owner in kubelet.stored_pods}
        self.affected = []
        for record in self._carried_over(kubelet.holdings):
            key, resource = record.holding.key, record.holding.resource
            if resource in decision.undecided:
                records[key] = record
            elif resource in decision.listings:
                found, finding = look.at(record, looked_before if key in self._records else 0.0)
                records[key] = found
                is_news = found.since and now < found.since + _GOOD_NEWS_LASTS
                if found.condition is not Condition.FINE or found.refusal or is_news:
                    self.affected.append(Affected(found, finding))
        if kubelet.holdings is not None:
            evidence.remove_notes_but({note_of(each.holding) for each in records.values()})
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
