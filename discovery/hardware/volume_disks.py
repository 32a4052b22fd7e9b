"""Which of the disks that udevd gives a bound volume's link to is the volume's own."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Set
from pathlib import Path
from typing import NamedTuple

from chassis.files import inode_of
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity, backing_of, identity_of
from discovery.hardware.records import RECORDS

_OF_A_DISK = re.compile(r"b\d+:\d+")  # eudev's drafts lie beside the records.
_CLOCK_TICK = 0.05


class LinkedDisks(NamedTuple):
    own: tuple[Device, ...]  # its paths, the best first; empty if it is gone, or cannot be told
    copies: tuple[Device, ...]


class LinkRecords:
    def __init__(self, read_disk: Callable[[int], Device | None]) -> None:
        self._read_disk = read_disk
        self._links: dict[tuple[str, int], list[str]] = {}  # by a record's name and inode
        self._read_as_of: float | None = None
        self._readings: dict[tuple[str, int, int], Device | None] = {}

    def disks_with(self, paths: Set[str]) -> dict[str, list[Device]]:
        """Raises OSError."""
        self._read_records()
        earlier, self._readings = self._readings, {}
        found: dict[str, list[Device]] = {path: [] for path in paths}
        for (name, inode), links in self._links.items():
            if paths.isdisjoint(links):
                continue
            key = name, inode, inode_of(f"/sys/dev/block/{name[1:]}")
            number = os.makedev(*map(int, name[1:].split(":")))
            if disk := earlier.get(key) or self._read_disk(number):
                self._readings[key] = disk
                # The reading has no links if the record was written for an earlier disk.
                for path in paths & set(disk.links):
                    found[path].append(disk)
        return found

    def _read_records(self) -> None:
        """The folder has thousands, and udevd changes one only by putting another in its place."""
        if (changed_at := os.stat(RECORDS).st_mtime) == self._read_as_of:
            return
        is_settled = time.time() - changed_at > _CLOCK_TICK  # Or the next may have the same time.
        with os.scandir(RECORDS) as entries:
            records = [(e.name, e.inode()) for e in entries if _OF_A_DISK.fullmatch(e.name)]
        known = self._links
        self._links = {key: known[key] if key in known else _links_in(key[0]) for key in records}
        self._read_as_of = changed_at if is_settled else None

    def doubt(self, disks: tuple[Device, ...]) -> None:
        """They are read again next time: a serial number that could not be read makes a copy."""
        self._readings = {key: each for key, each in self._readings.items() if each not in disks}


class OwnDisk:
    """A copy of a disk with no serial number differs only in its place, and a disk can move."""

    def __init__(self, stored: Identity) -> None:
        self._stored = stored
        self._own: Identity | None = None
        self._copies: set[Identity] = set()  # those that have been beside it, and are still there

    def among(self, disks: list[Device]) -> LinkedDisks:
        identity = self._which_of(
            {i for i in map(identity_of, disks) if i.name == self._stored.name}
        )
        over = [each for each in disks if self._is_over_it(each)]
        own = (*over, *(each for each in disks if identity_of(each) == identity))
        return LinkedDisks(own, tuple(each for each in disks if each not in own))

    def _which_of(self, twins: set[Identity]) -> Identity | None:
        self._copies &= twins
        if self._own not in twins:
            others = twins - self._copies
            alone = next(iter(others)) if len(others) == 1 else None
            self._own = self._stored if self._stored in others else alone
        if self._own != self._stored and self._stored in twins:
            return None  # Either it has moved and a copy has its place, or the copy came first.
        if self._own:
            self._copies = twins - {self._own}
        return self._own

    def _is_over_it(self, disk: Device) -> bool:
        """As multipath's device is over each of its paths."""
        ours, below = self._stored.name, (each.name for each in backing_of(disk))
        return any(ours == each or ours.endswith(f" of {each}") for each in below)


def _links_in(record: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        lines = os.fsdecode(Path(RECORDS, record).read_bytes()).split("\n")
        return [f"/dev/{line[2:]}" for line in lines if line.startswith("S:disk/")]
    return []
