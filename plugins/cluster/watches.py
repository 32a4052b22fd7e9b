"""This node's pods, its Node and, if need be, PersistentVolumes. At rest we only watch those."""

import asyncio
import contextlib
import functools
import random
import time
from collections.abc import AsyncGenerator, Callable
from http import HTTPStatus

from chassis.kubelet.labels import note_labels
from chassis.kubelet.runtime import note_node
from chassis.process.backoff import Backoff
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.cluster.client import ApiFailure, Client, Object, checked
from plugins.cluster.pods import Pod
from plugins.cluster.troubles import Troubles
from plugins.cluster.volume_objects import PATH, SeenVolume
from protos.bus_pb2 import Holder

# A watch can go deaf behind a proxy, with its connection open.
_REOPEN_AFTER = (1200.0, 2400.0)
_STABLE_AFTER = 5.0
_FORBIDDEN_PAUSE = 30.0
_PAGE = 100

_Changes = AsyncGenerator[tuple[str, Object]]


class Watches:
    def __init__(
        self, settings: Settings, client: Client, troubles: Troubles, wakeup: Wakeup
    ) -> None:
        self.pods: dict[str, Pod] = {}  # by UID. Empty while the watch is down.
        self.refused: set[str] = set()  # the kinds that we may not watch
        self.node_status: Object = {}  # its capacity and allocatable
        self.node_labels: dict[str, str] | None = None  # as last seen
        self.volumes: dict[str, SeenVolume] | None = None  # by name. None unless it has them all.
        self.volume_losses = 0  # grows whenever one may have gone
        self._listed_volumes: dict[str, SeenVolume] = {}
        self._needs_volumes = asyncio.Event()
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

    def follow_volumes(self) -> None:
        self._needs_volumes.set()

    async def follow(self) -> None:
        node = self._settings.node_name
        pods = functools.partial(self._changes_of, "pods", f"spec.nodeName={node}")
        nodes = functools.partial(self._changes_of, "nodes", f"metadata.name={node}")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep("pods", pods, self._see_pod))
            tasks.create_task(self._keep("nodes", nodes, self._see_node))
            await self._needs_volumes.wait()
            await self._keep("persistentvolumes", self._changes_of_volumes, self._see_volume)

    def _changes_of(self, kind: str, fields: str) -> _Changes:
        """From version 0, a watch begins with all that there is, out of the API server's cache."""
        query = {"fieldSelector": fields, "resourceVersion": "0"}
        return self._client.watch(f"/api/v1/{kind}", query)

    async def _changes_of_volumes(self) -> _Changes:
        """Only a list tells that a volume does not exist. No selector finds those of one node."""
        yield "LISTING", {}
        metadata: Object = {"continue": ""}
        while "continue" in metadata:
            query = {"limit": str(_PAGE), "continue": metadata["continue"]}
            page = await self._client.request("list", PATH, query=query)
            for found in page.get("items") or ():
                yield "ADDED", checked(found, "name")
            metadata = {key: value for key, value in page["metadata"].items() if value}
        query = {"resourceVersion": metadata.get("resourceVersion", "")}
        async with contextlib.aclosing(self._client.watch(PATH, query)) as changes:
            async for change in changes:
                yield change

    def _see_pod(self, change: str, found: Object) -> None:
        if not found:
            self.pods = {}
        elif change == "DELETED":
            self.pods.pop(found["metadata"]["uid"], None)
        else:
            self.pods[found["metadata"]["uid"]] = Pod.of(found)

    def _see_node(self, change: str, found: Object) -> None:
        status = found.get("status") or {}
        self.node_status = {key: status.get(key) or {} for key in ("capacity", "allocatable")}
        if found:
            self.node_labels = found["metadata"].get("labels") or {}
            note_labels(self._settings.runtime_dir, self.node_labels)
            note_node(self._settings.runtime_dir, found)

    def _see_volume(self, change: str, found: Object) -> None:
        if change == "OPENED":
            self.volumes = self._listed_volumes
        elif change == "LISTING":  # The last view stands meanwhile.
            self._listed_volumes = {}
        elif not found:
            self.volumes = None
        elif change == "DELETED":
            self._listed_volumes.pop(found["metadata"]["name"], None)
        elif seen := SeenVolume.of(found):
            self._listed_volumes[seen.volume.name] = seen
        self.volume_losses += change in ("OPENED", "DELETED")

    async def _keep(
        self, kind: str, source: Callable[[], _Changes], see: Callable[[str, Object], None]
    ) -> None:
        """`see` gets an empty object when all that it was told before is void."""
        retries, right = Backoff(first=0.2, cap=10.0, free=1), f"watch {kind}"
        while True:
            started = time.monotonic()
            try:
                async with (
                    asyncio.timeout(random.uniform(*_REOPEN_AFTER)),
                    contextlib.aclosing(source()) as changes,
                ):
                    async for change, found in changes:
                        if change == "OPENED":
                            self._troubles.note_success(right)
                            self.refused.discard(kind)
                        see(change, found)
                        self._wakeup.notify()
            except TimeoutError:
                continue
            except ApiFailure as failure:
                if time.monotonic() - started > _STABLE_AFTER:
                    retries.reset()
                is_forbidden = failure.code == HTTPStatus.FORBIDDEN
                self.refused = self.refused | {kind} if is_forbidden else self.refused - {kind}
                see("CLOSED", {})
                delay = max(retries.next_delay(), failure.retry_after)
                if delay or is_forbidden:
                    self._troubles.note_failure(right, failure)
                self._wakeup.notify()
                await asyncio.sleep(_FORBIDDEN_PAUSE if is_forbidden else delay)
