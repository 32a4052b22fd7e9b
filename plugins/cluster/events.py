"""Sending Events. Each goes to a pod or a claim, and to the Node, where it outlasts them."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from chassis.process.backoff import Allowance, Backoff
from chassis.process.wakeup import Wakeup
from chassis.text import printable
from plugins.cluster.client import ApiFailure, Client, Object
from plugins.cluster.pods import Subject
from plugins.cluster.troubles import Troubles

COMPONENT = "devherd"
_RIGHT = "create events"
_MOST_WAITING = 512  # Beyond it the oldest are dropped.
_MOST_REMEMBERED = 512
_LONGEST_MESSAGE = 1000
_LONGEST_STEM = 200


class Events:
    def __init__(
        self, node: str, client: Client, troubles: Troubles, on_sent: Callable[[], None]
    ) -> None:
        self.sent = 0
        self._node, self._client, self._troubles, self._on_sent = node, client, troubles, on_sent
        self._waiting: deque[Object] = deque(maxlen=_MOST_WAITING)
        self._recent: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._wakeup = Wakeup()

    def add(
        self,
        about: Subject | None,
        reason: str,
        message: str,
        *,
        at: object = "",
        is_good: bool = False,
    ) -> None:
        """Adding the same again does nothing, even after a restart. `at` tells repeats apart."""
        # `kubectl describe node` finds those that have the name for a UID, as the kubelet's do.
        subjects = [{"kind": "Node", "name": self._node, "uid": self._node}]
        if about:
            own = {key: getattr(about, key) for key in ("kind", "namespace", "name", "uid")}
            subjects.insert(0, own)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        for subject in subjects:
            what = repr((subject, about and about.uid, reason, message, at)).encode()
            stem = subject["name"][:_LONGEST_STEM].rstrip("-.")
            if (name := f"{stem}.{hashlib.sha256(what).hexdigest()[:16]}") in self._recent:
                continue
            self._recent.append(name)
            self._waiting.append(
                {
                    "apiVersion": "v1",
                    "kind": "Event",
                    "metadata": {"name": name, "namespace": subject.get("namespace", "default")},
                    "involvedObject": {"apiVersion": "v1", **subject},
                    "type": "Normal" if is_good else "Warning",
                    "reason": reason,
                    "message": printable(message)[:_LONGEST_MESSAGE],
                    "source": {"component": COMPONENT, "host": self._node},
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "count": 1,
                }
            )
        self._wakeup.notify()

    async def send(self) -> None:
        pace, retries = Allowance(burst=25, refill_every=0.1), Backoff(first=0.5, cap=30.0)
        while True:
            await self._wakeup.wait_for(lambda: self._waiting)
            await asyncio.sleep(pace.delay(time.monotonic()))
            pace.spend(time.monotonic())
            event = self._waiting.popleft()
            path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
            try:
                await self._client.request("create", path, event)
            except ApiFailure as failure:
                # A namespace that is being deleted refuses everybody.
                if "being terminated" not in str(failure):
                    self._troubles.note_failure(_RIGHT, failure)
                if _may_pass(failure):
                    if len(self._waiting) < _MOST_WAITING:
                        self._waiting.appendleft(event)
                    await asyncio.sleep(max(retries.next_delay(), failure.retry_after))
            else:
                retries.reset()
                self._troubles.note_success(_RIGHT)
                self.sent += 1
                self._on_sent()


def _may_pass(failure: ApiFailure) -> bool:
    passing = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return failure.code in passing or failure.code >= HTTPStatus.INTERNAL_SERVER_ERROR
