"""Telling a process that is stuck from one that only waits for its turn on a CPU."""

import os
import select
import time
from collections.abc import Callable
from pathlib import Path
from socket import socket

from chassis.files import list_directory

# Time that the observer has not seen pass does not count: it may have been frozen too.
_LONGEST_STEP = 2.5
_LOOK_EVERY = 0.25


class Stall:
    """For how long a process has shown no sign of life, though nothing kept it from running."""

    def __init__(
        self, is_excused: Callable[[], bool], pulse: Path | None, after: float = 0
    ) -> None:
        """`pulse` is a file that it keeps touching. It needs no excuse until `after` seconds."""
        self._is_excused, self._pulse, self._after = is_excused, pulse, after
        self._beat = self._read_pulse()
        self._looked_at = time.monotonic()
        self._seconds = 0.0

    def seconds(self) -> float:
        """Call it every second or two."""
        before, self._looked_at = self._looked_at, time.monotonic()
        if (beat := self._read_pulse()) != self._beat:
            self._beat, self._seconds = beat, 0.0
        elif self._seconds < self._after or not self._is_excused():
            self._seconds += min(self._looked_at - before, _LONGEST_STEP)
        return self._seconds

    def _read_pulse(self) -> int:
        try:
            return os.stat(self._pulse).st_mtime_ns if self._pulse else 0
        except OSError:
            return 0


def wait_for_answer(connection: socket, has_waited_enough: Callable[[], bool]) -> None:
    """Until there is something to read. Raises TimeoutError."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    while not poll.poll(_LOOK_EVERY * 1000):
        if has_waited_enough():
            raise TimeoutError("no answer")


def wants_cpu(pid: int) -> bool:
    """Whether a thread of it runs, or would if it were let. The others may wait for that one."""
    tasks = f"/proc/{pid}/task"
    return any(state_and_parent(f"{tasks}/{each}")[0] == "R" for each in list_directory(tasks))


def state_and_parent(process: str) -> tuple[str, int]:
    """Of a directory in /proc. The state is the letter that ps shows, and empty if it is gone."""
    try:
        state, parent, *_ = Path(process, "stat").read_bytes().rpartition(b") ")[2].split()
    except (OSError, ValueError):
        return "", 0
    return state.decode(), int(parent)


def cpu_seconds(pid: int) -> float:
    """What it has used so far; 0 if it is gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    except (OSError, IndexError):
        return 0.0
