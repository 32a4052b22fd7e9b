"""Following what the cluster process knows of PersistentVolumes."""

import contextlib
import math
import os
from collections.abc import Mapping, Set

from chassis.settings import Settings
from chassis.state.volumes import FILE_NAME, read_volumes
from discovery.hardware.scanner import Scanner
from discovery.hardware.volumes import Volumes

_FIRST_ANSWER_WITHIN = 10.0


class VolumeFollower:
    def __init__(self, settings: Settings, offered_before: Mapping[str, Set[str]]) -> None:
        self._state_dir, self._has_writer = settings.state_dir, settings.uses_cluster
        self._copy = settings.runtime_dir.state_copies / FILE_NAME
        self._writing: tuple[int, int] | None = None
        self._patient_until = math.inf
        self._latest = Volumes(is_awaited=settings.uses_cluster, offered_before=offered_before)
        self._handed: Volumes | None = None
        self._read()

    def hand_to(self, scanner: Scanner, now: float) -> None:
        if self._has_writer:
            self._read_if_changed()
        if self._latest.is_awaited and scanner.needs_volumes:
            self._patient_until = min(self._patient_until, now + _FIRST_ANSWER_WITHIN)
            if now >= self._patient_until:
                self._latest = Volumes()
        if self._latest is not self._handed:
            self._handed = self._latest
            scanner.take_volumes(self._latest)

    def _read_if_changed(self) -> None:
        with contextlib.suppress(OSError):
            status = os.stat(self._copy)
            if (writing := (status.st_ino, status.st_mtime_ns)) != self._writing:
                self._writing = writing
                self._read()

    def _read(self) -> None:
        if stored := read_volumes(self._state_dir):
            self._latest = Volumes(stored.by_name)
