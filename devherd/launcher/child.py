"""Running a child in the forked copy of supervisord, where its code is already loaded."""

import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from typing import NoReturn

from chassis.settings import Settings
from devherd.processes import run_role

_PRELOADED = ("plugins.device.host", "discovery.main", "devherd.keeper.main")


def preload() -> None:
    """Importing starts no thread, and makes no gRPC or ZeroMQ object: those cannot be forked."""
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.collect()
    gc.freeze()  # Or the first collection in each child would copy every page.


def become(role: list[str], environment: Mapping[str, str]) -> NoReturn:
    """Shed what exec would have shed, and run the role. Signals are blocked throughout."""
    code = 1
    try:
        # Collecting one of supervisord's objects would close a descriptor that is ours by then.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.environ.update(environment)
        code = run_role(role, Settings.resolve())
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)  # Unwinding would run supervisord's own clean-up.
