"""Which Events the holders' conditions call for."""

import time
from collections.abc import Iterable

from chassis.process.backoff import Allowance
from plugins.cluster.actions import Actions
from plugins.cluster.events import Events
from plugins.cluster.pods import Pod, Subject, VolumeClaim
from plugins.cluster.watches import Watches
from protos.bus_pb2 import Holder

_REASONS = {
    Holder.FINE: "DeviceBack",
    Holder.FAILED: "DeviceFailed",
    Holder.UNLISTED: "DeviceUnlisted",
    Holder.GONE: "DeviceGone",
    Holder.MOVED: "DeviceRenumbered",
}
_BURST = 8
_REFILL_EVERY = 60.0


def sentence(holder: Holder, pod: Subject | None) -> str:
    name = pod.title if pod else holder.pod or f"pod {holder.pod_uid}"
    name = f"the claim {name}" if holder.claim else name
    return f"{holder.device}, held by {name}, {holder.what}"


class News:
    """Of a device that flaps, what happens between two Events is left out, but never the last."""

    def __init__(self, watches: Watches, events: Events, actions: Actions) -> None:
        self._watches, self._events, self._actions = watches, events, actions
        self._told: dict[tuple[str, ...], object] = {}
        self._allowances: dict[tuple[str, ...], Allowance] = {}

    def tell(self, holders: Iterable[Holder]) -> None:
        now, before, self._told = time.monotonic(), self._told, {}
        self._allowances = {
            k: each for k, each in self._allowances.items() if not each.is_full(now)
        }
        for holder in holders:
            key = holder.resource, holder.pod_uid, holder.pod, holder.container, holder.volume
            state = holder.condition, holder.since, holder.what, holder.refusal, holder.refused_at
            self._told[key] = before.get(key)
            pod = self._watches.pod_of(holder)
            is_due = pod.is_live if pod else holder.claim or "pods" in self._watches.refused
            if not is_due or state == before.get(key):
                continue
            allowance = self._allowances.setdefault(key, Allowance(_BURST, _REFILL_EVERY))
            if self._actions.has_come(now + allowance.delay(now)):
                allowance.spend(now)
                self._told[key] = state
                self._add(holder, pod or _as_discovery_knows_it(holder))

    def _add(self, holder: Holder, pod: Subject | None) -> None:
        if holder.since:
            reason, is_good = _REASONS[holder.condition], holder.condition == Holder.FINE
            self._events.add(pod, reason, sentence(holder, pod), at=holder.since, is_good=is_good)
        if holder.refusal:
            message = f"{pod.title if pod else 'a pod'} may not start: {holder.refusal}"
            self._events.add(pod, "DeviceStartRefused", message, at=holder.refused_at)


def _as_discovery_knows_it(holder: Holder) -> Subject | None:
    namespace, _, name = (holder.claim or holder.pod).partition("/")
    if holder.claim:
        return VolumeClaim(namespace, name, holder.claim_uid)
    return Pod(namespace, name, holder.pod_uid) if name else None
