"""The limits of our cgroup and its ancestors, under cgroup v1 or v2."""

import os
from pathlib import Path

from chassis.process.mounts import read_mounts

MIB = 1024 * 1024
_SELF = Path("/proc/self")
# cgroup v1 shows "no limit" as a number near 2**63.
_NO_LIMIT = 2**60


def memory_limit_mib(process: Path = _SELF) -> int | None:
    """The lowest, if there are several."""
    limits = map(_memory_limit, directories_of("memory", process))
    return None if (lowest := min(limits, default=_NO_LIMIT)) >= _NO_LIMIT else lowest // MIB


def free_memory_mib() -> int | None:
    """What is left under the tightest limit. The kernel can drop cached files, so those count."""
    left = []
    for each in directories_of("memory"):
        if (limit := _memory_limit(each)) < _NO_LIMIT:
            used = _number(each / "memory.current") or _number(each / "memory.usage_in_bytes")
            keys = ("total_active_file", "total_inactive_file")
            if (each / "memory.current").exists():
                keys = ("active_file", "inactive_file")
            left.append(limit - used + sum(_number(each / "memory.stat", key) for key in keys))
    return max(min(left), 0) // MIB if left else None


def throttled_seconds(directory: Path) -> float:
    """For how long a CPU limit has held this cgroup back, so far."""
    stat = directory / "cpu.stat"
    return _number(stat, "throttled_usec") / 1e6 or _number(stat, "throttled_time") / 1e9


def directories_of(controller: str, process: Path = _SELF) -> list[Path]:
    """Our cgroup's, and those of the ancestors that we can see."""
    try:
        memberships = [line.split(":", 2) for line in (process / "cgroup").read_text().splitlines()]
    except OSError:
        return []
    return [
        each
        for mount in read_mounts(process)
        for _, controllers, path in memberships
        if (mount.file_system == "cgroup2" and not controllers)
        or (
            mount.file_system == "cgroup"
            and controller in {*controllers.split(",")} & {*mount.options}
        )
        if Path(path).is_relative_to(mount.source)
        for own in [Path(mount.point, os.path.relpath(path, mount.source))]
        for each in (own, *own.parents)
        if each.is_relative_to(mount.point)
    ]


def _memory_limit(directory: Path) -> int:
    limits = (
        _number(directory / "memory.max"),
        _number(directory / "memory.limit_in_bytes"),
        # v1 also tells of ancestors that a container cannot see.
        _number(directory / "memory.stat", "hierarchical_memory_limit"),
    )
    return min(filter(None, limits), default=_NO_LIMIT)


def _number(file: Path, key: str = "") -> int:
    """0 if there is none. v2 writes "max" for no limit."""
    try:
        words = file.read_text().split()
        return int(words[words.index(key) + 1 if key else 0])
    except (OSError, ValueError, IndexError):
        return 0
