"""Threads that are there before they are needed: at the pids limit, no new one can start."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from chassis.kubelet.api import CHANNEL_OPTIONS


def reserve_threads(count: int) -> None:
    """For `asyncio.to_thread`. `count` is the most calls that may be blocked at once."""
    pool, all_started = ThreadPoolExecutor(count), threading.Event()
    try:
        for _ in range(count):
            pool.submit(all_started.wait)
    finally:
        all_started.set()
    asyncio.get_running_loop().set_default_executor(pool)


@functools.cache
def reserve_grpc_threads() -> object:
    """gRPC stops its threads with its last server or channel. This one is kept, and never dials."""
    return grpc.aio.insecure_channel("unix:/", CHANNEL_OPTIONS)
