"""Deleting a pod whose device has another number, and evicting one whose device stays gone."""

import time
from collections.abc import Iterable

from loguru import logger

from plugins.cluster.actions import Actions, Outcome
from plugins.cluster.events import Events
from plugins.cluster.news import sentence
from plugins.cluster.pods import Pod
from plugins.cluster.watches import Watches
from protos.bus_pb2 import Holder

# Many programs exit when their device goes, and the restart mends the pod.
GRACE = 10.0
_LONGEST_GRACE = 320.0
_REPLUGS_COUNT_FOR = 1800.0


class Replugs:
    """The back-off for a device that keeps costing pods. No I/O, and times are passed in."""

    def __init__(self) -> None:
        self._times: dict[tuple[str, str], set[float]] = {}  # of replugs that led to a deletion

    def due_at(self, holder: Holder) -> float:
        since = holder.replaceable_since
        times = self._times.get((holder.resource, holder.device), ())
        earlier = sum(since - _REPLUGS_COUNT_FOR < each < since for each in times)
        return since + min(GRACE * (1 << max(earlier - 1, 0)), _LONGEST_GRACE)

    def note_deletion(self, holder: Holder, now: float) -> None:
        self._times.setdefault((holder.resource, holder.device), set()).add(
            holder.replaceable_since
        )
        self._times = {
            device: recent
            for device, times in self._times.items()
            if (recent := {each for each in times if each > now - _REPLUGS_COUNT_FOR})
        }


class Replacing:
    def __init__(self, watches: Watches, events: Events, actions: Actions) -> None:
        self._watches, self._events, self._actions = watches, events, actions
        self._replugs = Replugs()

    async def act(self, holders: Iterable[Holder]) -> None:
        for holder in holders:
            if not (pod := self._watches.pod_of(holder)) or not pod.is_live:
                continue
            if any(each.has_finished for each in pod.containers if each.name == holder.container):
                continue
            if holder.replaceable_since and _has_old_numbers(pod, holder):
                await self._replace(pod, holder)
            if holder.condition == Holder.GONE and holder.evict_after and not pod.is_static:
                await self._evict(pod, holder)

    async def _replace(self, pod: Pod, holder: Holder) -> None:
        if not self._actions.has_come(self._replugs.due_at(holder)):
            return
        why = sentence(holder, pod)
        if not pod.has_controller:
            cure = "recreate" if holder.volume else "restart or recreate"
            message = f"{why}. The pod has no controller to replace it: {cure} it"
            self._events.add(pod, "StalePodKept", message)
        elif await self._actions.delete("replaced", pod) is Outcome.DONE:
            self._replugs.note_deletion(holder, time.monotonic())
            logger.warning("stale pod deleted", resource=holder.resource, pod=pod.title, reason=why)
            self._events.add(pod, "StalePodDeleted", f"{why}. The pod is deleted, to be replaced")

    async def _evict(self, pod: Pod, holder: Holder) -> None:
        if not self._actions.has_come(holder.since + holder.evict_after):
            return
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        outcome = await self._actions.once(
            "evicted",
            pod.uid,
            "create pods/eviction",
            lambda: self._actions.client.request("create", f"{pod.path}/eviction", eviction),
        )
        why = sentence(holder, pod)
        if outcome is Outcome.DONE:
            logger.warning("pod evicted", resource=holder.resource, pod=pod.title, reason=why)
            message = f"{why}. The pod is evicted after {holder.evict_after:g} s"
            self._events.add(pod, "PodEvicted", message)
        elif outcome is Outcome.THROTTLED:
            message = f"{why}. The pod's eviction waits for its disruption budget"
            self._events.add(pod, "EvictionWaiting", message, at=holder.since)


def _has_old_numbers(pod: Pod, holder: Holder) -> bool:
    """The pod's status may tell of a restart that the node's own files did not."""
    if holder.refusal or holder.volume:  # The kubelet maps a volume once for a pod.
        return True
    starts = (each.started_at for each in pod.containers if holder.container in ("", each.name))
    return any(0 < each < holder.changed_at for each in starts)
