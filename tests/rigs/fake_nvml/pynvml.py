"""The real nvidia-ml-py over a fake libnvidia-ml, for a process with this folder on PYTHONPATH.

Only the C functions are ours, so every name, signature, constant and error is the real one. They
answer from the files that `tests.rigs.gpus` writes in $FAKE_NVML, and fail where nvml.h says that
the real ones do.
"""

import ctypes
import importlib.metadata
import importlib.util
import itertools
import json
import os
import sys
import time
from pathlib import Path

_FILE = importlib.metadata.distribution("nvidia-ml-py").locate_file("pynvml.py")
_SPEC = importlib.util.spec_from_file_location("pynvml", _FILE)
real = sys.modules["pynvml"] = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(real)

FOLDER = Path(os.environ["FAKE_NVML"])
_SLOTS = 7
_NO_INSTANCE = 0xFFFFFFFF


def _state():
    return json.loads((FOLDER / "state.json").read_text())


def _fail(name):
    raise real.NVMLError(getattr(real, f"NVML_ERROR_{name}"))


def _handle(index, slot=-1):
    return ctypes.cast((index + 1) * 100 + slot + 1, real.c_nvmlDevice_t)


def _place(handle):
    index, slot = divmod(ctypes.cast(handle, ctypes.c_void_p).value, 100)
    return index - 1, slot - 1


def _device(handle):
    index, slot = _place(handle)
    gpu = dict(enumerate(_state()["gpus"])).get(index) or _fail("INVALID_ARGUMENT")
    if gpu["error"]:
        _fail(gpu["error"])
    return gpu if slot < 0 else gpu["mig"][slot]


def _point(reference, pointer):
    ctypes.pointer(reference._obj)[0] = pointer


def _told(handle, key):
    """A GPU does not support the question if it has None for an answer."""
    value = _device(handle)[key]
    return _fail("NOT_SUPPORTED") if value is None else value


def _monitored(handle):
    """A GPU in MIG mode tells these things only to a process with that capability."""
    if _device(handle)["mig"] is not None and not _state()["may_monitor_mig"]:
        _fail("NO_PERMISSION")
    return _device(handle)


def _number(key):
    def get(self, handle, out):
        out._obj.value = _told(handle, key)

    return get


def _text(key):
    def get(self, handle, buffer, size):
        buffer.value = _device(handle)[key].encode()

    return get


