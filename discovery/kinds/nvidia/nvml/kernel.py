"""What the kernel tells of GPUs without NVML."""

import os
import re

from chassis.files import list_directory
from discovery.hardware.sysfs import read_attribute

_DEVICE_FILE_MINOR = re.compile(r"^DeviceFileMinor: *(\d+)", re.MULTILINE)


def boot_id() -> str:
    return read_attribute("/proc/sys/kernel/random", "boot_id") or ""


def bound_functions() -> list[str]:
    return [name for name in list_directory("/sys/bus/pci/drivers/nvidia") if ":" in name]


def numa_node(address: str) -> int | None:
    value = read_attribute(f"/sys/bus/pci/devices/{address}", "numa_node") or ""
    return int(value) if value.isdecimal() else None  # -1 means none.


def syspath(address: str) -> str:
    link = f"/sys/bus/pci/devices/{address}"
    return os.path.realpath(link) if os.path.exists(link) else ""


def capability_minors(minor: int, gpu_instance: int, compute_instance: int) -> tuple[int, ...]:
    """Both, or none if either cannot be read."""
    folder = f"/proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{gpu_instance}"
    texts = (read_attribute(folder, name) for name in ("access", f"ci{compute_instance}/access"))
    minors = [int(found[1]) for text in texts if (found := _DEVICE_FILE_MINOR.search(text or ""))]
    return tuple(minors) if len(minors) == 2 else ()
