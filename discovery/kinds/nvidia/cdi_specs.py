"""The CDI names that the node's specs have. NVIDIA's tools write those, and we only read them."""

import contextlib
import os
import re
from pathlib import Path

import msgspec
import yaml

from chassis.files import list_directory

STATIC_DIRECTORY = Path("/etc/cdi")
_READ_EVERY = 1.0
_GPU_NODE = re.compile(r"nvidia\d+")

Names = frozenset[tuple[str, str]]  # see `GpuReading.cdi_names`


class _Node(msgspec.Struct):
    path: str
    hostPath: str = ""


class _Edits(msgspec.Struct):
    deviceNodes: list[_Node] = []


class _Device(msgspec.Struct):
    name: str
    containerEdits: _Edits = msgspec.field(default_factory=_Edits)

    @property
    def gpu_node(self) -> str:
        names = (os.path.basename(n.hostPath or n.path) for n in self.containerEdits.deviceNodes)
        return next(filter(_GPU_NODE.fullmatch, names), "")


class _Spec(msgspec.Struct):
    kind: str
    devices: list[_Device]


class CdiSpecs:
    def __init__(self, dynamic_directory: Path) -> None:
        self._directories = STATIC_DIRECTORY, dynamic_directory
        self._files: dict[tuple[Path, int, int], Names] = {}
        self._names: Names = frozenset()
        self._read_at = 0.0

    def names(self, now: float) -> Names:
        if now >= self._read_at:
            self._read_at, before, self._files = now + _READ_EVERY, self._files, {}
            for path in (each / name for each in self._directories for name in _specs_in(each)):
                with contextlib.suppress(OSError):
                    status = os.stat(path)
                    key = path, status.st_ino, status.st_ctime_ns
                    self._files[key] = before[key] if key in before else _names_in(path)
            self._names = frozenset().union(*self._files.values())
        return self._names


def _specs_in(directory: Path) -> list[str]:
    return [name for name in list_directory(directory) if name.endswith((".json", ".yaml"))]


def _names_in(path: Path) -> Names:
    """A runtime passes over a file that it cannot read, too."""
    data = path.read_bytes()
    try:
        if path.suffix == ".json":
            spec = msgspec.json.decode(data, type=_Spec)
        else:
            spec = msgspec.convert(yaml.load(data, yaml.CBaseLoader), _Spec)
    except (msgspec.DecodeError, yaml.YAMLError):
        return frozenset()
    return frozenset((f"{spec.kind}={device.name}", device.gpu_node) for device in spec.devices)
