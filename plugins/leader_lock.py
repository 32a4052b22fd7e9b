"""Which of two overlapping instances does a job that only one may do."""

import os
from pathlib import Path

from chassis.files import inode_of, try_lock


class LeaderLock:
    """A file lock: the kernel passes it on when its holder dies."""

    def __init__(self, path: Path) -> None:
        self.trouble = ""  # why nobody can have it
        self._path = path
        self._lock: int | None = None

    @property
    def is_ours(self) -> bool:
        return self._lock is not None

    def take(self) -> bool:
        if self._lock is not None and os.fstat(self._lock).st_ino != inode_of(str(self._path)):
            self.close()  # The file was removed, so the other instance may lock a new one.
        if self._lock is None:
            try:
                self._lock, self.trouble = try_lock(self._path), ""
            except OSError as error:
                self.trouble = f"cannot write to {self._path.parent}: {error.strerror}"
        return self.is_ours

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None
