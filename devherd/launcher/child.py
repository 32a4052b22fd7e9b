"""Running a child in a forked copy of supervisord, where its code is already loaded."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from typing import NoReturn

from inotify_simple import INotify

from chassis.process.garbage import trim_heap
from chassis.process.immortal import immortalize_loaded_objects
from chassis.process.lifecycle import COLLECT_AFTER
from chassis.settings import Settings
from devherd.launcher.roles import run_role

_MOST_DESCRIPTORS = 32  # The template has a handful.
_PRELOADED = ("plugins.device.host", "discovery.main", "devherd.keeper.main")


def preload() -> None:
    """Importing starts no thread, and makes no gRPC or ZeroMQ object: those cannot be forked."""
    for module in _PRELOADED:
        importlib.import_module(module)
    with contextlib.suppress(OSError):  # The first one runs ldconfig.
        INotify().close()
    # A collection empties the free lists, whose scattered pages each child would write to.
    gc.freeze()  # Imports leave no garbage, so it need not look at anything.
    gc.collect()
    gc.unfreeze()
    immortalize_loaded_objects()
    trim_heap()
    gc.freeze()  # Or the first collection in each child would copy every page.
    gc.set_threshold(COLLECT_AFTER)


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """Around a fork: until the child has handlers of its own, a signal for it would run ours."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def shed_supervisord(*, keeping: int, at: int) -> None:
    """Shed what exec would have shed, but for one descriptor. Signals stay blocked."""
    # Collecting one of supervisord's objects would close a descriptor that is ours by then.
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    os.dup2(keeping, at)
    os.closerange(at + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def become(role: list[str], settings: Settings, stdin: int, stdout: int) -> NoReturn:
    code = 1
    try:
        os.setpgrp()  # Ctrl-C is for supervisord, which stops us in order.
        for standard, ours in enumerate((stdin, stdout, stdout)):
            os.dup2(ours, standard)
        os.closerange(3, _MOST_DESCRIPTORS)
        code = run_role(role, settings)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)  # Unwinding would run supervisord's own clean-up.
