"""Waking tasks that wait for some state to change."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Wakeup:
    """Wakes those who wait at the time. It carries no news: a waiter checks the state."""

    def __init__(self) -> None:
        self.count = 0  # of notifications, for one who was busy when some came
        self._waiters: dict[asyncio.Future[None], None] = {}  # woken in the order of waiting

    def notify(self) -> None:
        self.count += 1
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, _wake, waiter)
        self._waiters[waiter] = None
        try:
            await waiter
        finally:
            del self._waiters[waiter]
            if timer is not None:
                timer.cancel()

    async def wait_for(self, condition: Callable[[], T], timeout: float | None = None) -> T:
        """The first truthy value of `condition()`, or its last value once `timeout` has passed."""
        clock = asyncio.get_running_loop().time
        deadline = None if timeout is None else clock() + timeout
        while not (value := condition()) and (deadline is None or clock() < deadline):
            await self.wait(None if deadline is None else deadline - clock())
        return value


def next_tick(interval: float, after: float) -> float:
    """The clock's next multiple of `interval`, so that periodic jobs share a wake-up."""
    return (after // interval + 1) * interval


def until_tick(interval: float) -> float:
    now = time.monotonic()
    return next_tick(interval, now) - now


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
