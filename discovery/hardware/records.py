"""Which device each of udevd's records was written for.

A record is filed under a device number. If udevd misses a removal, the record passes to the next
device with that number, label and all.
"""

import os
import re
import time
from pathlib import Path

from chassis.files import inode_of
from discovery.hardware.sysfs import read_attribute

RECORDS = "/run/udev/data"

# By record: the inode and time of the writing that we saw last, and its device's sysfs inode then.
Sightings = dict[str, tuple[int, int, int]]


def record_of_disk(number: int) -> str:
    return f"{RECORDS}/b{os.major(number)}:{os.minor(number)}"


class RecordOwners:
    def __init__(self, seen: Sightings) -> None:
        """`seen` is kept up to date, and should outlast a restart."""
        self.seen = seen
        self._started_at = time.time_ns()

    def copy(self) -> "RecordOwners":
        """For a reader in another thread."""
        return RecordOwners(dict(self.seen))

    def has_passed_on(self, syspath: str, subsystem: str, number: int) -> bool:
        name = f"{'b' if subsystem == 'block' else 'c'}{os.major(number)}:{os.minor(number)}"
        try:
            record = os.stat(f"{RECORDS}/{name}")
        except OSError:
            self.seen.pop(name, None)
            return False
        # The kernel gives each new device's directory a new inode.
        writing, inode = (record.st_ino, record.st_mtime_ns), inode_of(syspath)
        if self.seen.get(name, ())[:2] != writing:
            is_old = subsystem == "block" and record.st_mtime_ns < self._started_at
            self.seen[name] = (*writing, 0 if is_old and _is_unrecorded(syspath) else inode)
        return self.seen[name][2] != inode

    def forget_the_removed(self) -> None:
        for name in [name for name in self.seen if not os.path.exists(f"{RECORDS}/{name}")]:
            del self.seen[name]


def _is_unrecorded(syspath: str) -> bool:
    """Whether udevd has yet to see this disk, or the disk of this partition.

    The kernel numbers every disk anew, and one of udevd's links has the number.
    """
    disk = os.path.dirname(syspath) if os.path.exists(f"{syspath}/partition") else syspath
    try:
        record = Path(f"{RECORDS}/b{read_attribute(disk, 'dev')}").read_bytes()
    except OSError:
        return False
    recorded = re.search(rb"(?m)^S:disk/by-diskseq/(\d+)$", record)
    return bool(recorded and read_attribute(disk, "diskseq") not in (None, recorded[1].decode()))
