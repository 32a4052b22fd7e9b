"""Noticing that a directory is mounted from a place that the host no longer uses."""

import os
from pathlib import Path

from chassis.process.mounts import MountEntry, read_mounts


class PluginMount:
    """A bind mount stays with its source when that is deleted or renamed on the host.

    The kubelet then makes a new directory, which nothing in here can reach.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = Path(os.path.realpath(directory))
        self._point, self._source = self._mount(read_mounts())

    def trouble(self, table: list[MountEntry]) -> str | None:
        if self._source == "/":  # A whole file system has no name to lose.
            return None
        point, source = self._mount(table)
        if source.endswith("//deleted"):
            return f"{point} is mounted from {source.removesuffix('//deleted')}, which was deleted"
        if point == self._point and source != self._source:
            return f"{point} is mounted from {self._source}, which was renamed to {source}"
        # systemd's ReadWritePaths= mounts a directory on itself, and the mount goes when it does.
        if point in self._point.parents and os.statvfs(point).f_flag & os.ST_RDONLY:
            return f"{self._point} is no longer mounted, and what lies under it is read-only"
        return None

    def _mount(self, table: list[MountEntry]) -> tuple[Path, str]:
        """The mount that holds the directory, and its source within its file system."""
        found = Path("/"), "/"
        for mount in table:
            is_above = f"{self._directory}/".startswith(f"{mount.point.rstrip('/')}/")
            if is_above and len(mount.point) >= len(str(found[0])):
                found = Path(mount.point), mount.source
        return found
