"""Cheap signs that the host's use of disks may have changed. Reading it all takes far longer."""

import contextlib
import os
import select

from chassis.files import list_directory
from discovery.hardware.host_use_reader import WITNESSES, holders_among, registered_names
from discovery.hardware.records import RECORDS
from discovery.hardware.sysfs import BLOCK, read_attribute

_KERNEL = "/sys/kernel"
# The kernel sends some events before it is done, and a folder's time is coarse.
_SETTLED_AFTER = 1.5
_READ_ANYWAY_EVERY = 10.0


class HostUseSigns:
    def __init__(self) -> None:
        self._tables: select.poll | None = None
        self.forget()

    def forget(self) -> None:
        self._signs: object = None
        self._changed_at = self._read_at = 0.0

    def call_for_reading(self, now: float) -> bool:
        # A loop device, a mapping and a disk each come and go with an event.
        if not (events := read_attribute(_KERNEL, "uevent_seqnum")):
            return True
        holders = [*holders_among(list_directory(BLOCK))]
        signs = events, registered_names(), holders, _records_changed_at()
        if self._has_table_changed() or signs != self._signs:
            self._signs, self._changed_at = signs, now
        if now > self._changed_at + _SETTLED_AFTER and now < self._read_at + _READ_ANYWAY_EVERY:
            return False
        self._read_at = now
        return True

    def _has_table_changed(self) -> bool:
        """The kernel tells each reader once of a mount, an unmount, or a change of swap."""
        if self._tables is None:
            self._tables = select.poll()
            for table in ("/proc/swaps", *(f"{each}/mountinfo" for each in WITNESSES)):
                with contextlib.suppress(OSError):
                    self._tables.register(os.open(table, os.O_RDONLY), select.POLLPRI)
        return bool(self._tables.poll(0))


def _records_changed_at() -> int:
    with contextlib.suppress(OSError):
        return os.stat(RECORDS).st_mtime_ns
    return 0
