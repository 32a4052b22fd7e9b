"""Killing a process whose loop no longer turns, and none that is only starved or frozen with us.

Each loop keeps up a `Pulse`. A process that spins is ended by a kernel timer on its own CPU time.
One that is stopped or blocked cannot act, so others judge it, each with a `Patrol`.
"""

import contextlib
import ctypes
import functools
import os
import signal
import time
from pathlib import Path

from loguru import logger

from chassis.files import list_directory
from chassis.process.stalls import Stall, state_and_parent, wants_cpu
from chassis.settings import RuntimeDirectory

LIBC = ctypes.CDLL(None, use_errno=True)

TIMEOUT = 9
BEAT_EVERY = 2.0

_SIGEV_SIGNAL = 0
# Before glibc 2.34, timers live in librt.
_TIMERS = LIBC if hasattr(LIBC, "timer_create") else ctypes.CDLL("librt.so.1", use_errno=True)


class _SignalEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("padding", ctypes.c_byte * 64),
    )


class Pulse:
    """Timers do not survive a fork, so each process makes its own."""

    def __init__(self, runtime: RuntimeDirectory) -> None:
        self._path = runtime.pulse(os.getpid())
        self._timer = ctypes.c_void_p()
        # A spinning process may never run a handler.
        event = _SignalEvent(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
        if _TIMERS.timer_create(
            time.CLOCK_PROCESS_CPUTIME_ID, ctypes.byref(event), ctypes.byref(self._timer)
        ):
            raise OSError(ctypes.get_errno(), f"timer_create: {os.strerror(ctypes.get_errno())}")
        self._once_after_timeout = (ctypes.c_long * 4)(0, 0, TIMEOUT, 0)
        self.beat()

    def beat(self) -> bool:
        """False if it could not be shown. Nor can the others' be then, so do not judge them."""
        _TIMERS.timer_settime(self._timer, 0, self._once_after_timeout, None)
        try:
            try:
                os.utime(self._path)
            except FileNotFoundError:
                self._path.parent.mkdir(exist_ok=True)
                self._path.touch()
        except OSError:
            return False
        return True


class Patrol:
    """Over supervisord and its children. The kernel keeps even SIGKILL from a PID 1."""

    def __init__(self, runtime: RuntimeDirectory, supervisord: int, *, of_children: bool) -> None:
        self._of_children = of_children
        self._runtime = runtime
        self._supervisord = supervisord
        self._stalls: dict[str, Stall] = {}
        self._killed: set[str] = set()
        self.has_suspects = False

    def look(self) -> None:
        self.has_suspects = False
        names = [str(self._supervisord)]
        if self._of_children:
            names = [each for each in list_directory(self._runtime.pulses) if each.isdecimal()]
        self._stalls = {name: self._stalls.get(name) or self._follow(int(name)) for name in names}
        self._killed.intersection_update(self._stalls)
        for name, stall in self._stalls.items():
            if (seconds := stall.seconds()) <= BEAT_EVERY + 1:
                continue
            self.has_suspects = True
            pid, (state, parent) = int(name), state_and_parent(f"/proc/{name}")
            with contextlib.suppress(OSError):
                if state == "Z" or self._supervisord not in (pid, parent):
                    self._runtime.pulse(pid).unlink()
                elif seconds >= TIMEOUT and name not in self._killed:
                    self._killed.add(name)
                    title = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0]
                    logger.warning(
                        "a process is stuck; killing it", pid=pid, title=os.fsdecode(title)
                    )
                    os.kill(pid, signal.SIGKILL)

    def _follow(self, pid: int) -> Stall:
        return Stall(
            functools.partial(wants_cpu, pid), self._runtime.pulse(pid), after=BEAT_EVERY + 1
        )
