"""Keeping each bound volume's link on its own disk.

The kubelet maps whatever the link leads to. udevd gives a partition's link to any copy of it, and
while udevd is down a link passes to the next disk with the same kernel name.
"""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from chassis.files import inode_of
from chassis.state.volumes import Volume
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity
from discovery.hardware.records import record_of_disk
from discovery.hardware.volume_disks import LinkedDisks, LinkRecords, OwnDisk

_RECORDED_WITHIN = 2.0  # udevd makes a link a moment before its record.


class Mending(NamedTuple):
    volume: str
    led_to: str  # a node; empty if we had removed the link
    leads_to: str  # empty if the link is removed
    failure: str = ""


class VolumeLinks:
    def __init__(self, read_disk: Callable[[int], Device | None]) -> None:
        self.disks: dict[str, LinkedDisks] = {}  # by volume
        self._records = LinkRecords(read_disk)
        self._links: dict[tuple[str, str], _Link] = {}  # by volume and path

    def mend(self, volumes: Iterable[Volume]) -> list[Mending]:
        self._links = {
            (v.name, v.path): self._links.get((v.name, v.path)) or _Link(v, Identity(*v.identity))
            for v in volumes
            if v.is_ours and v.was_bound and v.identity
        }
        self.disks = {}
        # The links are noted before the records, so that one which udevd makes meanwhile is left.
        made_at = {path: _made_at(path) for _, path in self._links}
        try:
            recorded = self._records.disks_with(made_at.keys()) if made_at else {}
        except OSError:
            return []
        mendings = []
        for (name, path), link in self._links.items():
            self.disks[name] = disks = link.disk.among(recorded[path])
            if disks.copies:
                self._records.doubt(disks.copies)
            mendings.append(link.mend(disks, made_at[path]))
        return list(filter(None, mendings))


class _Link:
    def __init__(self, volume: Volume, identity: Identity) -> None:
        self.disk = OwnDisk(identity)
        self._volume, self._path = volume.name, volume.path
        self._nodes: set[int] = set()  # their inodes, when the disk last had a record
        self._is_removed = False

    def mend(self, disks: LinkedDisks, made_at: float | None) -> Mending | None:
        self._nodes = {each.node_inode for each in disks.own} or self._nodes
        self._is_removed &= made_at is None
        own = next(filter(_is_present, disks.own), None)
        # A link that udevd has removed stays so: its disk may be about to go.
        if not (self._leads_astray(disks, made_at) if made_at else own and self._is_removed):
            return None
        led_to = os.path.realpath(self._path) if made_at else ""
        mending = Mending(self._volume, led_to, own.node if own else "")
        try:
            if _made_at(self._path) != made_at:
                return None
            if own:
                _point(Path(self._path), own.node)
            # If the disk has gone meanwhile, udevd may be done with it already.
            if not (own and _is_present(own)):
                Path(self._path).unlink(missing_ok=True)
                self._is_removed = True
        except OSError as error:
            return mending._replace(failure=error.strerror or str(error))
        return mending

    def _leads_astray(self, disks: LinkedDisks, made_at: float) -> bool:
        try:
            node = os.stat(self._path)
        except OSError:
            return False
        if any(each.number == node.st_rdev for each in disks.own):
            return False
        if any(each.number == node.st_rdev for each in disks.copies):
            return True
        if abs(time.time() - made_at) < _RECORDED_WITHIN:
            return False
        # The lack of a record proves nothing, as after `udevadm info --cleanup-db`.
        if self._nodes:
            return node.st_ino not in self._nodes
        return os.path.exists(record_of_disk(node.st_rdev))


def _made_at(link: str) -> float | None:
    try:
        return os.lstat(link).st_mtime if os.path.islink(link) else None
    except OSError:
        return None


def _is_present(disk: Device) -> bool:
    return bool(disk.node_inode) and inode_of(disk.node) == disk.node_inode


def _point(link: Path, node: str) -> None:
    link.parent.mkdir(exist_ok=True)  # udevd removes a folder that is empty.
    draft = link.with_name(f".#devherd{link.name}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(os.path.relpath(node, link.parent))
    draft.replace(link)
