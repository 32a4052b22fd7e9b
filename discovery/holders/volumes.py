"""Following what the cluster process knows of PersistentVolumes."""

import contextlib
import math
import os

from chassis.settings import Settings
from chassis.state.volumes import FILE_NAME, Volume, read_volumes
from discovery.catalog.memory import Memory
from discovery.hardware.scanner import Scanner

_FIRST_ANSWER_WITHIN = 10.0
_DISK_IDENTITIES = ("disk ", "partition ", "volume ")


class VolumeFollower:
    def __init__(self, settings: Settings, remembered: Memory) -> None:
        self._known: dict[str, Volume] = {}  # by name
        self._state_dir = settings.state_dir
        self._copy = settings.runtime_dir.state_copies / FILE_NAME
        self._writing: tuple[int, int] | None = None
        # Disks that we offered before may have pods waiting, which the kubelet would reject.
        may_wait = settings.uses_cluster and not _has_disks(remembered)
        self._patient_until = math.inf if may_wait else 0.0
        self._read()

    def hand_to(self, scanner: Scanner, now: float) -> None:
        with contextlib.suppress(OSError):
            status = os.stat(self._copy)
            if (writing := (status.st_ino, status.st_mtime_ns)) != self._writing:
                self._writing = writing
                self._read()
        if scanner.needs_volumes:
            self._patient_until = min(self._patient_until, now + _FIRST_ANSWER_WITHIN)
        scanner.take_volumes(self._known, is_awaited=now < self._patient_until)

    def _read(self) -> None:
        if stored := read_volumes(self._state_dir):
            self._known, self._patient_until = {each.name: each for each in stored.volumes}, 0.0


def _has_disks(memory: Memory) -> bool:
    units = (each.unit for known in memory.resources.values() for each in known.units.values())
    return any(each.name.startswith(_DISK_IDENTITIES) for u in units for each in u.footprint.own)
