"""A fake NVIDIA driver: what its NVML answers, and plain files in place of its nodes."""

import itertools
import json
from pathlib import Path

from chassis.files import write_atomically
from tests.rigs.waiting import wait_until

GPU = "nvidia.com/gpu"
FAKE = Path(__file__).parent / "fake_nvml"


class Driver:
    def __init__(self, folder):
        self.root = folder
        self.proc = folder / "proc"  # stands for /proc/driver
        self.environment = {"PYTHONPATH": str(FAKE), "FAKE_NVML": str(folder)}
        self._state = {"gpus": [], "error": None, "hang": None}
        self._events = itertools.count()
        self._capabilities = itertools.count(10)
        (folder / "dev/nvidia-caps").mkdir(parents=True)
        self.proc.mkdir()
        for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"):
            (folder / "dev" / name).touch()
        self.set()

    def set(self, **state):
        """`error` is what every call returns, and `hang` the C function that never does."""
        self._state.update(state)
        write_atomically(self.root / "state.json", json.dumps(self._state).encode())

    def set_gpu(self, index, **state):
        self._state["gpus"][index].update(state)
        self.set()

    def add(self, minor=None, **state):
        """Returns its UUID."""
        index = len(self._state["gpus"])
        minor = index if minor is None else minor
        gpu = {
            "uuid": f"GPU-{index:08x}-1111-2222-3333-444444444444",
            "minor": minor,
            "bus_id": f"00000000:{0x3A + index:02X}:00.0",
            **dict.fromkeys(("mig", "error", "events_error")),
            **state,
        }
        (self.root / f"dev/nvidia{minor}").touch()
        self.set(gpus=[*self._state["gpus"], gpu])
        return gpu["uuid"]

    def split(self, index, *profiles):
        """None leaves a slot empty. Returns the UUIDs."""
        slots = [
            profile and self._mig(index, gi, profile) for gi, profile in enumerate(profiles, 1)
        ]
        self.set_gpu(index, mig=slots)
        return [slot["uuid"] for slot in slots if slot]

    def _mig(self, index, gi, profile):
        minor = self._state["gpus"][index]["minor"]
        folder = self.proc / f"nvidia/capabilities/gpu{minor}/mig/gi{gi}"
        (folder / "ci0").mkdir(parents=True, exist_ok=True)
        for name in ("access", "ci0/access"):
            number = next(self._capabilities)
            (folder / name).write_text(f"DeviceFileMinor: {number}\nDeviceFileMode: 292\n")
            (self.root / f"dev/nvidia-caps/nvidia-cap{number}").touch()
        uuid = f"MIG-{index:04x}{number:04x}-1111-2222-3333-444444444444"
        return {"uuid": uuid, "name": f"NVIDIA A100-SXM4-40GB MIG {profile}", "gi": gi, "ci": 0}

    def xid(self, index, number):
        """Returns once it has been read. With no index, it names a device that NVML cannot."""
        file = self.root / f"{next(self._events):06}.xid"
        write_atomically(file, json.dumps([index, number]).encode())
        wait_until(lambda: not file.exists(), f"Xid {number} to be read")

    def wait_until_hung(self):
        """The pid of the process that hangs."""
        return int(wait_until(lambda: list(self.root.glob("*.hung")), "a hang")[0].stem)
