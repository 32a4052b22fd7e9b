"""Holders whose devices have changed, as the bus and the commands have them."""

import asyncio
import time
from collections.abc import Iterable

from chassis.bus import HOLDERS_TOPIC
from chassis.bus.publisher import Publisher
from chassis.names import CLUSTER
from chassis.process.reports import StaleHolderReport, read_report
from chassis.settings import Settings
from discovery.catalog.memory import Listings
from discovery.holders.staleness import Affected
from protos.bus_pb2 import Holder, Holders

_CLUSTER_PATIENCE = 2.0
_LOOK_EVERY = 0.02


class HolderNews:
    """For the cluster process."""

    def __init__(self, settings: Settings, publisher: Publisher) -> None:
        self._settings, self._publisher = settings, publisher
        self._message = Holders()

    def publish(
        self, affected: Iterable[Affected], listings: Listings, of_volumes: Iterable[Holder]
    ) -> None:
        # A message that is edited never gives its memory back.
        asked, self._message = self._message, _holders_message(affected, listings)
        self._message.holders.extend(of_volumes)
        self._message.explained, self._message.explanations = asked.explained, asked.explanations
        self._send()

    async def notes_on_class(self, resource: str) -> list[str]:
        """What the API server has made of a resource's DeviceClass."""
        if not self._settings.uses_cluster:
            return []
        self._message.explained, self._message.explanations = resource, time.monotonic_ns()
        asked, deadline = self._message.explanations, time.monotonic() + _CLUSTER_PATIENCE
        self._send()
        while time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY)
            report = read_report(self._settings.runtime_dir, CLUSTER).get("content", {})
            if report.get("explanations") == asked:
                return list(report["notes"])
        return []

    def _send(self) -> None:
        if self._settings.uses_cluster:
            self._publisher.publish(HOLDERS_TOPIC, self._message.SerializeToString())


def _holders_message(affected: Iterable[Affected], listings: Listings) -> Holders:
    message = Holders()
    for each in affected:
        record, holding = each.record, each.record.holding
        policy = listings[holding.resource].rule.policy
        message.holders.add(
            resource=holding.resource,
            pod=holding.pod,
            pod_uid=holding.pod_uid,
            container=holding.container,
            device=each.finding.device,
            condition=Holder.Condition.Value(record.condition.name),
            what=each.finding.what,
            since=record.since,
            replaceable_since=0 if policy.ignores_replug else record.replaceable_since,
            changed_at=record.changed_at,
            evict_after=policy.evict_after,
            refusal=record.refusal,
            refused_at=record.refused_at,
        )
    return message


def stale_holders(affected: Iterable[Affected], resource: str) -> list[StaleHolderReport]:
    return [
        StaleHolderReport(
            pod=each.record.holding.holder,
            container=each.record.holding.container or None,
            ids=list(each.record.holding.ids),
            device=each.finding.device,
            condition=each.finding.condition.value,
            number_taken_by=each.finding.taken_by or None,
            message=each.message,
        )
        for each in affected
        if each.record.holding.resource == resource and each.finding.condition.is_stale
    ]
