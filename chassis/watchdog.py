"""A kernel timer that kills this process unless its loop keeps pushing the timer back.

It sends SIGKILL because a stopped process ignores SIGALRM, and a spinning one may never run a
handler. Timers do not survive a fork, so each process makes its own.
"""

import ctypes
import os
import signal
import time

TIMEOUT = 10
# Often enough that a loop starved of CPU for several seconds still makes it.
PUSH_INTERVAL = 2.0

_SIGEV_SIGNAL = 0


class _SignalEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("padding", ctypes.c_byte * 64),
    )


class Watchdog:
    def __init__(self) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        # Before glibc 2.34, timers live in librt.
        has_timers = hasattr(libc, "timer_create")
        self._libc = libc if has_timers else ctypes.CDLL("librt.so.1", use_errno=True)
        self._timer = ctypes.c_void_p()
        event = _SignalEvent(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
        if self._libc.timer_create(
            time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer)
        ):
            raise OSError(ctypes.get_errno(), f"timer_create: {os.strerror(ctypes.get_errno())}")
        self._once_after_timeout = (ctypes.c_long * 4)(0, 0, TIMEOUT, 0)
        self.push_back()

    def push_back(self) -> None:
        self._libc.timer_settime(self._timer, 0, self._once_after_timeout, None)
