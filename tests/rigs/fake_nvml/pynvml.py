"""The real nvidia-ml-py over a fake libnvidia-ml, for a process with this folder on PYTHONPATH.

Only the C functions are ours, so every name, signature, constant and error is the real one. They
answer from the files that `tests.rigs.gpus` writes in $FAKE_NVML.
"""

import ctypes
import importlib.metadata
import importlib.util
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


def _number(key):
    def get(self, handle, out):
        out._obj.value = _device(handle)[key]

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
        out._obj.busId = _device(handle)["bus_id"]

    def nvmlDeviceGetMemoryInfo(self, handle, out):
        _device(handle)

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        if _device(handle)["mig"] is None:
            _fail("NOT_SUPPORTED")
        current._obj.value = pending._obj.value = real.NVML_DEVICE_MIG_ENABLE

    def nvmlDeviceGetMaxMigDeviceCount(self, handle, out):
        out._obj.value = _SLOTS

    def nvmlDeviceGetMigDeviceHandleByIndex(self, handle, slot, out):
        if not dict(enumerate(_device(handle)["mig"])).get(slot.value):
            _fail("NOT_FOUND")
        _point(out, _handle(_place(handle)[0], slot.value))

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
            index, xid = json.loads(file.read_text())
            if index is None or index in self.listening:
                file.unlink()
                event = out._obj
                event.eventType, event.eventData = real.nvmlEventTypeXidCriticalError, xid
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
