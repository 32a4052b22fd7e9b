"""Making the template's memory such that its children write to as few of its pages as they can.

A page that a child writes to, if only to count a reference, is copied for that child.
"""

import asyncio
import gc
import sys

from chassis.process.watchdog import LIBC

_M_ARENA_MAX = -8
_SMALLEST_BLOCK = 24
_HOLES = 8192
# Python rewrites a function's bytecode in place on its eighth call.
_CALLS_TO_SETTLE = 10


def prepare_for_sharing() -> None:
    for _ in range(_CALLS_TO_SETTLE):
        asyncio.run(_use_the_loop())
    if hasattr(LIBC, "mallopt"):  # glibc's. Each of gRPC's threads would get a heap of its own.
        LIBC.mallopt(_M_ARENA_MAX, 1)
    # Each entry that a child replaced would release a name, on some far page.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    for _ in range(_HOLES):  # A child would fill them, at a page for each.
        LIBC.malloc(_SMALLEST_BLOCK)
    gc.freeze()


async def _use_the_loop() -> None:
    async with asyncio.TaskGroup() as tasks:
        await asyncio.wait([tasks.create_task(asyncio.sleep(1e-9))], timeout=1)
