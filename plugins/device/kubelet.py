"""The way to the kubelet, which all the plugins of a process share.

Were each to probe and register for itself, a process that is short of CPU would finish none.
"""

import asyncio
import contextlib
import os
import weakref
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from chassis.files import connect_error
from chassis.process.backoff import Backoff
from chassis.process.wakeup import Wakeup
from chassis.process.watching import DirectoryWatcher

# For what no event announces, such as a file system mounted over the directory.
LOOK_AGAIN_AFTER = 2.0
# A pod bound while the kubelet was down fails for good unless we register within 0.5 s.
_LONGEST_PROBE_INTERVAL = 0.1
_MOST_REGISTERING = 16


class PinnedFile:
    """A file held open, so that its inode number cannot pass to its replacement."""

    def __init__(self, path: Path) -> None:
        self._path = path
        descriptor = os.open(path, os.O_PATH)
        weakref.finalize(self, os.close, descriptor)
        self._status = os.fstat(descriptor)

    def replaced(self) -> bool:
        """True also if it is gone."""
        try:
            return not os.path.samestat(os.stat(self._path), self._status)
        except OSError:
            return True


class KubeletSocket:
    def __init__(self, path: Path, watcher: DirectoryWatcher) -> None:
        self._path, self.watcher = path, watcher
        self._pinned: PinnedFile | None = None
        self._is_absent = False
        self._refusal = ""
        self._is_probed = False
        self._probes = Backoff(first=0.001, cap=_LONGEST_PROBE_INTERVAL)
        self._directory_changed, self._news = Wakeup(), Wakeup()

    def on_directory_change(self) -> None:
        self._probes.reset()  # A new socket exists a moment before it listens.
        self._directory_changed.notify()

    async def accepting(self, on_refusal: Callable[[str], None]) -> PinnedFile:
        """Once it accepts, the kubelet has swept the directory, so a socket of ours will last."""
        while self._probe() or self._pinned is None:
            on_refusal(self._refusal)
            await (self._news.wait() if self._is_probed else self._probe_until_news())
        return self._pinned

    async def _probe_until_news(self) -> None:
        self._is_probed, refusal = True, self._refusal
        try:
            with self.watcher.alert():
                while self._refusal == refusal:
                    delay = LOOK_AGAIN_AFTER if self._is_absent else self._probes.next_delay()
                    await self._directory_changed.wait(delay)
                    self._probe()
        finally:
            self._is_probed = False
            self._news.notify()

    def _probe(self) -> str:
        """Why it does not accept; empty if it does."""
        try:
            if self._pinned is None or self._pinned.replaced():
                self._pinned = PinnedFile(self._path)
            if error := connect_error(self._path):
                raise error
            self._refusal = ""
        except OSError as error:
            self._refusal = f"{self._path}: {error.strerror}"
            self._is_absent = isinstance(error, FileNotFoundError)
        return self._refusal


class RegistrationQueue:
    """A few register at a time, in the catalog's order: those that pods hold come first."""

    def __init__(self) -> None:
        self.ranks: dict[str, int] = {}  # by resource
        self._waiting: dict[str, asyncio.Future[None]] = {}
        self._registering: set[str] = set()

    @contextlib.asynccontextmanager
    async def turn(self, resource: str) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        self._waiting[resource] = turn = loop.create_future()
        loop.call_soon(self._let_in)  # Those that the same event has woken are waiting by then.
        try:
            await turn
            yield
        finally:
            self._waiting.pop(resource, None)
            self._registering.discard(resource)
            self._let_in()

    def _let_in(self) -> None:
        while self._waiting and len(self._registering) < _MOST_REGISTERING:
            resource = min(self._waiting, key=lambda each: self.ranks.get(each, 0))
            if not (turn := self._waiting.pop(resource)).cancelled():
                self._registering.add(resource)
                turn.set_result(None)
