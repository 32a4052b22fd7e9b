"""The lock on the folder of volume links. While nobody shares it, nobody is keeping them true.

Whoever then gets it for themselves removes the links: the chart's second container, the systemd
unit after a stop, or a discovery that is starting. The first two use flock(1).
"""

import contextlib
import fcntl
import os

from chassis.state.volumes import LINKS


class LinkLock:
    def __init__(self) -> None:
        self._folder: int | None = None

    def hold(self) -> bool:
        """False in the moment when the links are being removed. Raises OSError."""
        if self._folder is None or not os.fstat(self._folder).st_nlink:
            self.release()
            os.makedirs(LINKS, exist_ok=True)
            with contextlib.suppress(BlockingIOError):
                self._folder = _locked_folder(fcntl.LOCK_SH)
        return self._folder is not None

    def release(self) -> None:
        if self._folder is not None:
            os.close(self._folder)
            self._folder = None


def remove_abandoned_links() -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := _locked_folder(fcntl.LOCK_EX))
        for name in os.listdir(folder):
            os.unlink(name, dir_fd=folder)


def _locked_folder(mode: int) -> int:
    folder = os.open(LINKS, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, mode | fcntl.LOCK_NB)
    except OSError:
        os.close(folder)
        raise
    return folder
