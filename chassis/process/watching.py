"""Learning that something in a directory may have changed: by inotify, else by polling."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Set
from pathlib import Path

from inotify_simple import Event, INotify, flags, parse_events
from loguru import logger

from chassis.files import list_directory, try_lock
from chassis.process.wakeup import Wakeup
from chassis.settings import RuntimeDirectory

NameFilter = Callable[[str], object]
Interests = Mapping[Path, NameFilter]

POLL_INTERVAL = 0.1
_RETRY_INOTIFY_AFTER = 10.0
_DEAF_PER_PROCESS = 0.002
_PIECE = 16384  # bytes

_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_ITSELF = flags.DELETE_SELF | flags.MOVE_SELF
_MAX_INSTANCES = Path("/proc/sys/fs/inotify/max_user_instances")


class DirectoryWatcher:
    """Calls `on_change` with the names of interest that came or went, or with none if any may have.

    The directories need not exist. Their ancestors are watched too, since a directory's own
    deletion is not reported while a socket is bound in it, and its creation never is.
    """

    def __init__(
        self,
        runtime: RuntimeDirectory,
        on_change: Callable[[Set[str]], None],
        *,
        deaf_after_noise: float = 0.0,
    ) -> None:
        self._deaf_after_noise = deaf_after_noise  # seconds; the events wait meanwhile
        self._deafness: asyncio.TimerHandle | None = None
        self._alerts = 0
        self._runtime = runtime
        self._on_change = on_change
        self._interests: Interests = {}
        self._names_on_the_way: set[str] = set()  # Only these can change what is to be watched.
        self._inotify: INotify | None = None
        self._slot: int | None = None
        self._filters: dict[int, list[NameFilter]] = {}
        self._fell_back = Wakeup()
        self._polling_since: float | None = None

    @property
    def method(self) -> str:
        return "inotify" if self._polling_since is None else "polling"

    def watch(self, interests: Interests) -> bool:
        """Replace the interests. True if a directory is newly watched: look at it again."""
        self._interests = interests
        self._names_on_the_way = {name for directory in interests for name in directory.parts}
        if not interests and self._inotify is None:
            return False
        return self._polling_since is None and self._arm()

    def catch_up(self) -> None:
        """Tell now of whatever has happened, even while deaf."""
        if self._inotify is not None:
            self._read(self._inotify)

    @contextlib.contextmanager
    def alert(self) -> Iterator[None]:
        """While an event is awaited: deafness is short, however many processes we are."""
        self._alerts += 1
        self._listen_again()
        try:
            yield
        finally:
            self._alerts -= 1

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        try:
            while True:
                since = await self._fell_back.wait_for(lambda: self._polling_since)
                await asyncio.sleep(POLL_INTERVAL)
                if since and clock() - since > _RETRY_INOTIFY_AFTER:
                    self._arm()
                self._on_change(frozenset())
        finally:
            self._close()

    def _arm(self) -> bool:
        try:
            added = self._add_watches(self._inotify or self._open())
        except OSError as error:
            self._close()
            if self._polling_since is None:
                logger.warning("no inotify; polling instead", reason=error, every=POLL_INTERVAL)
            self._polling_since = asyncio.get_running_loop().time()
            self._fell_back.notify()
            return True
        if self._polling_since is not None:
            logger.info("inotify is available again")
            self._polling_since = None
        return added

    def _open(self) -> INotify:
        self._slot = _take_slot(self._runtime)
        self._inotify = INotify(nonblocking=True)
        asyncio.get_running_loop().add_reader(self._inotify, self._read, self._inotify)
        return self._inotify

    def _close(self) -> None:
        if self._inotify is not None:
            asyncio.get_running_loop().remove_reader(self._inotify)
            self._inotify.close()
        if self._slot is not None:
            os.close(self._slot)
        self._inotify, self._slot, self._filters = None, None, {}

    def _add_watches(self, inotify: INotify) -> bool:
        wanted: dict[Path, list[NameFilter]] = {}
        for directory, accepts in self._interests.items():
            for child in reversed([directory, *directory.parents][:-1]):
                wanted.setdefault(child.parent, []).append(child.name.__eq__)
            wanted.setdefault(directory, []).append(accepts)
        before, self._filters = self._filters, {}
        # Parents come first, so a directory made meanwhile is either watched or announced.
        for directory, filters in wanted.items():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                watch = inotify.add_watch(directory, _NAMES | _ITSELF | flags.ONLYDIR)
                self._filters.setdefault(watch, []).extend(filters)
        for watch in before.keys() - self._filters.keys():
            with contextlib.suppress(OSError):  # The kernel drops a deleted directory's watch.
                inotify.rm_watch(watch)
        return bool(self._filters.keys() - before.keys())

    def _read(self, inotify: INotify) -> None:
        if inotify.closed:
            return
        events: set[Event] = set()
        has_read = False
        # In pieces: a full queue would take MiB, and the process would keep them.
        while data := _read_piece(inotify):
            has_read = True
            events.update(filter(self._matters, parse_events(data)))
            if len(data) < _PIECE // 2:  # That was all.
                break
        if any(event.mask & flags.Q_OVERFLOW for event in events):
            logger.warning("inotify overflowed; looking again")
        if any(not event.name or event.name in self._names_on_the_way for event in events):
            self._arm()
        if has_read and not events and self._deaf_after_noise:
            self._ignore_for_a_moment(inotify)
        if events:
            named = all(event.name for event in events)
            self._on_change({event.name for event in events} if named else frozenset())

    def _ignore_for_a_moment(self, inotify: INotify) -> None:
        """When all plugins register at once, each would be woken for every other's socket.

        That takes longer the more they are, so a pause in proportion wakes each only a few times.
        """
        loop = asyncio.get_running_loop()
        processes = 0 if self._alerts else len(list_directory(self._runtime.pulses))
        pause = max(self._deaf_after_noise, processes * _DEAF_PER_PROCESS)
        if loop.remove_reader(inotify):
            self._deafness = loop.call_later(pause, self._listen_again)

    def _listen_again(self) -> None:
        if self._deafness is not None:
            self._deafness.cancel()
            self._deafness = None
            if inotify := self._inotify:
                asyncio.get_running_loop().add_reader(inotify, self._read, inotify)

    def _matters(self, event: Event) -> bool:
        if (filters := self._filters.get(event.wd)) is None:
            return bool(event.mask & flags.Q_OVERFLOW)
        return not event.name or any(accepts(event.name) for accepts in filters)


def _read_piece(inotify: INotify) -> bytes:
    try:
        return os.read(inotify.fileno(), _PIECE)
    except BlockingIOError:
        return b""


def _take_slot(runtime: RuntimeDirectory) -> int:
    """Instances are counted per user across the node; all our processes share a quarter."""
    try:
        share = max(int(_MAX_INSTANCES.read_text()) // 4, 1)
    except (OSError, ValueError):
        share = 32
    for slot in range(share):
        if (lock := try_lock(runtime.lock(f"inotify-{slot}"))) is not None:
            return lock
    raise OSError(f"devherd has taken its share of inotify instances ({share})")
