"""Noticing that the plugin directory is mounted from a place that the kubelet no longer uses."""

import os
import re
from pathlib import Path

_ESCAPE = re.compile(rb"\\([0-7]{3})")


class PluginMount:
    """A bind mount stays with its source when that is deleted or renamed on the host.

    The kubelet then makes a new directory, which nothing in here can reach.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = Path(os.path.realpath(directory))
        self._point, self._source = self._mount()

    def trouble(self) -> str | None:
        if self._source == "/":  # A whole file system has no name to lose.
            return None
        point, source = self._mount()
        if source.endswith("//deleted"):
            return f"{point} is mounted from {source.removesuffix('//deleted')}, which was deleted"
        if point == self._point and source != self._source:
            return f"{point} is mounted from {self._source}, which was renamed to {source}"
        return None

    def _mount(self) -> tuple[Path, str]:
        """The mount that holds the directory, and its source within its file system."""
        found = Path("/"), "/"
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            source, point = (_unescaped(field) for field in line.split(b" ")[3:5])
            is_above = f"{self._directory}/".startswith(f"{point.rstrip('/')}/")
            if is_above and len(point) >= len(str(found[0])):
                found = Path(point), source
        return found


def _unescaped(field: bytes) -> str:
    return os.fsdecode(_ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), field))
