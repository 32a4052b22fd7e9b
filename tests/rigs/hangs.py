"""Ways to hold up a process of ours from the outside."""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from tests.rigs.procfs import pidfd_of
from tests.rigs.waiting import wait_until

_PTRACE_SEIZE, _PTRACE_INTERRUPT = 0x4206, 0x4207


def state_of(pid):
    """The main thread's letter, as ps shows it. "Z" also once it has been reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) in "TZ", f"{pid} to stop")


@contextlib.contextmanager
def frozen(pid):
    freeze(pid)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def jam_loop(pid):
    """Hold the main thread for good. The others run on, so sockets still accept and answer."""
    held = Future()

    def hold():
        libc = ctypes.CDLL(None, use_errno=True)
        with open(pidfd_of(pid), "rb") as life:
            failed = any(
                libc.ptrace(request, pid, None, None)
                for request in (_PTRACE_SEIZE, _PTRACE_INTERRUPT)
            )
            held.set_result(os.strerror(ctypes.get_errno()) if failed else "")
            if not failed:
                select.select([life], [], [])  # Its parent hears of its death once we have left.

    threading.Thread(target=hold, daemon=True).start()
    assert not held.result(), f"ptrace: {held.result()}"
    wait_until(lambda: state_of(pid) in "tZ", f"the loop of {pid} to stop")


def slow_down_reads(paths, delay, start_reader):
    """Make the first open of each file take `delay`, as on sick hardware. Returns after the last.

    An open waits for whoever has a lease on the file.
    """
    with contextlib.ExitStack() as files:
        leased = [files.enter_context(open(path, "rb")) for path in paths]
        for file in leased:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end us.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        start_reader()
        while leased:
            wanted = wait_until(
                lambda: [f for f in leased if fcntl.fcntl(f, fcntl.F_GETLEASE) != fcntl.F_WRLCK],
                "the next read",
            )[0]
            time.sleep(delay)
            leased.remove(wanted)
            wanted.close()
