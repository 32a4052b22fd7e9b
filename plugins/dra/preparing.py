"""Preparing and unpreparing claims. Each step can be repeated, by us or by another instance."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING

from loguru import logger

from chassis.state.claims import ClaimedDevice, PreparedClaim
from chassis.state.starts import StartNote, leave_note, note_name
from plugins.cluster.client import ApiFailure
from plugins.dra.allocation import Allocation, fetch_allocation, request_of
from plugins.dra.cdi_files import CdiFiles
from plugins.dra.claim_store import ClaimStoreFailure
from plugins.dra.edits import cdi_id
from plugins.dra.metadata_files import MetadataFailure
from plugins.dra.old_claims import complete_record
from plugins.dra.read_only_pods import as_its_pods_allow, log_omission
from plugins.dra.shared import Shared
from plugins.hand_over import Refusal, check_count
from plugins.starts import nodes_given_now
from protos import dra_pb2

if TYPE_CHECKING:
    from loguru import Logger

# The kubelet's own retry comes a minute later, so a hiccup is worth sitting out.
_RETRY_DELAYS = (0.2, 1.0)
_LONGEST_RETRY_DELAY = 3.0
_NO_API = "devherd cannot ask the API server; see `devherd status` on the node"
_MOST_REFUSALS = 256
_AUDIT_EVERY = 60.0
# A pod that was deleted by force outlives its claim, but not by minutes.
_AUDITS_UNTIL_ABANDONED = 3


class Preparer:
    def __init__(self, driver: str, shared: Shared, files: CdiFiles) -> None:
        self.calls: Counter[tuple[str, str]] = Counter()  # by verb and result
        self.allocations: Counter[tuple[str, str]] = Counter()  # by resource and result
        self._driver, self._pool = driver, shared.settings.node_name
        self._api, self._feed, self._store = shared.api, shared.feed, shared.store
        self.refusals: dict[str, str] = {}  # why, by claim, until the cluster part takes them
        self._files, self._shared, self._settings = files, shared, shared.settings
        self._asked_at: dict[str, float] = {}  # Unix time, by claim
        self._in_the_way: set[tuple[str, str]] = set()

    async def prepare(self, asked: dra_pb2.Claim) -> dra_pb2.NodePrepareResourceResponse:
        answer = dra_pb2.NodePrepareResourceResponse()
        log, title = _log_of(asked), f"{asked.namespace}/{asked.name}"
        try:
            claim = await self._prepare(asked)
        except (Refusal, ClaimStoreFailure, OSError) as error:
            answer.error = _sentence(error)
            self.calls["prepare", "refused"] += 1
            log.warning("claim refused", reason=answer.error)
            if self._settings.uses_cluster and len(self.refusals) < _MOST_REFUSALS:
                self.refusals[title] = answer.error
            return answer
        self._asked_at[title] = time.time()
        for device in claim.devices:
            found = self._feed.find(device.resource, device.id)
            answer.devices.add(
                request_names=[device.request],
                pool_name=self._pool,
                device_name=device.name,
                cdi_device_ids=[cdi_id(claim, device), *(found.unit.cdi_devices if found else ())],
            )
        self.calls["prepare", "ok"] += 1
        for resource in sorted({device.resource for device in claim.devices}):
            self.allocations[resource, "ok"] += 1
            ids = ",".join(device.id for device in claim.devices if device.resource == resource)
            log.info("claim prepared", resource=resource, ids=ids)
        return answer

    async def unprepare(self, asked: dra_pb2.Claim) -> dra_pb2.NodeUnprepareResourceResponse:
        try:
            async with self._store.locked():
                await self._forget(asked.uid)
        except (ClaimStoreFailure, OSError) as error:
            self.calls["unprepare", "refused"] += 1
            _log_of(asked).warning("cannot unprepare a claim", reason=_sentence(error))
            return dra_pb2.NodeUnprepareResourceResponse(error=_sentence(error))
        self.calls["unprepare", "ok"] += 1
        _log_of(asked).info("claim unprepared")
        return dra_pb2.NodeUnprepareResourceResponse()

    async def is_awaited_for(self, title: str, since: float) -> bool:
        """Whether this claim has devices of ours, and has not been prepared since then."""
        if self._asked_at.get(title, 0.0) >= since:
            return False
        if any(each.title == title for each in self._store.of_driver(self._driver).values()):
            return True
        found = await self._api.claim(self._driver, *title.split("/")) or {}
        devices = ((found.get("status") or {}).get("allocation") or {}).get("devices") or {}
        return any(each["driver"] == self._driver for each in devices.get("results") or ())

    async def _forget(self, uid: str) -> None:
        self._files.remove(uid)
        if (key := (self._driver, uid)) in self._store.claims:
            self._asked_at.pop(self._store.claims[key].title, None)
            await self._store.save({k: c for k, c in self._store.claims.items() if k != key})

    async def _prepare(self, asked: dra_pb2.Claim) -> PreparedClaim:
        key = self._driver, asked.uid
        allocation = await self._allocated(asked)
        async with self._store.locked():
            known = self._store.claims.get(key)
            if known and (allocation is None or allocation.is_that_of(known)):
                if allocation:
                    with contextlib.suppress(ClaimStoreFailure):  # Its pod has done without so far.
                        await complete_record(self._store, key, allocation)
                self._write(known := self._store.claims[key])
                return known
            if allocation is None:  # The other instance has just unprepared it.
                raise Refusal(_NO_API)
            claim = as_its_pods_allow(self._admitted(asked, allocation), self._shared)
            # The record comes first: discovery must know of a holder before anything can run.
            await self._store.save({**self._store.claims, key: claim})
            try:
                self._admitted(asked, allocation)  # It may have been withdrawn meanwhile.
                self._write(claim)
            except (Refusal, OSError):
                await self._forget(asked.uid)
                raise
            self._note_start(claim)
            log_omission(claim)
            return claim

    async def _allocated(self, asked: dra_pb2.Claim) -> Allocation | None:
        """Our part of the claim's allocation. None in an outage, if our record has to do."""
        delays = list(_RETRY_DELAYS)
        while True:
            try:
                return await self._fetch(asked.namespace, asked.name, asked.uid)
            except ApiFailure as failure:
                self._store.read()
                if (self._driver, asked.uid) in self._store.claims:
                    return None
                if failure.code == HTTPStatus.FORBIDDEN:
                    raise Refusal("devherd may not get ResourceClaims; check its RBAC") from failure
                if not delays:
                    _log_of(asked).warning("cannot read a claim", reason=failure)
                    raise Refusal(_NO_API) from failure
                delay = max(delays.pop(0), failure.retry_after)
                await asyncio.sleep(min(delay, _LONGEST_RETRY_DELAY))

    async def _fetch(self, namespace: str, name: str, uid: str) -> Allocation:
        return await fetch_allocation(self._api, self._driver, namespace, name, uid)

    def _admitted(self, asked: dra_pb2.Claim, allocation: Allocation) -> PreparedClaim:
        if allocation.has_parameters:  # Ignored, they would let a pod start without what it asked.
            raise Refusal(
                f"{self._driver} takes no opaque config; remove it from the claim or its class"
            )
        claim = PreparedClaim(
            self._driver, asked.uid, asked.namespace, asked.name, (), allocation.pods
        )
        offered = self._feed.offered(self._driver)
        devices = []
        for result in allocation.results:
            found = offered.get(result["device"]) if result["pool"] == self._pool else None
            if found is None:
                raise Refusal(f"this node does not offer {result['device']}; recreate the claim")
            device = ClaimedDevice(
                request=request_of(result),
                name=found.name,
                resource=found.resource.name,
                id=found.id,
                identities=tuple(found.unit.identities),
                admin=bool(result.get("adminAccess")),
            )
            devices.append(device)
            alike = [
                d for d in devices if (d.request, d.resource) == (device.request, device.resource)
            ]
            try:
                if found.unit.problem:
                    raise Refusal(f"{device.title} is unhealthy: {found.unit.problem}")
                if not device.admin:
                    check_count(found.resource, len(alike))
                self._check_free(device, claim)
            except Refusal:
                self.allocations[device.resource, "refused"] += 1
                raise
        return allocation.completed(replace(claim, devices=tuple(dict.fromkeys(devices))))

    def _check_free(self, device: ClaimedDevice, claim: PreparedClaim) -> None:
        for other in self._store.claims.values():
            has_it = any(each.name == device.name and not each.admin for each in other.devices)
            if has_it and other.key != claim.key and not device.admin:
                self._in_the_way.add(other.key)
                raise Refusal(
                    f"{device.title} is still held by claim {other.title}; "
                    "wait until its pods have gone"
                )

    def _write(self, claim: PreparedClaim) -> None:
        """Every time: a reboot empties the CDI directory, and the kubelet then asks again."""
        for why in self._files.write(claim).lacking.values():
            raise Refusal(why)

    def _note_start(self, claim: PreparedClaim) -> None:
        """Only the first time. The kubelet asks again after its own restart, for running pods."""
        for resource, ids in claim.ids.items():
            found = filter(None, (self._feed.find(resource, each) for each in ids))
            note = StartNote(nodes_given_now([each.unit for each in found], None))
            leave_note(self._settings.runtime_dir, note_name(claim.uid, resource, ids), note)

    async def drop_abandoned(self, kubelet_can_call: Callable[[], bool]) -> None:
        """A kubelet that has lost its checkpoint never unprepares, and the device would be lost.

        To spare the API server, only claims that keep a device from others are asked about.
        """
        audits: Counter[tuple[str, str]] = Counter()
        while True:
            await asyncio.sleep(_AUDIT_EVERY)
            self._in_the_way.intersection_update(self._store.claims)
            suspects = filter(self._is_suspect, self._store.of_driver(self._driver).values())
            gone = [c for c in list(suspects) if kubelet_can_call() and await self._has_ended(c)]
            audits = Counter({claim.key: audits[claim.key] + 1 for claim in gone})
            for claim in gone:
                if audits[claim.key] >= _AUDITS_UNTIL_ABANDONED:
                    with contextlib.suppress(ClaimStoreFailure, OSError):
                        async with self._store.locked():
                            await self._forget(claim.uid)
                        logger.warning("dropped a claim that had long ended", claim=claim.title)

    def _is_suspect(self, claim: PreparedClaim) -> bool:
        offered = self._feed.offered(self._driver)
        return claim.key in self._in_the_way or any(
            device.name not in offered or offered[device.name].unit.problem
            for device in claim.devices
        )

    async def _has_ended(self, claim: PreparedClaim) -> bool:
        try:
            return not (await self._fetch(claim.namespace, claim.name, claim.uid)).is_that_of(claim)
        except Refusal:
            return True
        except ApiFailure:
            return False


def _log_of(asked: dra_pb2.Claim) -> "Logger":
    return logger.bind(claim=f"{asked.namespace}/{asked.name}", claim_uid=asked.uid)


def _sentence(error: Exception) -> str:
    if isinstance(error, MetadataFailure):
        return f"devherd cannot write a metadata file to plugins_registry ({error.strerror})"
    if isinstance(error, OSError):
        return f"devherd cannot write its CDI file ({error.strerror}); check --cdi-dir on the node"
    if isinstance(error, ClaimStoreFailure):
        return f"devherd cannot keep its record of claims: {error}"
    return str(error)
