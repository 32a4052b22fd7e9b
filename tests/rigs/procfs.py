"""What /proc says of a process."""

import contextlib
import ctypes
import os
from pathlib import Path

_PIDFD_OPEN = 434


def pidfd_of(pid):
    """conda-forge's Python has no os.pidfd_open."""
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def is_alive(pid):
    try:
        return field(pid, "State")[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split(":")[1].strip() for line in lines if line.startswith(f"{name}:"))


def signals(pid, name):
    """The numbers in a mask such as SigCgt."""
    mask = int(field(pid, name), 16)
    return {number for number in range(1, 32) if mask >> (number - 1) & 1}


def descriptors(pid):
    """What each descriptor leads to."""
    found = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(entry.name)] = os.readlink(entry)
    return found


def proportional_mib(pid):
    """PSS: a page that several processes share counts in part for each."""
    return _rolled_up(pid, "Pss")


def anonymous_mib(pid):
    """The part of PSS that is not a file's, which the kernel could drop and read again."""
    return _rolled_up(pid, "Pss_Anon")


def private_mib(pid):
    """What would be freed if it went."""
    return _rolled_up(pid, "Private_Dirty")


def _rolled_up(pid, name):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) / 1024
