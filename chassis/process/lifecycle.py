"""The life of a supervised process: title, logging, signals, watchdog and exit code."""

import asyncio
import contextlib
import ctypes
import gc
import os
import select
import signal
from collections.abc import Callable, Coroutine

from loguru import logger
from setproctitle import setproctitle

from chassis.errors import UserError
from chassis.names import DISCOVERY, KEEPER
from chassis.process import logs, watchdog
from chassis.process.reports import count_start
from chassis.process.wakeup import until_tick
from chassis.settings import Settings
from chassis.state import copies

_PR_SET_PDEATHSIG = 1
COLLECT_AFTER = 700  # objects: the default of Python 3.11
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_ON_PATROL = (DISCOVERY, KEEPER)  # They watch supervisord, which watches all the others.

Main = Callable[[], Coroutine[None, None, None]]


def run(main: Main, *, name: str, title: str, settings: Settings) -> int:
    """Run `main` until a signal cancels it. Any other end is a crash, logged as one line."""
    setproctitle(f"devherd: {title}")
    gc.set_threshold(COLLECT_AFTER)
    # Python puts off a full collection until the heap has grown by a quarter since the last one.
    # With all our code counted in that, garbage would pile up for MiB. This one finds it empty.
    gc.freeze()
    gc.collect()
    logs.configure(name, settings.log_level)
    if "SUPERVISOR_ENABLED" in os.environ:
        _die_with_supervisord()
    count_start(settings.runtime_dir, name)
    copies.keep_in(settings.runtime_dir)
    try:
        # asyncio.run would start a thread to end the others, and wait for any that is blocked.
        asyncio.new_event_loop().run_until_complete(_supervised(main, name, settings))
    except UserError as error:
        logger.error("cannot start", reason=str(error))
        return error.exit_code
    except Exception:
        logger.exception("crashed")
        return 1
    return 0


def die_with_parent() -> None:
    watchdog.LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _die_with_supervisord() -> None:
    die_with_parent()
    # If it died before that call, the far end of our stdin has closed.
    stdin = select.poll()
    stdin.register(0, select.POLLHUP)
    if stdin.poll(0):
        os._exit(1)


async def _supervised(main: Main, name: str, settings: Settings) -> None:
    pulse, patrol = watchdog.Pulse(settings.runtime_dir), None
    # Only plain supervisord sets the variable, and it watches nobody.
    is_plain = "SUPERVISOR_PROCESS_NAME" in os.environ
    if is_plain or (name in _ON_PATROL and "SUPERVISOR_ENABLED" in os.environ):
        patrol = watchdog.Patrol(settings.runtime_dir, os.getppid(), of_children=is_plain)
    work = asyncio.create_task(main(), name="main")

    def stop() -> None:
        if not work.cancelling():  # A second signal must not cut the clean-up short.
            work.cancel()

    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    # The launcher blocks them all across the fork. SIGHUP waits for a role that handles it.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGHUP})
    while not work.done():
        await asyncio.wait([work], timeout=until_tick(watchdog.BEAT_EVERY))
        if pulse.beat() and patrol:
            patrol.look()
    with contextlib.suppress(asyncio.CancelledError):
        work.result()
        raise RuntimeError("the main task returned")
