"""Reading the kubelet's checkpoint. Its format is internal, so it is only ever a hint.

It holds every container's whole answer and can have many MiB, and each container start needs it.
So it is mapped and not copied, read again only when it has changed, and no answer is decoded twice.
"""

import contextlib
import functools
import mmap
import os
import re
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from protos.deviceplugin_pb2 import ContainerAllocateResponse

FILE_NAME = "kubelet_internal_checkpoint"
# On an answer that names a CDI spec of ours, with its identities as a JSON list.
IDENTITIES_ANNOTATION = "devherd/identities"
_CLOCK_TICK = 0.02  # Two writings within one can leave the same times and inode.
_GPU_INDEX = re.compile(r"(?:.*/gpu=|/var/run/nvidia-container-devices/)?(\d+(?::\d+)?)")
_NULL = msgspec.Raw(b"null")


class UnreadableCheckpoint(Exception):
    pass


@dataclass(frozen=True)
class StoredAllocation:
    pod_uid: str
    resource: str
    ids: frozenset[str]
    host_paths: frozenset[str]  # of the device nodes in its answer
    container: str = ""
    # If its answer names a CDI spec of ours: what its IDs led to then.
    cdi_identities: tuple[str, ...] | None = None
    gpu_indexes: frozenset[str] = frozenset()  # by which its answer names GPUs to a runtime


class _Reach(NamedTuple):
    host_paths: frozenset[str]
    cdi_identities: tuple[str, ...] | None
    gpu_indexes: frozenset[str]


class _Entry(msgspec.Struct):
    PodUID: str
    ResourceName: str
    DeviceIDs: dict[str, list[str]]  # by NUMA node
    AllocResp: msgspec.Raw
    ContainerName: str = ""

    @property
    def ids(self) -> frozenset[str]:
        return frozenset().union(*self.DeviceIDs.values())

    @property
    def answer(self) -> ContainerAllocateResponse:
        encoded = msgspec.json.decode(self.AllocResp, type=bytes | None)
        return ContainerAllocateResponse.FromString(encoded or b"")


class _Data(msgspec.Struct):
    PodDeviceEntries: list[_Entry] | None
    RegisteredDevices: msgspec.Raw = _NULL


class _File(msgspec.Struct):
    Data: _Data


_NO_FILE = _Data(None)


def read_allocations(plugin_directory: Path) -> list[StoredAllocation]:
    """Like the next two, it raises UnreadableCheckpoint."""
    return _allocations_in(plugin_directory).read()


def read_healthy(plugin_directory: Path) -> dict[str, frozenset[str]] | None:
    """IDs by resource. None if no plugin has ever listed a device to this kubelet."""
    with _reading():
        if (data := _data(plugin_directory)) is _NO_FILE:
            return None
        kind = dict[str, frozenset[str] | None] | None
        registered = msgspec.json.decode(data.RegisteredDevices, type=kind) or {}
        return {name: ids or frozenset() for name, ids in registered.items()}


def read_answers(
    plugin_directory: Path, resource: str
) -> Iterator[tuple[frozenset[str], ContainerAllocateResponse]]:
    """One at a time, each with its IDs."""
    with _reading():
        for each in _data(plugin_directory).PodDeviceEntries or ():
            if each.ResourceName == resource:
                yield each.ids, each.answer


class _Allocations:
    def __init__(self, plugin_directory: Path) -> None:
        self._directory = plugin_directory
        self._signature: tuple[int, ...] | None = None
        self._allocations: list[StoredAllocation] = []
        self._reaches: dict[tuple[str, int], _Reach] = {}  # by pod and the answer's checksum

    def read(self) -> list[StoredAllocation]:
        signature, now = None, time.time()
        with contextlib.suppress(OSError):
            status = os.stat(self._directory / FILE_NAME)
            if status.st_ctime < now - _CLOCK_TICK:
                signature = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
        if signature is None or signature != self._signature:
            with _reading():
                self._allocations = list(self._decode(_data(self._directory)))
            self._signature = signature
        return self._allocations

    def _decode(self, data: _Data) -> Iterator[StoredAllocation]:
        known, self._reaches = self._reaches, {}
        alike = {each: each for each in known.values()}  # Pods that share a unit have the same.
        for entry in data.PodDeviceEntries or ():
            if (reach := known.get(key := (entry.PodUID, zlib.crc32(entry.AllocResp)))) is None:
                reach = _reach_of(entry.answer)
            self._reaches[key] = reach = alike.setdefault(reach, reach)
            yield StoredAllocation(
                entry.PodUID,
                entry.ResourceName,
                entry.ids,
                container=entry.ContainerName,
                **reach._asdict(),
            )


def _reach_of(answer: ContainerAllocateResponse) -> _Reach:
    listed = answer.annotations.get(IDENTITIES_ANNOTATION)
    identities = msgspec.json.decode(listed, type=tuple[str, ...]) if listed else None
    paths = frozenset(device.host_path for device in answer.devices)
    return _Reach(paths, identities, _gpu_indexes_in(answer))


def _gpu_indexes_in(answer: ContainerAllocateResponse) -> frozenset[str]:
    """In any of the four ways in which NVIDIA's runtime is told of devices."""
    lists = (answer.envs.get("NVIDIA_VISIBLE_DEVICES", ""), *answer.annotations.values())
    names = (
        *(name for each in lists for name in each.split(",")),
        *(device.name for device in answer.cdi_devices),
        *(mount.container_path for mount in answer.mounts),
    )
    return frozenset(found[1] for name in names if (found := _GPU_INDEX.fullmatch(name)))


_allocations_in = functools.lru_cache(maxsize=1)(_Allocations)


def _data(plugin_directory: Path) -> _Data:
    try:
        with open(plugin_directory / FILE_NAME, "rb") as file:
            # The kubelet never writes in place. This is unmapped once nothing refers to it.
            content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    except FileNotFoundError:
        return _NO_FILE
    return msgspec.json.decode(content, type=_File).Data


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError, msgspec.DecodeError, DecodeError) as error:
        raise UnreadableCheckpoint(f"{type(error).__name__}: {error}") from error
