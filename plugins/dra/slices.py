"""Keeping the node's ResourceSlices equal to its healthy devices: list, watch, and write."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from http import HTTPStatus

from loguru import logger

from chassis.kubelet.runtime import CdiSupport, NodeInfo, cdi_support, note_node
from chassis.process.backoff import Allowance, Backoff
from plugins.cluster.client import ApiFailure, Object
from plugins.dra.devices import slice_entry
from plugins.dra.pool import Plan, generation_of, plan
from plugins.dra.shared import Shared
from plugins.leader_lock import LeaderLock

# A watch can go deaf behind a proxy, with its connection open.
_LIST_AGAIN_AFTER = (600.0, 1200.0)
_STABLE_AFTER = 5.0
_TRY_TO_LEAD_EVERY = 0.25
# These say only that our copy was out of date.
_OUTDATED = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE)


class Slices:
    """Of overlapping instances, only the leader writes. The other proves that it could."""

    def __init__(self, driver: str, shared: Shared, on_node: Callable[[NodeInfo], None]) -> None:
        self.leader_lock = LeaderLock(shared.settings.state_dir / f"slices-{driver}.lock")
        self._driver, self._node_name = driver, shared.settings.node_name
        self._api, self._feed, self._wakeup = shared.api, shared.feed, shared.wakeup
        self._on_node, self._runtime = on_node, shared.settings.runtime_dir
        self._node_info = NodeInfo()
        self._cdi_support: CdiSupport | None = None
        self._failure = "connecting to the API server"
        self._present: dict[str, Object] = {}
        self._versions: dict[str, str] = {}  # the latest seen, also of deleted slices
        self._highest_generation = 0
        self._changes_seen = 0
        self._true_at: tuple[int, int] | None = None
        # For when something else keeps changing or deleting what we write.
        self._allowance = Allowance(burst=10, refill_every=0.5)

    @property
    def out_of_sync(self) -> str:
        if self._failure or self.leader_lock.trouble:
            return self._failure or self.leader_lock.trouble
        return "" if self._true_at == self._position() else "the ResourceSlices are being written"

    def _position(self) -> tuple[int, int]:
        return self._feed.version, self._changes_seen

    async def keep_published(self) -> None:
        retries = Backoff(first=0.2, cap=10.0, free=2)
        with contextlib.closing(self.leader_lock):
            while True:
                started = time.monotonic()
                if (failure := await self._until_failure()) is None:
                    continue
                if time.monotonic() - started > _STABLE_AFTER and not self._failure:
                    retries.reset()
                delay = max(retries.next_delay(), failure.retry_after)
                self._true_at = None
                if delay or failure.code not in _OUTDATED:
                    self.leader_lock.close()  # An overlapping instance may fare better.
                    if str(failure) != self._failure:
                        logger.warning("cannot publish slices; will keep trying", reason=failure)
                    self._failure = str(failure)
                self._wakeup.notify()
                await asyncio.sleep(delay)

    async def _until_failure(self) -> ApiFailure | None:
        failure = None
        try:
            found, version = await self._api.list_slices(self._driver)
            self._node_info = note_node(self._runtime, await self._api.node())
            self._cdi_support = None
            self._on_node(self._node_info)
            self._present, self._versions = {}, {}
            self._changes_seen += 1
            for each in found:
                self._see("ADDED", each)
            async with asyncio.TaskGroup() as tasks:
                writer = tasks.create_task(self._write_changes(), name="slice writer")
                await self._watch(version)
                writer.cancel()
        except* ApiFailure as failures:
            failure = next(each for each in failures.exceptions if isinstance(each, ApiFailure))
        return failure

    async def _watch(self, version: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with (
                asyncio.timeout(random.uniform(*_LIST_AGAIN_AFTER)),
                contextlib.aclosing(self._api.watch_slices(self._driver, version)) as events,
            ):
                async for change, found in events:
                    self._see(change, found)

    def _see(self, change: str, found: Object) -> None:
        name = found["metadata"]["name"]
        version = found["metadata"]["resourceVersion"]
        # The answer to a write of ours can overtake earlier events, or trail a deletion.
        if _is_older(version, self._versions.get(name, "")):
            return
        self._versions[name] = version
        if change != "DELETED":
            self._present[name] = found
        elif self._present.pop(name, None) and self.leader_lock.is_ours:
            logger.info("a slice was deleted", slice=name)
        self._highest_generation = max(self._highest_generation, generation_of(found))
        self._changes_seen += 1
        self._wakeup.notify()

    async def _write_changes(self) -> None:
        while True:
            await asyncio.sleep(self._allowance.delay(time.monotonic()))
            position, leads = self._position(), self.leader_lock.take()
            if leads and (todo := self._plan()):
                self._allowance.spend(time.monotonic())
                await self._carry_out(todo)
                continue
            self._failure, self._true_at = "", position
            self._wakeup.notify()
            await self._wait_for_change(position, leads=leads)

    async def _wait_for_change(self, position: tuple[int, int], *, leads: bool) -> None:
        while self._position() == position and self.leader_lock.take() == leads:
            quiet_at = min(self._feed.damper.held_until.values(), default=float("inf"))
            if (left := quiet_at - time.monotonic()) <= 0:
                self._feed.review_flapping()
            else:
                await self._wakeup.wait(min(left, _STABLE_AFTER if leads else _TRY_TO_LEAD_EVERY))

    def _plan(self) -> Plan:
        """An unhealthy device is left out: with its gate off, a taint would be dropped unsaid."""
        feed = self._feed
        # Discovery withholds these too, but hears of the runtime a moment after us.
        if self._cdi_support is None or self._cdi_support.why_off:
            self._cdi_support = cdi_support(self._node_info)
        devices = [
            slice_entry(device, self._api.version)
            for device in feed.offered(self._driver).values()
            if not device.unit.problem
            and not self._cdi_support.trouble(is_vouched_for=device.resource.uses_cdi)
            and (device.resource.name, device.unit.name) not in feed.damper.held_until
        ]
        wanted = devices if feed.catalog.dra_driver == self._driver else None
        return plan(self._driver, self._node_name, wanted, self._present, self._highest_generation)

    async def _carry_out(self, todo: Plan) -> None:
        if new := [body for body in todo.writes if "resourceVersion" not in body["metadata"]]:
            # Asked each time: a Node that was made anew has another UID.
            uid = (await self._api.node())["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "Node", "name": self._node_name, "uid": uid}
            for body in new:
                body["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
        for body in todo.writes:
            self._see("MODIFIED", await self._api.write_slice(body))
        for name in todo.deletions:
            self._present.pop(name, None)
            await self._api.delete_slice(name)
        logger.info(
            "slices published",
            api_version=self._api.version,
            generation=self._highest_generation,
            slices=len(self._present),
            devices=sum(len(each["spec"].get("devices") or ()) for each in self._present.values()),
        )


def _is_older(one: str, other: str) -> bool:
    return one.isdecimal() and other.isdecimal() and int(one) < int(other)
