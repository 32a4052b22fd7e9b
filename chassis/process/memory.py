"""How much memory the tree needs, and how much its cgroup allows."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from chassis.names import DRA
from chassis.process.mounts import read_mounts
from chassis.text import counted

MIB = 1024 * 1024
# What a cgroup must allow, in MiB: kernel memory and some room for library code included.
_BASE = 87
_PER_PROCESS = 12.0  # After the soak, which unshares more pages than the benchmark does.
_PER_SHARED_RESOURCE = 0.5
# cgroup v1 shows "no limit" as a number near 2**63.
_NO_LIMIT = 2**60


class Helper(NamedTuple):
    """A process that runs beside the plugins while the config needs it."""

    role: str
    title: str
    mib: int
    without_it: str  # the warning for when it does not fit


# Its resources share its process, and are not counted.
DRA_DRIVER = Helper(DRA, "the DRA driver", mib=32, without_it="the DRA driver is not started")


def needed_mib(resources: int, *, shared: bool, helpers: Sequence[Helper] = ()) -> int:
    plugins = (
        _PER_PROCESS + _PER_SHARED_RESOURCE * resources if shared else _PER_PROCESS * resources
    )
    return math.ceil(_BASE + plugins + sum(each.mib for each in helpers))


@dataclass(frozen=True)
class Budget:
    limit_mib: int | None
    shared: bool
    helpers: Sequence[Helper] = ()

    def needed_mib(self, resources: int) -> int:
        return needed_mib(resources, shared=self.shared, helpers=self.helpers)

    def fits(self, resources: int) -> bool:
        return self.limit_mib is None or self.needed_mib(resources) <= self.limit_mib

    def advice(self, resources: int) -> str:
        needed = self.needed_mib(resources)
        parts = (
            [counted(resources, "resource")] if resources or DRA_DRIVER not in self.helpers else []
        )
        text = f"allow {needed}Mi for {' and '.join(parts + [each.title for each in self.helpers])}"
        if (less := replace(self, shared=True).needed_mib(resources)) < needed:
            text += f", or {less}Mi with --isolation shared"
        return text

    def shortfall(self, resources: int) -> str:
        return f"the memory limit of {self.limit_mib}Mi is too small; {self.advice(resources)}"


def memory_limit_mib(process: Path = Path("/proc/self")) -> int | None:
    """The lowest limit on our cgroup and its ancestors, under cgroup v1 or v2."""
    limits = []
    for directory, top in _memory_cgroups(process):
        for each in (directory, *directory.parents):
            if each.is_relative_to(top):
                limits += [_number(each / "memory.max"), _number(each / "memory.limit_in_bytes")]
        # v1 also tells of ancestors that a container cannot see.
        limits.append(_number(directory / "memory.stat", key="hierarchical_memory_limit"))
    lowest = min((limit for limit in limits if limit is not None), default=_NO_LIMIT)
    return lowest // MIB if lowest < _NO_LIMIT else None


def _memory_cgroups(process: Path) -> list[tuple[Path, Path]]:
    """Our cgroup's directory, and the mount point that it is under."""
    try:
        memberships = [line.split(":", 2) for line in (process / "cgroup").read_text().splitlines()]
    except OSError:
        return []
    return [
        (Path(mount.point, os.path.relpath(path, mount.source)), Path(mount.point))
        for _, controllers, path in memberships
        for mount in read_mounts(process)
        if Path(path).is_relative_to(mount.source)
        and (
            (mount.file_system == "cgroup2" and not controllers)
            or (
                mount.file_system == "cgroup"
                and "memory" in controllers.split(",")
                and "memory" in mount.options
            )
        )
    ]


def _number(file: Path, key: str = "") -> int | None:
    try:
        words = file.read_text().split()
        return int(words[words.index(key) + 1 if key else 0])
    except (OSError, ValueError, IndexError):  # v2 writes "max" for no limit.
        return None
