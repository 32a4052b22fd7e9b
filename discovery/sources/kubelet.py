"""What the kubelet believes: who holds which IDs, and which IDs are healthy."""

import time
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

import grpc

from chassis.checkpoint import Checkpoint, UnreadableCheckpoint, read_checkpoint
from chassis.files import connect_error
from chassis.kubelet import CHANNEL_OPTIONS
from discovery.catalog.holders import Holders
from protos import podresources_pb2 as api
from protos.podresources_pb2_grpc import PodResourcesListerStub

POD_RESOURCES = "pod-resources"
CHECKPOINT = "checkpoint"
UNKNOWN = "unknown"

_DEADLINE = 2.0
# A kubelet lists only static pods until the API server has told it of the others, though they run.
_POD_LIST_COMPLETE_AFTER = 30.0

_PodsById = dict[str, dict[str, set[str]]]


@dataclass(frozen=True)
class KubeletView:
    source: str
    why_not_pod_resources: str = ""
    holders: Holders | None = None
    healthy: Mapping[str, Set[str]] | None = None  # IDs by resource


async def ask_kubelet(socket: Path, plugin_directory: Path) -> KubeletView:
    """From the pod-resources API, else from the checkpoint, which may name pods that have left."""
    asked_at = time.monotonic()
    try:
        if error := connect_error(socket):
            raise error
        age = time.time() - socket.stat().st_mtime
        pods, healthy = await _from_pod_resources(socket)
    except OSError as error:
        return _from_checkpoint(plugin_directory, asked_at, f"{socket}: {error.strerror}")
    except grpc.aio.AioRpcError as error:
        return _from_checkpoint(plugin_directory, asked_at, f"{socket}: {error.code().name}")
    holders = by_id(
        (devices.resource_name, devices.device_ids, f"{pod.namespace}/{pod.name}")
        for pod in pods
        for container in pod.containers
        for devices in container.devices
    )
    if age < _POD_LIST_COMPLETE_AFTER:
        stored = _from_checkpoint(plugin_directory, asked_at, "").holders
        if stored is None and not pods:
            return KubeletView(POD_RESOURCES, "", None, healthy)
        for resource, pods_of in stored.pods.items() if stored else ():
            for device_id, unlisted in pods_of.items():
                holders.setdefault(resource, {}).setdefault(device_id, set(unlisted))
    return KubeletView(POD_RESOURCES, "", Holders(asked_at, holders), healthy)


async def _from_pod_resources(socket: Path) -> tuple[list[api.PodResources], dict[str, set[str]]]:
    options = (*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", -1))
    async with grpc.aio.insecure_channel(f"unix:{socket}", options) as channel:
        lister = PodResourcesListerStub(channel)
        pods = await lister.List(api.ListPodResourcesRequest(), timeout=_DEADLINE)
        allocatable = await lister.GetAllocatableResources(
            api.AllocatableResourcesRequest(), timeout=_DEADLINE
        )
    healthy: dict[str, set[str]] = {}
    for devices in allocatable.devices:
        healthy.setdefault(devices.resource_name, set()).update(devices.device_ids)
    return list(pods.pod_resources), healthy


def _from_checkpoint(plugin_directory: Path, asked_at: float, why: str) -> KubeletView:
    try:
        checkpoint = read_checkpoint(plugin_directory)
    except UnreadableCheckpoint as error:
        return KubeletView(UNKNOWN, f"{why}; the checkpoint is unreadable ({error})")
    holders = by_id(
        (allocation.resource, allocation.ids, f"pod {allocation.pod_uid}")
        for allocation in (checkpoint or Checkpoint([], {})).allocations
    )
    healthy = checkpoint.healthy if checkpoint else None
    return KubeletView(CHECKPOINT, why, Holders(asked_at, holders), healthy)


def by_id(holdings: Iterable[tuple[str, Iterable[str], str]]) -> _PodsById:
    pods: _PodsById = {}
    for resource, ids, pod in holdings:
        for device_id in ids:
            pods.setdefault(resource, {}).setdefault(device_id, set()).add(pod)
    return pods
