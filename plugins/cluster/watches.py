"""This node's pods and its Node, from two watches. Those are our only requests at rest."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from http import HTTPStatus

from chassis.kubelet.runtime import note_node
from chassis.process.backoff import Backoff
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.cluster.client import ApiFailure, Client, Object
from plugins.cluster.pods import Pod
from plugins.cluster.troubles import Troubles
from protos.bus_pb2 import Holder

# A watch can go deaf behind a proxy, with its connection open.
_REOPEN_AFTER = (1200.0, 2400.0)
_STABLE_AFTER = 5.0
_FORBIDDEN_PAUSE = 30.0


class Watches:
    def __init__(
        self, settings: Settings, client: Client, troubles: Troubles, wakeup: Wakeup
    ) -> None:
        self.pods: dict[str, Pod] = {}  # by UID. Empty while the watch is down.
        self.cannot_see_pods = False
        self.node_status: Object = {}  # its capacity and allocatable
        self._settings, self._client = settings, client
        self._troubles, self._wakeup = troubles, wakeup

    def pod_of(self, holder: Holder) -> Pod | None:
        if found := self.pods.get(holder.pod_uid):
            return found
        for pod in (each for each in self.pods.values() if each.title == holder.pod):
            # A StatefulSet's next pod has the same name.
            is_its_successor = 0 < holder.changed_at < pod.created_at
            if pod.is_static or not (holder.pod_uid or is_its_successor):
                return pod
        return None

    async def follow(self) -> None:
        node = self._settings.node_name
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep("pods", f"spec.nodeName={node}", self._see_pod))
            tasks.create_task(self._keep("nodes", f"metadata.name={node}", self._see_node))

    def _see_pod(self, change: str, found: Object) -> None:
        if not found:
            self.pods, self.cannot_see_pods = {}, change == "FORBIDDEN"
        elif change == "DELETED":
            self.pods.pop(found["metadata"]["uid"], None)
        else:
            self.pods[found["metadata"]["uid"]] = Pod.of(found)

    def _see_node(self, change: str, found: Object) -> None:
        status = found.get("status") or {}
        self.node_status = {key: status.get(key) or {} for key in ("capacity", "allocatable")}
        if found:
            note_node(self._settings.runtime_dir, found)

    async def _keep(self, kind: str, fields: str, see: Callable[[str, Object], None]) -> None:
        """`see` gets an empty object when all that it was told before is void."""
        retries, right = Backoff(first=0.2, cap=10.0, free=1), f"watch {kind}"
        # From version 0, a watch begins with all that there is, out of the API server's cache.
        query = {"fieldSelector": fields, "resourceVersion": "0"}
        while True:
            started = time.monotonic()
            try:
                async with (
                    asyncio.timeout(random.uniform(*_REOPEN_AFTER)),
                    contextlib.aclosing(self._client.watch(f"/api/v1/{kind}", query)) as changes,
                ):
                    async for change, found in changes:
                        self._troubles.note_success(right)
                        see(change, found)
                        self._wakeup.notify()
            except TimeoutError:
                continue
            except ApiFailure as failure:
                if time.monotonic() - started > _STABLE_AFTER:
                    retries.reset()
                is_forbidden = failure.code == HTTPStatus.FORBIDDEN
                see("FORBIDDEN" if is_forbidden else "CLOSED", {})
                delay = max(retries.next_delay(), failure.retry_after)
                if delay or is_forbidden:
                    self._troubles.note_failure(right, failure)
                self._wakeup.notify()
                await asyncio.sleep(_FORBIDDEN_PAUSE if is_forbidden else delay)
