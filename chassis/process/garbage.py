"""Giving back memory that is no longer used."""

import asyncio
import gc

from chassis.process.wakeup import until_tick
from chassis.process.watchdog import LIBC

_EVERY = 4.0


async def keep_collecting() -> None:
    """For the process with a Kubernetes client, whose requests and connections leave cycles behind.

    Python waits for some 70,000 new objects before a full collection, and MiB of buffers pile up.
    """
    while True:
        await asyncio.sleep(until_tick(_EVERY))
        if any(gc.get_count()[1:]):  # Some work has been done since the last time.
            gc.collect()
            trim_heap()


def trim_heap() -> None:
    if hasattr(LIBC, "malloc_trim"):  # glibc's
        LIBC.malloc_trim(0)
