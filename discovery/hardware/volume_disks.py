"""Which of the disks that udevd gives one link to is a volume's own, and which are copies."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable, Set
from pathlib import Path
from typing import NamedTuple

from chassis.files import inode_of
from chassis.state.volumes import Volume
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity, Place, Places, backing_of, identity_of
from discovery.hardware.records import RECORDS, record_of_disk
from discovery.hardware.titles import serial_of

_OF_A_DISK = re.compile(r"b\d+:\d+")  # eudev's drafts lie beside the records.
_CLOCK_TICK = 0.05


class LinkedDisks(NamedTuple):
    own: tuple[Device, ...]  # its paths, the best first; empty if it is gone, or cannot be told
    copies: tuple[Device, ...]
    other_places: tuple[str, ...] = ()  # of the copies that differ from it in nothing else


class VolumeDisks:
    def __init__(self, read_disk: Callable[[int], Device | None], places: Places) -> None:
        self._records, self._places = _LinkRecords(read_disk), places
        self._disks: dict[tuple[str, str], OwnDisk] = {}  # by a volume's name and UID

    def of(self, volumes: Iterable[Volume], known: list[Device]) -> dict[str, LinkedDisks]:
        """By the name of each that a devherd has made here. Its maker may have been removed."""
        before, self._disks, found = self._disks, {}, {}
        made = [(v, Identity(*v.identity)) for v in volumes if v.identity and not v.other_node]
        recorded = self._records.disks_with({v.found_by for v, _ in made}) if made else {}
        for volume, identity in made:
            # Only its own devherd knows whether it has had a copy.
            first = Place(identity.place, is_fixed=not volume.is_ours)
            key, place = (volume.name, volume.uid), self._places.get(volume.uid, first)
            # Until it is made, a volume follows its disk.
            kept = before.get(key) if volume.uid else None
            self._disks[key] = disk = kept or OwnDisk(identity, place)
            if volume.moved_to:
                disk.place = Place(volume.moved_to, is_fixed=True)
            # An upgrade of udev can rename a link.
            unlinked = (each for each in known if identity_of(each).name == identity.name)
            found[volume.name] = disk.among(
                recorded[volume.found_by] or [*filter(_is_present, unlinked)]
            )
            if volume.is_ours and volume.uid and disk.place != place:
                self._places[volume.uid] = disk.place
        for _, uid in before.keys() - self._disks.keys():
            self._places.pop(uid, None)
        # They are read again next time: a serial number that could not be read makes a copy.
        self._records.forget([copy for each in found.values() for copy in each.copies])
        return found


class _LinkRecords:
    def __init__(self, read_disk: Callable[[int], Device | None]) -> None:
        self._read_disk = read_disk
        self._links: dict[tuple[str, int], list[str]] = {}  # by a record's name and inode
        self._read_as_of: float | None = None
        self._readings: dict[tuple[str, int, int], Device] = {}

    def disks_with(self, paths: Set[str]) -> dict[str, list[Device]]:
        with contextlib.suppress(OSError):
            self._read_records()
        earlier = self._readings
        # The lack of a record proves nothing, as after `udevadm info --cleanup-db`.
        self._readings = {k: disk for k, disk in earlier.items() if _has_lost_its_record(disk)}
        for (name, inode), links in self._links.items():
            if paths.isdisjoint(links):
                continue
            key = name, inode, inode_of(f"/sys/dev/block/{name[1:]}")
            number = os.makedev(*map(int, name[1:].split(":")))
            known = earlier.get(key)
            disk = known if known and _is_present(known) else self._read_disk(number)
            if disk and disk.node_inode:
                self._readings[key] = disk
        found: dict[str, list[Device]] = {path: [] for path in paths}
        # A reading has no links if the record was written for an earlier disk.
        for disk in self._readings.values():
            for path in paths & set(disk.links):
                found[path].append(disk)
        return found

    def _read_records(self) -> None:
        """The folder has thousands, and udevd changes one only by putting another in its place."""
        if (changed_at := os.stat(RECORDS).st_mtime) == self._read_as_of:
            return
        is_settled = time.time() - changed_at > _CLOCK_TICK  # Or the next may have the same time.
        with os.scandir(RECORDS) as entries:
            records = sorted((e.name, e.inode()) for e in entries if _OF_A_DISK.fullmatch(e.name))
        known = self._links
        self._links = {key: known[key] if key in known else _links_in(key[0]) for key in records}
        self._read_as_of = changed_at if is_settled else None

    def forget(self, disks: list[Device]) -> None:
        self._readings = {key: each for key, each in self._readings.items() if each not in disks}


class OwnDisk:
    """A copy can differ only in its place, as serial numbers are missing or repeated.

    So a disk may move only if it has a serial number, and no such copy has ever been seen.
    """

    def __init__(self, stored: Identity, place: Place | None = None) -> None:
        self.place = place or Place(stored.place)
        self._stored = stored
        self._own: Identity | None = None

    def among(self, disks: list[Device]) -> LinkedDisks:
        alike = [each for each in disks if identity_of(each).name == self._stored.name]
        self._follow({identity_of(each).place for each in alike if self._has_its_serial(each)})
        twins, placed = set(map(identity_of, alike)), self._stored._replace(place=self.place.name)
        # A place that is only a kernel name may be the copy's after a reboot.
        is_told = not placed.place.startswith("/") or len(twins) == 1 or placed == self._own
        identity = self._own = placed if placed in twins and is_told else None
        over = [each for each in disks if self._is_over_it(each)]
        own = (*over, *(each for each in disks if identity_of(each) == identity))
        copies = tuple(each for each in disks if each not in own)
        return LinkedDisks(own, copies, tuple(sorted(each.place for each in twins - {identity})))

    def _follow(self, places: set[str]) -> None:
        if len(places) > 1:
            self.place = self.place._replace(is_fixed=True)
        elif places and not self.place.is_fixed:
            self.place = Place(places.pop())

    def _has_its_serial(self, disk: Device) -> bool:
        """One that only udevd knows is no part of a partition's name, but of its place."""
        serial, (name, place) = serial_of(disk.whole or disk), self._stored
        return bool(disk.serial or disk.wwid or (serial and f" {serial} " in f"{name} {place} "))

    def _is_over_it(self, disk: Device) -> bool:
        """As multipath's device is over each of its paths."""
        ours, below = self._stored.name, (each.name for each in backing_of(disk))
        return any(ours == each or ours.endswith(f" of {each}") for each in below)


def _is_present(disk: Device) -> bool:
    """The next disk with its kernel name gets a new node."""
    return bool(disk.node_inode) and inode_of(disk.node) == disk.node_inode


def _has_lost_its_record(disk: Device) -> bool:
    return not os.path.exists(record_of_disk(disk.number)) and _is_present(disk)


def _links_in(record: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        lines = os.fsdecode(Path(RECORDS, record).read_bytes()).split("\n")
        return [f"/dev/{line[2:]}" for line in lines if line.startswith("S:disk/")]
    return []
