"""A GPU's MIG devices, under the profile names that NVIDIA's plugin gives them."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import pynvml

from discovery.kinds.nvidia.nvml import kernel
from discovery.kinds.nvidia.readings import MigDevice

_MIB, _GIB = 2**20, 2**30
_MEMORY_SLICES = 8
# A MIG device's own name lacks these, and only its GPU instance's profile tells.
_SUFFIXES = {
    "+me": ("1_SLICE_REV1", "2_SLICE_REV1"),
    "+me.all": ("1_SLICE_ALL_ME", "2_SLICE_ALL_ME"),
    "-me": ("1_SLICE_NO_ME", "2_SLICE_NO_ME"),
    "+gfx": ("1_SLICE_GFX", "2_SLICE_GFX", "3_SLICE_GFX", "4_SLICE_GFX"),
}


def mig_devices_of(parent: Any, minor: int | None) -> Iterator[MigDevice]:
    """NVML refuses this to a process that may not monitor MIG."""
    memory, suffixes = pynvml.nvmlDeviceGetMemoryInfo(parent).total, _suffixes_of(parent)
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
        try:
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, slot)
        except (pynvml.NVMLError_NotFound, pynvml.NVMLError_InvalidArgument):
            continue  # Slots are not filled in order.
        gpu_instance = pynvml.nvmlDeviceGetGpuInstanceId(handle)
        compute_instance = pynvml.nvmlDeviceGetComputeInstanceId(handle)
        instance = pynvml.nvmlDeviceGetGpuInstanceById(parent, gpu_instance)
        suffix = suffixes.get(pynvml.nvmlGpuInstanceGetInfo(instance).profileId, "")
        yield MigDevice(
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            profile=_size_of(pynvml.nvmlDeviceGetAttributes(handle), memory) + suffix,
            gpu_instance=gpu_instance,
            compute_instance=compute_instance,
            capability_minors=kernel.capability_minors(minor, gpu_instance, compute_instance),
            slot=slot,
        )


def _suffixes_of(parent: Any) -> dict[int, str]:
    """By the ID that this GPU has for a profile, which is not the profile's constant."""
    found = {}
    for suffix, names in _SUFFIXES.items():
        for profile in (getattr(pynvml, f"NVML_GPU_INSTANCE_PROFILE_{name}") for name in names):
            # An older driver does not know the newer constants.
            with contextlib.suppress(
                pynvml.NVMLError_NotSupported, pynvml.NVMLError_InvalidArgument
            ):
                found[pynvml.nvmlDeviceGetGpuInstanceProfileInfo(parent, profile, 1).id] = suffix
    return found


def _size_of(attributes: Any, gpu_memory: int) -> str:
    """Such as 1g.5gb. The gigabytes are whole eighths of the GPU's, before any is reserved."""
    eighths = math.ceil(attributes.memorySizeMB * _MIB * _MEMORY_SLICES / gpu_memory)
    gigabytes = int(eighths * math.ceil(gpu_memory / _GIB) / _MEMORY_SLICES + 0.5)
    whole, compute = attributes.gpuInstanceSliceCount, attributes.computeInstanceSliceCount
    return f"{f'{compute}c.' * (compute != whole)}{whole}g.{gigabytes}gb"
