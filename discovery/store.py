"""The state file: the catalog's memory, kept through restarts and reboots.

Serving never waits for it and never depends on it.
"""

import asyncio
import os
import time
from pathlib import Path

from loguru import logger
from pydantic import BaseModel, ValidationError

from chassis.bell import Bell
from chassis.files import set_aside, write_atomically
from chassis.names import resource_fault
from discovery.catalog.entries import Memory
from discovery.migration import upgraded
from discovery.model import Notice
from discovery.stored import StoredMemory

FILE_NAME = "catalog.json"
FORMAT = 2
_RETRY_AFTER = 2.0


class _Header(BaseModel):
    format: int


class UnusableState(Exception):
    pass


def encode(memory: Memory, clock_offset: float) -> bytes:
    """`clock_offset` is Unix time less monotonic time."""
    return StoredMemory.of(memory, clock_offset).model_dump_json(exclude_defaults=True).encode()


def decode(data: bytes, clock_offset: float, now: float) -> Memory:
    try:
        if (found := _Header.model_validate_json(data).format) not in (1, FORMAT):
            raise UnusableState(f"it has format {found}, and this release reads up to {FORMAT}")
        stored = upgraded(data) if found == 1 else StoredMemory.model_validate_json(data)
    except ValidationError as error:
        raise UnusableState(f"it is corrupt ({error.errors()[0]['msg']})") from error
    if any(resource_fault(name) for name in stored.resources):
        raise UnusableState("it is corrupt (a resource name is invalid)")
    return stored.as_memory(clock_offset, now)


class Store:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE_NAME
        self._clock_offset = time.time() - time.monotonic()
        self._bell = Bell()
        self._outdated = False
        self._written = b""
        self._must_set_aside = False
        self._load_notice: Notice | None = None
        self._write_notice: Notice | None = None

    @property
    def notices(self) -> set[Notice]:
        return {notice for notice in (self._load_notice, self._write_notice) if notice}

    def load(self) -> Memory:
        """Changes nothing on disk: a file that is of no use is set aside by the first save."""
        try:
            self._written = self._path.read_bytes()
            return decode(self._written, self._clock_offset, time.monotonic())
        except (FileNotFoundError, NotADirectoryError):
            return Memory()
        except (OSError, UnusableState) as error:
            self._must_set_aside, self._written = True, b""
            detail = f"{self._path}: {error}; it is kept beside the new one"
            self._load_notice = Notice("the state file is set aside", detail)
            return Memory()

    def save_soon(self) -> None:
        self._outdated = True
        self._bell.ring()

    async def keep_saved(self, memory: Memory, on_change: Bell) -> None:
        while True:
            await self._bell.wait_for(lambda: self._outdated)
            self._outdated = False
            data = encode(memory, self._clock_offset)
            if data == self._written and not self._write_notice:
                continue
            try:
                await asyncio.to_thread(self._write, data)  # A sick disk must not stall the loop.
            except OSError as error:
                detail = f"{self._path}: {error.strerror}; departed devices are not remembered"
                self._write_notice = Notice("cannot save the state", detail)
                self._outdated = True
                on_change.ring()
                await asyncio.sleep(_RETRY_AFTER)
            else:
                if self._write_notice:
                    self._write_notice = None
                    logger.info("the state is saved again")
                    on_change.ring()

    def _write(self, data: bytes) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._must_set_aside and os.path.lexists(self._path):
            set_aside(self._path)
        self._must_set_aside = False
        write_atomically(self._path, data, durable=True)
        self._written = data
