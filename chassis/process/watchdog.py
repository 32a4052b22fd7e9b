"""A kernel timer that kills this process unless its loop keeps pushing the timer back.

It sends SIGKILL because a stopped process ignores SIGALRM, and a spinning one may never run a
handler. Timers do not survive a fork, so each process makes its own.
"""

import ctypes
import os
import signal
import time

LIBC = ctypes.CDLL(None, use_errno=True)

TIMEOUT = 10
# Often enough that a loop starved of CPU for several seconds still makes it.
PUSH_INTERVAL = 2.0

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


class Watchdog:
    def __init__(self) -> None:
        self._timer = ctypes.c_void_p()
        event = _SignalEvent(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
        if _TIMERS.timer_create(
            time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer)
        ):
            raise OSError(ctypes.get_errno(), f"timer_create: {os.strerror(ctypes.get_errno())}")
        self._once_after_timeout = (ctypes.c_long * 4)(0, 0, TIMEOUT, 0)
        self.push_back()

    def push_back(self) -> None:
        _TIMERS.timer_settime(self._timer, 0, self._once_after_timeout, None)
