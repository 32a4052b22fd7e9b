"""Keeping each bound volume's link on its own disk.

The kubelet maps whatever the link leads to. udevd gives a partition's link to any copy of it, and
while udevd is down a link passes to the next disk with the same kernel name.
"""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from chassis.files import inode_of
from chassis.state.volumes import Volume
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity, backing_of, identity_of
from discovery.hardware.records import RECORDS

_RECORDED_WITHIN = 2.0  # udevd makes a link a moment before its record.


class LinkedDisks(NamedTuple):
    """Those that udevd has recorded with one volume's link."""

    own: tuple[Device, ...]  # the paths to its disk; empty if that is gone, or cannot be told.
    copies: tuple[Device, ...]


class Mending(NamedTuple):
    volume: Volume
    led_to: str  # a node
    leads_to: str  # empty if the link is removed
    failure: str = ""


@dataclass
class _Seen:
    """A copy of a disk with no serial number differs only in its place, and a disk can move."""

    own: Identity | None = None  # as it was when it was last alone
    copies: set[Identity] = field(default_factory=set)  # those that have been beside it


class VolumeLinks:
    def __init__(self, read_disk: Callable[[int], Device | None]) -> None:
        self.disks: dict[str, LinkedDisks] = {}  # by volume
        self._read_disk = read_disk
        self._links: dict[tuple[str, int], list[str]] = {}  # by a record's name and inode
        self._readings: dict[tuple[str, int, int], Device | None] = {}
        self._seen: dict[str, _Seen] = {}  # by volume

    def mend(self, volumes: Iterable[Volume]) -> list[Mending]:
        bound = [each for each in volumes if each.is_ours and each.was_bound and each.identity]
        self._seen = {each.name: self._seen.get(each.name) or _Seen() for each in bound}
        if not bound or not os.path.isdir(RECORDS):
            self.disks = {}
            return []
        # A link is noted before the records, so that one which udevd makes meanwhile is left.
        links = {each.name: _link_at(each.path) for each in bound}
        recorded = self._recorded_with({each.path for each in bound})
        self.disks = {each.name: self._sorted(each, recorded[each.path]) for each in bound}
        mendings = (_mend(each, links[each.name], self.disks[each.name]) for each in bound)
        return list(filter(None, mendings))

    def _recorded_with(self, paths: set[str]) -> dict[str, list[Device]]:
        records = []
        with contextlib.suppress(OSError), os.scandir(RECORDS) as entries:
            records = [(each.name, each.inode()) for each in entries if each.name.startswith("b")]
        known, earlier, self._readings = self._links, self._readings, {}
        self._links = {key: known[key] if key in known else _links_in(key[0]) for key in records}
        found: dict[str, list[Device]] = {path: [] for path in paths}
        for (name, inode), links in self._links.items():
            if paths.isdisjoint(links):
                continue
            key = name, inode, inode_of(f"/sys/dev/block/{name[1:]}")
            number = os.makedev(*map(int, name[1:].split(":")))
            if disk := earlier.get(key) or self._read_disk(number):
                self._readings[key] = disk
                # The reading has no links if the record was written for an earlier disk.
                for path in paths.intersection(disk.links):
                    found[path].append(disk)
        return found

    def _sorted(self, volume: Volume, disks: list[Device]) -> LinkedDisks:
        name, seen = volume.identity[0] if volume.identity else "", self._seen[volume.name]
        twins = {identity for identity in map(identity_of, disks) if identity.name == name}
        if seen.own in twins:
            seen.copies |= twins - {seen.own}
        elif len(twins := twins - seen.copies) == 1:
            seen.own = twins.pop()
        own = [each for each in disks if identity_of(each) == seen.own or _is_over(each, name)]
        return LinkedDisks(tuple(own), tuple(each for each in disks if each not in own))


def _is_over(disk: Device, identity_name: str) -> bool:
    """As multipath's device is over each of its paths."""
    names = (each.name for each in backing_of(disk))
    return any(identity_name == each or identity_name.endswith(f" of {each}") for each in names)


def _links_in(record: str) -> list[str]:
    try:
        lines = os.fsdecode(Path(RECORDS, record).read_bytes()).split("\n")
    except OSError:
        return []
    return [f"/dev/{line[2:]}" for line in lines if line.startswith("S:disk/")]


def _link_at(path: str) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if stat.S_ISLNK(status.st_mode) else None


def _mend(volume: Volume, link: os.stat_result | None, disks: LinkedDisks) -> Mending | None:
    """Never makes a link where there is none: udevd may just have removed it, with its disk."""
    path = volume.path
    try:
        number = os.stat(path).st_rdev
    except OSError:
        return None
    if link is None or any(each.number == number for each in disks.own):
        return None
    is_a_copys = any(each.number == number for each in disks.copies)
    if not is_a_copys and abs(time.time() - link.st_mtime) < _RECORDED_WITHIN:
        return None
    own = next(filter(_is_present, disks.own), None)
    mending = Mending(volume, os.path.realpath(path), own.node if own else "")
    try:
        if os.lstat(path).st_mtime_ns != link.st_mtime_ns:
            return None
        if own:
            _point(Path(path), own.node)
        # If the disk has gone meanwhile, udevd may be done with it already.
        if not (own and _is_present(own)):
            os.unlink(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        return mending._replace(failure=error.strerror or str(error))
    return mending


def _is_present(disk: Device) -> bool:
    return bool(disk.node_inode) and inode_of(disk.node) == disk.node_inode


def _point(link: Path, node: str) -> None:
    draft = link.with_name(f".#devherd{link.name}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(os.path.relpath(node, link.parent))
    draft.replace(link)
