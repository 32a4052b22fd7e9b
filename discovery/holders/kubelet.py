"""What the kubelet believes: who holds which IDs, and which IDs are healthy."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

import grpc

from chassis.files import connect_error
from chassis.kubelet.api import CHANNEL_OPTIONS
from chassis.kubelet.checkpoint import (
    FILE_NAME,
    StoredAllocation,
    UnreadableCheckpoint,
    read_checkpoint,
)
from chassis.kubelet.owners import ById, by_id, owners_by_id
from chassis.kubelet.tracing import traced
from discovery.catalog.holders import Holders
from discovery.hardware.footprints import Footprint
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


class KubeletReader:
    """Joins the pod-resources API and the checkpoint.

    The API leaves out init containers, whose IDs stay with their pod for its life. The checkpoint
    has them, but also keeps a deleted pod until the kubelet next writes it.
    """

    def __init__(
        self,
        plugin_directory: Path,
        socket: Path,
        footprint_of: Callable[[Iterable[str]], Footprint] | None = None,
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
        try:
            checkpoint = read_checkpoint(self._plugin_directory)
        except UnreadableCheckpoint:
            holders = Holders(asked_at, listed) if pods or is_complete else None
            return KubeletView(POD_RESOURCES, "", holders, healthy)
        stored = checkpoint.allocations if checkpoint else []
        shown = self._note_listed(stored, listed)
        names = {f"{pod.namespace}/{pod.name}" for pod in pods}
        unlisted = [
            each
            for each in stored
            if each not in shown and (not is_complete or self._may_live(each, names))
        ]
        for each in unlisted:
            for device_id in each.ids:
                listed.setdefault(each.resource, {}).setdefault(device_id, {self._name_of(each)})
        holders = self._holders(asked_at, listed, [*shown, *unlisted])
        uids = frozenset(each.pod_uid for each in unlisted)
        return KubeletView(POD_RESOURCES, "", holders, healthy, uids)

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
        try:
            written_at = (self._plugin_directory / FILE_NAME).stat().st_mtime
        except OSError:
            return False
        return time.time() < written_at + _POD_DIRECTORY_MADE_WITHIN

    def _from_checkpoint(self, asked_at: float, why: str) -> KubeletView:
        try:
            checkpoint = read_checkpoint(self._plugin_directory)
        except UnreadableCheckpoint as error:
            return KubeletView(UNKNOWN, f"{why}; the checkpoint is unreadable ({error})")
        stored = checkpoint.allocations if checkpoint else []
        pods = by_id((each.resource, each.ids, f"pod {each.pod_uid}") for each in stored)
        healthy = checkpoint.healthy if checkpoint else None
        return KubeletView(CHECKPOINT, why, self._holders(asked_at, pods, stored), healthy)

    def _name_of(self, allocation: StoredAllocation) -> str:
        return self._names.get(allocation.pod_uid) or f"pod {allocation.pod_uid}"

    def _holders(self, asked_at: float, pods: ById, held: list[StoredAllocation]) -> Holders:
        known, self._reached = self._reached, {}
        reached: dict[str, dict[frozenset[str], Footprint]] = {}
        for each in held:
            if self._footprint_of:
                paths = (device.host_path for device in each.answer.devices)
                self._reached[_key(each)] = known.get(_key(each)) or self._footprint_of(paths)
                reached.setdefault(each.resource, {})[each.ids] = self._reached[_key(each)]
        return Holders(asked_at, pods, uids=owners_by_id(held, ()), reached=reached)


async def ask_kubelet(socket: Path, plugin_directory: Path) -> KubeletView:
    """Once, for a command."""
    return await KubeletReader(plugin_directory, socket).ask()


def _key(allocation: StoredAllocation) -> _AllocationKey:
    return allocation.pod_uid, allocation.resource, allocation.ids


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
