"""NVML, through nvidia-ml-py. Every call here only reads, and any may block for ever."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pynvml

from discovery.kinds.nvidia.nvml import kernel
from discovery.kinds.nvidia.readings import Gpu, MigDevice

_LIBRARY = "libnvidia-ml.so.1"
_GKE_LIBRARIES = "/usr/local/nvidia/lib64"
_EVENT_WAIT_MS = 10
_MIG_PROFILE = re.compile(r"\bMIG (\S+)$")


class Unavailable(Exception):
    """NVML as a whole does not answer."""


class WrongLibrary(Unavailable):
    """It does not fit the driver. Only a new process can load another."""


@dataclass(frozen=True)
class Xid:
    number: int
    uuid: str | None  # None if the driver does not say whose it is


@dataclass(frozen=True)
class Unreadable:
    reason: str
    is_lost: bool


@dataclass
class Scan:
    gpus: list[Gpu] = field(default_factory=list)
    unreadable: dict[int, Unreadable] = field(default_factory=dict)  # by index


class Session:
    """From one initialisation of NVML to its shutdown."""

    def __init__(self) -> None:
        self._functions = kernel.bound_functions()
        self._events: Any = None
        self._watched: dict[str, bool] = {}  # whether it reports Xids, by UUID
        self._uuids: dict[int | None, str] = {}  # by handle: a lost GPU no longer tells its own
        _load_library()
        with _as_unavailable():
            pynvml.nvmlInit()

    @property
    def is_outdated(self) -> bool:
        """NVML lists the GPUs that there were when it was initialised."""
        return kernel.bound_functions() != self._functions

    def close(self) -> None:
        self._drop_events()
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def scan(self) -> Scan:
        """Also starts listening to each GPU that is new."""
        with _as_unavailable():
            count = pynvml.nvmlDeviceGetCount()
            if self._events is None:
                with contextlib.suppress(pynvml.NVMLError_NotSupported):
                    self._events = pynvml.nvmlEventSetCreate()
        scan = Scan()
        for index in range(count):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                scan.gpus.append(self._listened_to(handle, _read_gpu(handle, index)))
            except pynvml.NVMLError as error:
                is_lost = error.value == pynvml.NVML_ERROR_GPU_IS_LOST
                scan.unreadable[index] = Unreadable(str(error), is_lost)
        return scan

    def next_xid(self) -> Xid | None:
        if self._events is None or not any(self._watched.values()):
            return None
        with _as_unavailable():
            try:
                event = pynvml.nvmlEventSetWait_v2(self._events, _EVENT_WAIT_MS)
            except pynvml.NVMLError_Timeout:
                return None
            except pynvml.NVMLError_GpuIsLost:
                self._drop_events()  # The next scan finds which, and listens to the others again.
                return None
        if event.eventType != pynvml.nvmlEventTypeXidCriticalError:
            return None
        return Xid(event.eventData, self._uuid_of(event.device))

    def _listened_to(self, handle: Any, gpu: Gpu) -> Gpu:
        self._uuids[_address_of(handle)] = gpu.uuid
        if self._events is not None and gpu.uuid not in self._watched:
            try:
                kind = pynvml.nvmlEventTypeXidCriticalError
                pynvml.nvmlDeviceRegisterEvents(handle, kind, self._events)
                self._watched[gpu.uuid] = True
            except pynvml.NVMLError_NotSupported:
                self._watched[gpu.uuid] = False
            except pynvml.NVMLError as error:
                return replace(gpu, trouble=f"cannot listen for its Xids: {error}")
        return replace(gpu, reports_xids=self._watched.get(gpu.uuid, False))

    def _uuid_of(self, handle: Any) -> str | None:
        if known := self._uuids.get(_address_of(handle)):
            return known
        with contextlib.suppress(pynvml.NVMLError):
            return str(pynvml.nvmlDeviceGetUUID(handle))
        return None

    def _drop_events(self) -> None:
        if self._events is not None:
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)
        self._events, self._watched = None, {}


@contextlib.contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except pynvml.NVMLError_LibRmVersionMismatch as error:
        raise WrongLibrary(f"{_LIBRARY} is not of the driver's version") from error
    except pynvml.NVMLError_LibraryNotFound as error:
        advice = "install the driver, or put its folder in LD_LIBRARY_PATH"
        raise Unavailable(f"{_LIBRARY} is not found; {advice}") from error
    except pynvml.NVMLError as error:
        raise Unavailable(f"NVML says: {error}") from error


def _load_library() -> None:
    """By its path: the loader never looks again in a folder that it once found missing."""
    folders = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")), "", _GKE_LIBRARIES]
    for folder in folders:
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(folder, _LIBRARY))
            return


def _address_of(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _read_gpu(handle: Any, index: int) -> Gpu:
    # NVML writes eight digits of the domain, in capitals; sysfs at least four.
    domain, _, rest = pynvml.nvmlDeviceGetPciInfo(handle).busId.lower().partition(":")
    address = f"{int(domain, 16):04x}:{rest}"
    minor = pynvml.nvmlDeviceGetMinorNumber(handle)
    # The other answers can come from NVML's memory, and so outlast the GPU.
    with contextlib.suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
        pynvml.nvmlDeviceGetMemoryInfo(handle)
    mig_enabled = False
    with contextlib.suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        mig_enabled = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        index=index,
        minor=minor,
        address=address,
        numa_node=kernel.numa_node(address),
        syspath=kernel.syspath(address),
        mig_enabled=mig_enabled,
        mig_devices=tuple(_read_mig_devices(handle, minor)) if mig_enabled else (),
    )


def _read_mig_devices(parent: Any, minor: int) -> Iterator[MigDevice]:
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
        try:
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, slot)
        except pynvml.NVMLError_NotFound:  # Slots are not filled in order.
            continue
        profile = _MIG_PROFILE.search(pynvml.nvmlDeviceGetName(handle))
        gpu_instance = pynvml.nvmlDeviceGetGpuInstanceId(handle)
        compute_instance = pynvml.nvmlDeviceGetComputeInstanceId(handle)
        yield MigDevice(
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            profile=profile[1] if profile else "unknown",
            gpu_instance=gpu_instance,
            compute_instance=compute_instance,
            capability_minors=kernel.capability_minors(minor, gpu_instance, compute_instance),
        )
