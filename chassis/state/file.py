"""A file in the state directory: its format, migration, lock, atomic write and setting aside."""

import contextlib
import fcntl
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from chassis.files import open_lock, write_atomically
from chassis.state import copies

T = TypeVar("T")
MOST_SET_ASIDE = 3


class UnusableState(Exception):
    """Such as a file from a later release."""


class CorruptState(UnusableState):
    """No release will ever read it."""


class _Envelope(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class StateFile(Generic[T]):
    """A JSON object with the key `format` and the fields of `model`.

    Two instances overlap during an upgrade. Whoever changes what it has read must hold the lock.
    """

    path: Path
    model: type[T]
    format: int
    # By earlier format: from such a file's content to today's model.
    migrations: Mapping[int, Callable[[bytes], T]] = field(default_factory=dict)
    is_durable: bool = True  # through a power cut

    def read(self) -> T | None:
        """None if there is no file. Raises UnusableState or OSError, and changes nothing."""
        try:
            data = self.path.read_bytes()
            found = msgspec.json.decode(data, type=_Envelope).format
            if found == self.format:
                return msgspec.json.decode(data, type=self.model)
            if found in self.migrations:
                return self.migrations[found](data)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise CorruptState(f"{self.path} is corrupt ({error})") from error
        reads = f"up to {self.format}" if self.migrations else self.format
        raise UnusableState(f"{self.path} has format {found}, and this release reads {reads}")

    def read_copy(self) -> T | None:
        """What the service last had in it. For when the file has been removed."""
        for directory in copies.directories:
            with contextlib.suppress(UnusableState, OSError):
                return replace(self, path=directory / self.path.name).read()
        return None

    def write(self, content: T) -> None:
        """A file that is of no use is kept beside the new one, with the last few before it."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self.read()
        except (UnusableState, OSError):
            self._set_aside()
        write_atomically(self.path, data := self._encoded(content), durable=self.is_durable)
        copies.keep(self.path.name, data)

    def copy(self, content: T) -> None:
        """Only to the runtime directory. For content that holds whether or not it is written."""
        copies.keep(self.path.name, self._encoded(content))

    @contextlib.contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Without `wait`, raises BlockingIOError if another has the lock."""
        with open(open_lock(self.lock_path), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def _encoded(self, content: T) -> bytes:
        return msgspec.json.encode({"format": self.format, **msgspec.to_builtins(content)})

    def _set_aside(self) -> None:
        self.path.rename(f"{self.path}.set-aside-{time.time_ns()}")
        for old in sorted(self.path.parent.glob(f"{self.path.name}.set-aside-*"))[:-MOST_SET_ASIDE]:
            with contextlib.suppress(OSError):
                old.unlink()
