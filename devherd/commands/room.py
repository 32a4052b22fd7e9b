"""Keeping a command from getting the service killed, when both are under one memory limit."""

import contextlib
import os
import time
from collections.abc import Iterator

from chassis.errors import UserError
from chassis.files import connect_error, try_lock
from chassis.process.cgroup import free_memory_mib
from chassis.process.memory import LARGE_COMMAND_MIB
from chassis.settings import RuntimeDirectory

_PATIENCE = 60.0
# A command has about 8 MiB of its share by the time that it asks.
_NEEDED_MIB = LARGE_COMMAND_MIB - 8
_LOOK_EVERY = 0.05


def go_first_if_memory_runs_out() -> None:
    """Under cgroup v1 the kernel then kills this command, and not the service beside it."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def has_room() -> bool:
    """For a command that can do without, and must not wait."""
    return (free := free_memory_mib()) is None or free >= _NEEDED_MIB


@contextlib.contextmanager
def room_to_load(runtime: RuntimeDirectory) -> Iterator[None]:
    """Around the imports. With room for only one such command, the next waits for its end."""
    if connect_error(runtime.supervisor_socket) or free_memory_mib() is None:
        yield
        return
    from chassis.process.huge_pages import refuse_huge_pages  # Thin commands do without ctypes.

    refuse_huge_pages()
    lock = _wait_for_turn(runtime)
    if (free := free_memory_mib() or 0) < _NEEDED_MIB:
        os.close(lock)
        raise UserError(
            f"this command needs {_NEEDED_MIB}Mi more, and the memory limit leaves {free}Mi; "
            "run it outside devherd's container, or raise the limit as `devherd status` advises"
        )
    yield
    if free >= 2 * LARGE_COMMAND_MIB:
        os.close(lock)


def _wait_for_turn(runtime: RuntimeDirectory) -> int:
    deadline = time.monotonic() + _PATIENCE
    while (lock := try_lock(runtime.lock("commands"))) is None:
        if time.monotonic() > deadline:
            raise UserError("the memory limit has no room for this command until another has ended")
        time.sleep(_LOOK_EVERY)
    return lock