class Functions:
    def __init__(self):
        self.is_initialised = False
        self.listening = set()

    nvmlDeviceGetUUID = _text("uuid")
    nvmlDeviceGetName = _text("name")
    nvmlDeviceGetMinorNumber = _number("minor")
    nvmlDeviceGetGpuInstanceId = _number("gi")
    nvmlDeviceGetComputeInstanceId = _number("ci")

    def nvmlInitWithFlags(self, flags):
        self.is_initialised = True

    def nvmlShutdown(self):
        self.is_initialised = False

    def nvmlDeviceGetCount_v2(self, out):
        out._obj.value = len(_state()["gpus"])

    def nvmlDeviceGetHandleByIndex_v2(self, index, out):
        _device(_handle(index.value))
        _point(out, _handle(index.value))

    def nvmlDeviceGetPciInfo_v3(self, handle, out):
        out._obj.busId = _told(handle, "bus_id")

    def nvmlDeviceGetMemoryInfo(self, handle, out):
        _monitored(handle)
        out._obj.total = _told(handle, "memory")

    def nvmlDeviceGetCudaComputeCapability(self, handle, major, minor):
        major._obj.value, minor._obj.value = _told(handle, "capability")

    def nvmlDeviceGetTopologyCommonAncestor(self, one, other, out):
        """`place` has its NUMA node, its host bridge and its switch."""
        pairs = zip(_told(one, "place"), _told(other, "place"), strict=True)
        shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        level = ("SYSTEM", "NODE", "HOSTBRIDGE", "SINGLE")[shared]
        out._obj.value = getattr(real, f"NVML_TOPOLOGY_{level}")

    def nvmlDeviceGetNvLinkState(self, handle, link, out):
        if link >= len(_told(handle, "nvlinks")):
            _fail("INVALID_ARGUMENT")
        out._obj.value = _told(handle, "nvlinks")[link] is not None

    def nvmlDeviceGetNvLinkRemotePciInfo_v2(self, handle, link, out):
        out._obj.busId = _told(handle, "nvlinks")[link] or _fail("NOT_SUPPORTED")

    def nvmlDeviceGetFieldValues(self, handle, count, out):
        """Each field has an error of its own."""
        action = _device(handle)["recovery_action"]
        for field in out._obj:
            if field.fieldId == real.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION and action is not None:
                field.valueType, field.value.uiVal = real.NVML_VALUE_TYPE_UNSIGNED_INT, action
            else:
                field.nvmlReturn, field.value.uiVal = real.NVML_ERROR_NOT_SUPPORTED, 0xDEAD

    def nvmlDeviceGetRemappedRows(self, handle, *outs):
        if _device(handle)["mig"]:
            _fail("NOT_SUPPORTED")
        for out, value in zip(outs, _told(handle, "remapped_rows"), strict=True):
            out._obj.value = value

    def nvmlDeviceGetTotalEccErrors(self, handle, kind, counter, out):
        """`ecc_errors` has the corrected and the uncorrected, each volatile and aggregate."""
        out._obj.value = _told(handle, "ecc_errors")[kind.value][counter.value]

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        _told(handle, "profiles")
        current._obj.value = pending._obj.value = _device(handle)["mig"] is not None

    def nvmlDeviceGetMaxMigDeviceCount(self, handle, out):
        out._obj.value = 0 if _device(handle)["mig"] is None else _SLOTS

    def nvmlDeviceGetMigDeviceHandleByIndex(self, handle, slot, out):
        if slot.value >= len(_device(handle)["mig"]):  # Drivers differ in which of these they say.
            _fail("INVALID_ARGUMENT")
        if not _device(handle)["mig"][slot.value]:
            _fail("NOT_FOUND")
        _point(out, _handle(_place(handle)[0], slot.value))

    def nvmlDeviceGetAttributes_v2(self, handle, out):
        for name, value in _device(handle)["attributes"].items():
            setattr(out._obj, name, value)

    def nvmlDeviceGetGpuInstanceById(self, handle, number, out):
        slots = (n for n, e in enumerate(_monitored(handle)["mig"]) if e and e["gi"] == number)
        if (slot := next(slots, None)) is None:
            _fail("NOT_FOUND")
        _point(out, ctypes.cast(_handle(_place(handle)[0], slot), real.c_nvmlGpuInstance_t))

    def nvmlGpuInstanceGetInfo(self, instance, out):
        out._obj.id, out._obj.profileId = _device(instance)["gi"], _device(instance)["profile_id"]

    def nvmlDeviceGetGpuInstanceProfileInfo(self, handle, profile, out):
        if profile >= real.NVML_GPU_INSTANCE_PROFILE_3_SLICE_GFX:  # It is newer than the driver.
            _fail("INVALID_ARGUMENT")
        names = _monitored(handle)["profiles"].items()
        ids = {getattr(real, f"NVML_GPU_INSTANCE_PROFILE_{name}"): id for name, id in names}
        out._obj.id = ids[profile] if profile in ids else _fail("NOT_SUPPORTED")

    def nvmlEventSetCreate(self, out):
        _point(out, ctypes.cast(1, real.c_nvmlEventSet_t))

    def nvmlEventSetFree(self, events):
        self.listening.clear()

    def nvmlDeviceRegisterEvents(self, handle, kinds, events):
        if error := _device(handle)["events_error"]:
            _fail(error)
        if kinds.value & real.nvmlEventTypeXidCriticalError:
            self.listening.add(_place(handle)[0])

    def nvmlEventSetWait_v2(self, events, out, milliseconds):
        for file in sorted(FOLDER.glob("*.xid")):
            index, xid, *instances = json.loads(file.read_text())
            if index is None or index in self.listening:
                file.unlink()
                event = out._obj
                event.eventType, event.eventData = real.nvmlEventTypeXidCriticalError, xid
                named = (_NO_INSTANCE if each is None else each for each in instances)
                event.gpuInstanceId, event.computeInstanceId = named
                event.device = _handle(98 if index is None else index)
                return
        time.sleep(milliseconds.value / 1000)
        _fail("TIMEOUT")


class Library:
    def __init__(self):
        self._functions = Functions()

    def __getattr__(self, name):
        function = getattr(self._functions, name)

        def call(*arguments):
            try:
                if (state := _state())["hang"] == name:
                    (FOLDER / f"{os.getpid()}.hung").touch()
                    while True:
                        time.sleep(60)
                if state["error"]:
                    _fail(state["error"])
                if not self._functions.is_initialised and name != "nvmlInitWithFlags":
                    _fail("UNINITIALIZED")
                function(*arguments)
            except real.NVMLError as error:
                return error.value
            return real.NVML_SUCCESS

        return call


real.nvmlLib = Library()
