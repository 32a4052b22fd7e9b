"""Copies of the state files in the runtime directory.

If the host removes a state directory that is mounted into our container, nothing can be written to
it until the container is restarted. The copies carry the state through that restart. They also
stand in for a removed file until it has been written again.
"""

import contextlib
import os
import shutil
import threading
from pathlib import Path

from loguru import logger

from chassis.files import list_directory, write_atomically
from chassis.settings import RuntimeDirectory

_TO_RESTORE = "restore"
directories: list[Path] = []  # one in the service, and none in a command
_turn = threading.Lock()


def keep_in(runtime: RuntimeDirectory) -> None:
    directories[:] = [runtime.state_copies]


def keep(name: str, data: bytes) -> None:
    for directory in directories:
        with _turn, contextlib.suppress(OSError):
            directory.mkdir(exist_ok=True)
            write_atomically(directory / name, data)


def restore_at_next_start(runtime: RuntimeDirectory) -> None:
    with contextlib.suppress(OSError):
        (runtime.state_copies / _TO_RESTORE).touch()


def start_with(runtime: RuntimeDirectory, state_dir: Path) -> None:
    """Any other start drops them: whoever removed the state while we were down meant it."""
    names = list_directory(runtime.state_copies)
    lost = [n for n in names if n.endswith(".json") and not os.path.exists(state_dir / n)]
    if lost and _TO_RESTORE in names:
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in lost:
                data = (runtime.state_copies / name).read_bytes()
                write_atomically(state_dir / name, data, durable=True)
        except OSError as error:
            logger.warning("cannot restore the state", directory=state_dir, reason=error.strerror)
        else:
            logger.warning("the state was removed; written again", files=",".join(lost))
    shutil.rmtree(runtime.state_copies, ignore_errors=True)
