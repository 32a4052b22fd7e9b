"""NVML, through nvidia-ml-py. Every call here only reads, and any may block for ever."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pynvml

from discovery.kinds.nvidia.nvml import kernel
from discovery.kinds.nvidia.nvml.mig import mig_devices_of
from discovery.kinds.nvidia.nvml.signs import signs_of
from discovery.kinds.nvidia.nvml.topology import Closeness, closeness_of
from discovery.kinds.nvidia.readings import Gpu, Signs

T = TypeVar("T")

_LIBRARY = "libnvidia-ml.so.1"
_GKE_LIBRARIES = "/usr/local/nvidia/lib64"
_EVENT_WAIT_MS = 10
_NO_INSTANCE = 0xFFFFFFFF
_TO_MONITOR_MIG = "give devherd NVIDIA_MIG_MONITOR_DEVICES=all and SYS_ADMIN (gpus.monitorMig)"


class Unavailable(Exception):
    """NVML as a whole does not answer."""


class WrongLibrary(Unavailable):
    """It does not fit the driver. Only a new process can load another."""


@dataclass(frozen=True)
class Xid:
    number: int
    uuid: str | None  # None if the driver does not say whose it is
    # Of the MIG devices that it is confined to, as far as the driver says.
    gpu_instance: int | None = None
    compute_instance: int | None = None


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
        self._handles: dict[str, Any] = {}  # by UUID
        self._closeness: Closeness = {}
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
        if self._closeness.keys() != self._handles.keys():
            self._closeness = closeness_of(self._handles)
        scan.gpus = [
            replace(g, closeness=tuple(self._closeness[g.uuid].items())) for g in scan.gpus
        ]
        return scan

    def signs_of(self, uuid: str) -> Signs:
        return signs_of(self._handles[uuid]) if uuid in self._handles else Signs()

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
        instances = (event.gpuInstanceId, event.computeInstanceId)
        named = (None if each == _NO_INSTANCE else each for each in instances)
        return Xid(event.eventData, self._uuid_of(event.device), *named)

    def _listened_to(self, handle: Any, gpu: Gpu) -> Gpu:
        self._uuids[_address_of(handle)], self._handles[gpu.uuid] = gpu.uuid, handle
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
    bus_id = _if_told(lambda: pynvml.nvmlDeviceGetPciInfo(handle).busId, "")
    domain, _, rest = bus_id.lower().partition(":")
    address = f"{int(domain, 16):04x}:{rest}" if rest else ""
    mig_mode = _if_told(lambda: pynvml.nvmlDeviceGetMigMode(handle)[0], None)
    gpu = Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        index=index,
        minor=_if_told(lambda: pynvml.nvmlDeviceGetMinorNumber(handle), None),
        address=address,
        numa_node=kernel.numa_node(address),
        syspath=kernel.syspath(address),
        # The other answers can come from NVML's memory, and so outlast the GPU.
        memory=_if_told(lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).total, 0),
        capability=_if_told(lambda: pynvml.nvmlDeviceGetCudaComputeCapability(handle), (0, 0)),
        mig_enabled=mig_mode == pynvml.NVML_DEVICE_MIG_ENABLE,
    )
    try:
        parts = tuple(mig_devices_of(handle, gpu.minor)) if gpu.mig_enabled else ()
    except pynvml.NVMLError_GpuIsLost:
        raise
    except pynvml.NVMLError as error:
        advice = f"; {_TO_MONITOR_MIG}" * (error.value == pynvml.NVML_ERROR_NO_PERMISSION)
        return replace(gpu, mig_trouble=f"NVML cannot read its MIG devices: {error}{advice}")
    return replace(gpu, mig_devices=parts)


def _if_told(ask: Callable[[], T], otherwise: T) -> T:
    """For what some GPUs or drivers lack, or keep from us."""
    try:
        return ask()
    except (
        pynvml.NVMLError_NotSupported,
        pynvml.NVMLError_NoPermission,
        pynvml.NVMLError_FunctionNotFound,
    ):
        return otherwise
