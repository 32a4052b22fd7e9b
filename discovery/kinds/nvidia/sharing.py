"""Sharing a GPU through MPS: what a pod gets to reach the daemon, and what it may use."""

import posixpath
from dataclasses import replace

from discovery.kinds.nvidia.config import Gpus
from discovery.kinds.nvidia.readings import Gpu, MigDevice, MpsPipes
from discovery.rules.unit import Mount, Portion, Unit

_GKE_PIPES = "/tmp/nvidia-mps"
_NVIDIA_ROOT = "/run/nvidia/mps"
_ROOT_INSIDE = "/mps"  # also in the pod of NVIDIA's plugin
_MOST_CLIENTS_BEFORE_TURING = 16
_TURING = (7, 5)
_MIB = 2**20


class Mps:
    def __init__(self, entry: Gpus, resource: str) -> None:
        self._is_gke = entry.hand_over == "gke"
        usual_root = _GKE_PIPES if self._is_gke else _NVIDIA_ROOT
        self._root = posixpath.normpath(entry.mps_root or usual_root)
        self._inside = f"{_ROOT_INSIDE}/{resource}/pipe"
        on_host = f"{self._root}/{resource}/pipe"
        self.pipes = MpsPipes((self._root,) if self._is_gke else (on_host, self._inside))

    def shared(self, unit: Unit, gpu: Gpu, part: MigDevice | None) -> Unit:
        return self._for_gke(unit, gpu) if self._is_gke else self._for_nvidia(unit, gpu, part)

    def _for_nvidia(self, unit: Unit, gpu: Gpu, part: MigDevice | None) -> Unit:
        """Its daemon sets the limits."""
        problem = "NVIDIA's MPS daemon does not share MIG devices" if part else ""
        if gpu.capability < _TURING and len(unit.ids) > _MOST_CLIENTS_BEFORE_TURING:
            problem = f"MPS takes at most {_MOST_CLIENTS_BEFORE_TURING} clients on this GPU"
        pipes = Mount(self.pipes.directories[0], self._inside, read_only=False)
        memory = Mount(f"{self._root}/shm", "/dev/shm", read_only=False)
        return replace(
            unit,
            problem=problem or unit.problem,
            mounts=(*unit.mounts, pipes, memory),
            env={**unit.env, "CUDA_MPS_PIPE_DIRECTORY": self._inside},
        )

    def _for_gke(self, unit: Unit, gpu: Gpu) -> Unit:
        clients = len(unit.ids)
        return replace(
            unit,
            problem=unit.problem or ("" if gpu.memory else "NVML does not tell its memory"),
            mounts=(*unit.mounts, Mount(self._root, _GKE_PIPES, read_only=False)),
            portions={
                "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": Portion("{}", 100, clients),
                # A container has one GPU, which is number 0 there.
                "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": Portion("0={}M", gpu.memory, clients * _MIB),
            },
        )
