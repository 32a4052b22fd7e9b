"""What the kubelet believes: who holds which IDs, and which IDs are healthy."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

import grpc

from chassis.files import connect_error
from chassis.kubelet.api import CHANNEL_OPTIONS, LIST_TAKEN_IN_AFTER
from chassis.kubelet.checkpoint import (
    FILE_NAME,
    StoredAllocation,
    UnreadableCheckpoint,
    read_allocations,
    read_healthy,
)
from chassis.kubelet.owners import ById, by_id, owners_by_id
from chassis.kubelet.tracing import traced
from discovery.catalog.holders import Holders
from discovery.hardware.footprints import Footprint, of_identities
from discovery.holders.containers import Holding
from protos import podresources_pb2 as api
from protos.podresources_pb2_grpc import PodResourcesListerStub

POD_RESOURCES = "pod-resources"
CHECKPOINT = "checkpoint"
UNKNOWN = "unknown"

_DEADLINE = 2.0
# A kubelet lists only static pods until the API server has told it of the others, though they run.
_POD_LIST_COMPLETE_AFTER = 30.0
_POD_DIRECTORY_MADE_WITHIN = 2.0

_AllocationKey = tuple[str, str, frozenset[str]]  # pod UID, resource and IDs


@dataclass(frozen=True)
class KubeletView:
    source: str
    why_not_pod_resources: str = ""
    holders: Holders | None = None
    healthy: Mapping[str, Set[str]] | None = None  # IDs by resource
    # The UIDs of holders that only the checkpoint names. They may have left since it was written.
    unlisted: frozenset[str] = frozenset()
    has_claims: bool = False
    # The CLOCK_MONOTONIC time at which the kubelet is known to have believed `healthy`.
    as_of: float = 0.0
    holdings: Sequence[Holding] | None = None
    stored_pods: Set[str] = frozenset()  # the UIDs in the checkpoint, whether or not they live
    # The pods and containers that have each claim, by its namespace/name.
    claim_users: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)


class KubeletReader:
    """Joins the pod-resources API and the checkpoint.

    The API leaves out init containers, whose IDs stay with their pod for its life. The checkpoint
    has them, but also keeps a deleted pod until the kubelet next writes it.
    """

    def __init__(
        self,
        plugin_directory: Path,
        socket: Path,
        footprint_of: Callable[[Iterable[str]], Footprint] = lambda _: Footprint(),
    ) -> None:
        """`footprint_of` tells what some host paths lead to."""
        self._plugin_directory = plugin_directory
        self._socket = socket
        self._footprint_of = footprint_of
        self._names: dict[str, str] = {}  # by UID, of the pods that the API has shown
        self._listed: set[_AllocationKey] = set()
        self._reached: dict[_AllocationKey, Footprint] = {}

    async def ask(self) -> KubeletView:
        asked_at, socket = time.monotonic(), self._socket
        try:
            if error := connect_error(socket):
                raise error
            age = time.time() - socket.stat().st_mtime
            pods, healthy = await _from_pod_resources(socket)
        except OSError as error:
            return self._from_checkpoint(asked_at, f"{socket}: {error.strerror}")
        except grpc.aio.AioRpcError as error:
            return self._from_checkpoint(asked_at, f"{socket}: {error.code().name}")
        listed = by_id(
            (devices.resource_name, devices.device_ids, f"{pod.namespace}/{pod.name}")
            for pod in pods
            for container in pod.containers
            for devices in container.devices
        )
        is_complete = age >= _POD_LIST_COMPLETE_AFTER
        view = KubeletView(POD_RESOURCES, healthy=healthy, as_of=asked_at)
        view = replace(view, claim_users=_claim_users(pods))
        try:
            stored = read_allocations(self._plugin_directory)
        except UnreadableCheckpoint:
            holders = Holders(asked_at, listed) if pods or is_complete else None
            return replace(view, holders=holders, holdings=[*_holdings(pods, [])] or None)
        shown = self._note_listed(stored, listed)
        is_shown, names = set(map(_key, shown)), {f"{pod.namespace}/{pod.name}" for pod in pods}
        unlisted = [
            each
            for each in stored
            if _key(each) not in is_shown and (not is_complete or self._may_live(each, names))
        ]
        for each in unlisted:
            for device_id in each.ids:
                listed.setdefault(each.resource, {}).setdefault(device_id, {self._name_of(each)})
        holders = self._holders(asked_at, listed, [*shown, *unlisted])
        uids = frozenset(each.pod_uid for each in unlisted)
        # Once the list is complete, the unlisted are init containers, which have mostly finished.
        awaited = (self._holding(each) for each in unlisted if self._name_of(each) not in names)
        holdings = [*_holdings(pods, shown), *(() if is_complete else awaited)]
        view = replace(view, stored_pods={each.pod_uid for each in stored})
        return replace(view, holders=holders, unlisted=uids, holdings=holdings)

    def _note_listed(self, stored: list[StoredAllocation], listed: ById) -> list[StoredAllocation]:
        """Returns the allocations that the API shows."""
        self._listed.intersection_update(map(_key, stored))
        names = {each.pod_uid: self._names.get(each.pod_uid, "") for each in stored}
        shown = []
        for each in stored:
            pods = [listed.get(each.resource, {}).get(device_id) for device_id in each.ids]
            if all(pods):
                shown.append(each)
                self._listed.add(_key(each))
            for names_of_one in filter(None, pods):
                names[each.pod_uid] = min(names_of_one)
        self._names = names
        return shown

    def _may_live(self, allocation: StoredAllocation, pods: Set[str]) -> bool:
        if _key(allocation) in self._listed:
            return False  # It is no init container's.
        if name := self._names.get(allocation.pod_uid):
            return name in pods
        # A container of ours does not have this directory, which holds the pods' secrets.
        directory = self._socket.parent.with_name("pods")
        if not directory.is_dir() or os.path.exists(directory / allocation.pod_uid):
            return True
        return self._checkpoint_age() < _POD_DIRECTORY_MADE_WITHIN

    def _checkpoint_age(self) -> float:
        try:
            return time.time() - (self._plugin_directory / FILE_NAME).stat().st_mtime
        except OSError:
            return math.inf

    def _from_checkpoint(self, asked_at: float, why: str) -> KubeletView:
        # It is written for each list, so it tells of none that was sent after it. A time in the
        # future is from before the clock was set back, and tells nothing.
        age, now = self._checkpoint_age(), time.monotonic()
        as_of = min(now - age + LIST_TAKEN_IN_AFTER, asked_at) if age >= 0 else -math.inf
        try:
            stored = read_allocations(self._plugin_directory)
            healthy = read_healthy(self._plugin_directory)
        except UnreadableCheckpoint as error:
            return KubeletView(UNKNOWN, f"{why}; the checkpoint is unreadable ({error})")
        pods = by_id((each.resource, each.ids, f"pod {each.pod_uid}") for each in stored)
        holders = self._holders(asked_at, pods, stored)
        holdings = list(map(self._holding, stored))
        return KubeletView(CHECKPOINT, why, holders, healthy, as_of=as_of, holdings=holdings)

    def _holding(self, held: StoredAllocation) -> Holding:
        ids, name = tuple(sorted(held.ids)), self._names.get(held.pod_uid, "")
        return Holding(held.resource, ids, held.pod_uid, name, held.pod_uid, held.container)

    def _name_of(self, allocation: StoredAllocation) -> str:
        return self._names.get(allocation.pod_uid) or f"pod {allocation.pod_uid}"

    def _holders(self, asked_at: float, pods: ById, held: list[StoredAllocation]) -> Holders:
        known, self._reached = self._reached, {}
        reached: dict[str, dict[frozenset[str], Footprint]] = {}
        # Pods that share a unit have the same paths, and mostly the same hardware behind them.
        alike = {each.host_paths: known[_key(each)] for each in held if _key(each) in known}
        led_to: dict[frozenset[str], Footprint] = {}
        for each in held:
            if each.cdi_identities is not None:
                found: Footprint | None = of_identities(each.cdi_identities)
            else:
                found = known.get(_key(each)) or led_to.get(each.host_paths)
            if found is None:
                found = self._footprint_of(sorted(each.host_paths))
                if found == alike.get(each.host_paths):
                    found = alike[each.host_paths]
                led_to[each.host_paths] = found
            self._reached[_key(each)] = reached.setdefault(each.resource, {})[each.ids] = found
        with_specs = frozenset(each.resource for each in held if each.cdi_identities is not None)
        uids = owners_by_id(held, ())
        return Holders(asked_at, pods, uids=uids, reached=reached, through_cdi=with_specs)


async def ask_kubelet(socket: Path, plugin_directory: Path) -> KubeletView:
    """Once, for a command."""
    return await KubeletReader(plugin_directory, socket).ask()


def _key(allocation: StoredAllocation) -> _AllocationKey:
    return allocation.pod_uid, allocation.resource, allocation.ids


def _holdings(pods: list[api.PodResources], stored: list[StoredAllocation]) -> Iterator[Holding]:
    """Only the checkpoint has a pod's UID."""
    uids = {(each.resource, each.container, each.ids): each.pod_uid for each in stored}
    for pod in pods:
        name = f"{pod.namespace}/{pod.name}"
        for container in pod.containers:
            held = by_id((each.resource_name, each.device_ids, "") for each in container.devices)
            for resource, ids in held.items():
                uid = uids.get((resource, container.name, frozenset(ids)), "")
                yield Holding(resource, tuple(sorted(ids)), uid or name, name, uid, container.name)


def _claim_users(pods: list[api.PodResources]) -> dict[str, list[tuple[str, str]]]:
    users: dict[str, list[tuple[str, str]]] = {}
    for pod in pods:
        for container in pod.containers:
            for claim in {
                f"{c.claim_namespace}/{c.claim_name}" for c in container.dynamic_resources
            }:
                users.setdefault(claim, []).append((f"{pod.namespace}/{pod.name}", container.name))
    return users


async def _from_pod_resources(socket: Path) -> tuple[list[api.PodResources], dict[str, set[str]]]:
    options = (*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", -1))
    async with grpc.aio.insecure_channel(f"unix:{socket}", options) as channel:
        lister = PodResourcesListerStub(channel)
        with traced("PodResourcesLister/List"):
            pods = await lister.List(api.ListPodResourcesRequest(), timeout=_DEADLINE)
        with traced("PodResourcesLister/GetAllocatableResources"):
            request = api.AllocatableResourcesRequest()
            allocatable = await lister.GetAllocatableResources(request, timeout=_DEADLINE)
    healthy: dict[str, set[str]] = {}
    for devices in allocatable.devices:
        healthy.setdefault(devices.resource_name, set()).update(devices.device_ids)
    return list(pods.pod_resources), healthy
