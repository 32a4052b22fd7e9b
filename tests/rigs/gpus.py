"""A fake NVIDIA driver: what its NVML answers, and plain files in place of its nodes."""

import itertools
import json
from pathlib import Path

import yaml

from chassis.files import write_atomically
from tests.rigs.waiting import wait_until

GPU = "nvidia.com/gpu"
FAKE = Path(__file__).parent / "fake_nvml"
# Each model's memory in bytes, and for each MIG profile its constant, ID, slices and MiB.
MODELS = {
    "A100": (
        40 * 2**30,
        {
            "1g.5gb": ("1_SLICE", 19, 1, 4864),
            "1g.5gb+me": ("1_SLICE_REV1", 20, 1, 4864),
            "1g.10gb": ("1_SLICE_REV2", 15, 1, 9856),
            "2g.10gb": ("2_SLICE", 14, 2, 9856),
            "3g.20gb": ("3_SLICE", 9, 3, 19968),
            "7g.40gb": ("7_SLICE", 0, 7, 40192),
        },
    ),
    "H100": (85520809984, {"1g.10gb": ("1_SLICE", 19, 1, 9984)}),
    "RTX PRO 6000": (
        97887 * 2**20,
        {
            "1g.24gb+gfx": ("1_SLICE_GFX", 47, 1, 24192),
            "1g.24gb+me.all": ("1_SLICE_ALL_ME", 65, 1, 24192),
            "2g.48gb-me": ("2_SLICE_NO_ME", 66, 2, 48512),
        },
    ),
}
# A GPU that is part of a board's chip supports few questions.
TEGRA = dict.fromkeys(
    ("minor", "bus_id", "memory", "profiles", "place", "remapped_rows", "ecc_errors")
) | {"recovery_action": None, "events_error": "NOT_SUPPORTED"}


def bus_id(index):
    return f"00000000:{0x3A + index:02X}:00.0"


class Driver:
    def __init__(self, folder):
        self.root = folder
        self.proc = folder / "proc"  # stands for /proc/driver
        self.environment = {"PYTHONPATH": str(FAKE), "FAKE_NVML": str(folder)}
        self._state = {"gpus": [], "error": None, "hang": None, "may_monitor_mig": True}
        self._events = itertools.count()
        self._capabilities = itertools.count(10)
        (folder / "dev/nvidia-caps").mkdir(parents=True)
        (self.proc / "nvidia-caps").mkdir(parents=True)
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

    def swap(self, one, other):
        """NVML now counts these two in the other order."""
        gpus = self._state["gpus"]
        gpus[one], gpus[other] = gpus[other], gpus[one]
        self.set()

    def add(self, model="A100", **state):
        """Returns its UUID."""
        index, (memory, profiles) = len(self._state["gpus"]), MODELS[model]
        gpu = {
            "uuid": f"GPU-{index:08x}-1111-2222-3333-444444444444",
            "model": model,
            "minor": index,
            "bus_id": bus_id(index),
            "memory": memory,
            "capability": (8, 0),
            "profiles": {constant: id for constant, id, *_ in profiles.values()},
            "place": (0, 0, 0),
            "recovery_action": 0,
            "remapped_rows": (0, 0, 0, 0),
            "ecc_errors": ((0, 0), (0, 0)),
            **dict.fromkeys(("mig", "nvlinks", "error", "events_error")),
            **state,
        }
        if gpu["minor"] is not None:
            (self.root / f"dev/nvidia{gpu['minor']}").touch()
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
        gpu = self._state["gpus"][index]
        for name in (f"gi{gi}/access", f"gi{gi}/ci0/access"):
            number = next(self._capabilities)
            with (self.proc / "nvidia-caps/mig-minors").open("a") as minors:
                print(f"gpu{gpu['minor']}/{name} {number}", file=minors)
            (self.root / f"dev/nvidia-caps/nvidia-cap{number}").touch()
        compute, _, of_instance = profile.rpartition("c.")
        _, profile_id, slices, mib = MODELS[gpu["model"]][1][of_instance]
        return {
            "uuid": f"MIG-{index:04x}{number:04x}-1111-2222-3333-444444444444",
            "name": f"NVIDIA {gpu['model']} MIG {profile.partition('gb')[0]}gb",
            "gi": gi,
            "ci": 0,
            "profile_id": profile_id,
            "attributes": {
                "gpuInstanceSliceCount": slices,
                "computeInstanceSliceCount": int(compute or slices),
                "memorySizeMB": mib,
            },
        }

    def write_cdi_spec(self, file, kind, *names):
        """As NVIDIA's tools would."""
        minors = {
            name: gpu["minor"]
            for index, gpu in enumerate(self._state["gpus"])
            for name in (str(index), *(e["uuid"] for e in (gpu, *(gpu["mig"] or ())) if e))
        }
        devices = [
            {
                "name": name,
                "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{minors[name]}"}]},
            }
            for name in names
        ]
        spec = {"cdiVersion": "0.5.0", "kind": kind, "devices": devices}
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, (json.dumps if file.suffix == ".json" else yaml.dump)(spec).encode())

    def xid(self, index, number, gi=None, ci=None):
        """Returns once it has been read. With no index, it names a device that NVML cannot."""
        file = self.root / f"{next(self._events):06}.xid"
        write_atomically(file, json.dumps([index, number, gi, ci]).encode())
        wait_until(lambda: not file.exists(), f"Xid {number} to be read")

    def wait_until_hung(self):
        """The pid of the process that hangs."""
        return int(wait_until(lambda: list(self.root.glob("*.hung")), "a hang")[0].stem)
