"""Writing state without holding up the loop, whatever the disk does."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from loguru import logger

from chassis.process.wakeup import Wakeup, until_tick
from chassis.state.file import StateFile

T = TypeVar("T")
BLOCKED_AFTER = 3.0
_LOOK_EVERY = 2.0
_LOSS_SHOWN_FOR = 300.0


class Trouble(NamedTuple):
    message: str  # fixed text
    detail: str

    def __str__(self) -> str:
        return f"{self.message}: {self.detail}"


def blocked(path: Path) -> Trouble:
    return Trouble("writing to the state directory is slow or blocked", f"{path} is not saved yet")


def removed(path: Path) -> Trouble:
    return Trouble("a state file was removed", f"{path} is written again")


async def in_thread(work: Callable[[], T], on_blocked: Callable[[], None]) -> T:
    running = asyncio.ensure_future(asyncio.to_thread(work))
    timer = asyncio.get_running_loop().call_later(BLOCKED_AFTER, on_blocked)
    try:
        return await running
    finally:
        timer.cancel()


class KeptFile(Generic[T]):
    """A file that one process keeps equal to the newest content, also when it is removed.

    One write runs at a time, so an older content can never land on a newer one.
    """

    def __init__(self, file: StateFile[T], read: T | None) -> None:
        """`read` is what the file was found to hold."""
        self._file = file
        self._written = self._wanted = read
        self._wakeup = Wakeup()
        self._trouble: Trouble | None = None
        self._lost_at = float("-inf")

    @property
    def troubles(self) -> list[Trouble]:
        was_lost = time.monotonic() < self._lost_at + _LOSS_SHOWN_FOR
        return [*filter(None, [self._trouble]), *[removed(self._file.path)] * was_lost]

    def set(self, content: T) -> None:
        if content != self._wanted:
            self._wanted = content
            self._wakeup.notify()

    async def keep(self) -> None:
        if self._written is not None:
            self._file.copy(self._written)
        while True:
            if (content := self._wanted) is not None:
                await self._bring_to(content)
            if self._trouble:
                await asyncio.sleep(_LOOK_EVERY)
            elif self._wanted is content:
                await self._wakeup.wait(until_tick(_LOOK_EVERY))

    async def _bring_to(self, content: T) -> None:
        path = self._file.path

        def write_if_due() -> None:
            if self._written is not None and not path.exists():
                self._written, self._lost_at = None, time.monotonic()
            if content is not self._written or had_failed:
                try:
                    self._file.write(content)
                except OSError:
                    self._file.copy(content)
                    raise
                self._written = content

        def on_blocked() -> None:
            self._trouble = blocked(path)

        had_failed = self._trouble is not None
        try:
            await in_thread(write_if_due, on_blocked)
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", error)
            self._trouble = Trouble("cannot save the state", f"{path}: {why}")
        else:
            if self._trouble:
                logger.info("the state is saved again", file=path)
            self._trouble = None
