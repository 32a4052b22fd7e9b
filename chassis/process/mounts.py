"""A process's mount table."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

_ESCAPE = re.compile(rb"\\([0-7]{3})")


@dataclass(frozen=True)
class MountEntry:
    device_number: str  # major:minor
    source: str  # the directory within its file system
    point: str
    file_system: str
    device: str
    options: tuple[str, ...]  # the file system's


def read_mounts(process: Path = Path("/proc/self")) -> list[MountEntry]:
    return list(_parsed((process / "mountinfo").read_bytes()))


@functools.lru_cache(maxsize=3)  # Discovery reads as many tables each second, mostly unchanged.
def _parsed(table: bytes) -> list[MountEntry]:
    entries = []
    for line in table.split(b"\n")[:-1]:
        of_mount, _, of_file_system = line.partition(b" - ")
        number, source, point = map(_unescaped, of_mount.split(b" ")[2:5])
        kind, device, options = map(_unescaped, of_file_system.split(b" ")[:3])
        entries.append(MountEntry(number, source, point, kind, device, tuple(options.split(","))))
    return entries


def _unescaped(field: bytes) -> str:
    return os.fsdecode(_ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), field))
