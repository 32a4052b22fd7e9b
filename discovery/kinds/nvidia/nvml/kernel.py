"""What the kernel tells of GPUs without NVML."""

import functools
import os
import re
from pathlib import Path

from chassis.files import list_directory
from discovery.hardware.sysfs import read_attribute

_MIG_MINORS = Path("/proc/driver/nvidia-caps/mig-minors")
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
    return os.path.realpath(link) if address and os.path.exists(link) else ""


def capability_minors(minor: int | None, gpu_instance: int, compute: int) -> tuple[int, ...]:
    """Both, or none if either cannot be read."""
    names = (f"gi{gpu_instance}/access", f"gi{gpu_instance}/ci{compute}/access")
    listed = _mig_minors()
    found = [listed.get(f"gpu{minor}/{name}") or _minor_in_tree(minor, name) for name in names]
    return tuple(map(int, found)) if all(found) else ()


def _mig_minors() -> dict[str, str]:
    try:
        return _read_mig_minors()
    except OSError:
        return {}


@functools.cache
def _read_mig_minors() -> dict[str, str]:
    """It lists every instance that there could be, so it never changes."""
    lines = _MIG_MINORS.read_text().splitlines()
    return {name: number for name, _, number in (line.partition(" ") for line in lines)}


def _minor_in_tree(minor: int | None, name: str) -> str:
    """NVIDIA's runtime hides this tree from a container."""
    text = read_attribute(f"/proc/driver/nvidia/capabilities/gpu{minor}/mig", name) or ""
    return found[1] if (found := _DEVICE_FILE_MINOR.search(text)) else ""
