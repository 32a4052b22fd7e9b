"""catalog.json: the catalog's memory, kept through restarts and reboots.

Serving never waits for it and never depends on it.
"""

import asyncio
import time
from pathlib import Path

from loguru import logger

from chassis.process.wakeup import Wakeup
from chassis.state.file import StateFile, UnusableState
from discovery.catalog.memory import Memory
from discovery.catalog.migration import upgraded
from discovery.catalog.stored import StoredMemory
from discovery.hardware.records import RecordOwners
from discovery.rules.unit import Notice

FILE_NAME = "catalog.json"
_RETRY_AFTER = 2.0


def catalog_file(state_dir: Path) -> StateFile[StoredMemory]:
    return StateFile(state_dir / FILE_NAME, StoredMemory, format=2, migrations={1: upgraded})


class Store:
    def __init__(self, state_dir: Path) -> None:
        """Reads the file and changes nothing. One that is of no use is set aside by a save."""
        self._file = catalog_file(state_dir)
        self._clock_offset = time.time() - time.monotonic()
        self._wakeup = Wakeup()
        self._is_saved = False
        self._written: StoredMemory | None = None
        self._load_notice: Notice | None = None
        self._write_notice: Notice | None = None
        try:
            self._written = self._file.read()
        except (OSError, UnusableState) as error:
            detail = f"{error}; it is kept beside the new one"
            self._load_notice = Notice("the state file is set aside", detail)
        stored = self._written or StoredMemory({})
        self.memory = stored.as_memory(self._clock_offset, time.monotonic())  # as last given
        self.records = RecordOwners(dict(stored.udev_records))

    @property
    def notices(self) -> set[Notice]:
        return {notice for notice in (self._load_notice, self._write_notice) if notice}

    def save_soon(self, memory: Memory) -> None:
        has_same_records = self._written and self._written.udev_records == self.records.seen
        if memory != self.memory or not has_same_records:
            self._is_saved = False
            self._wakeup.notify()
        self.memory = memory

    async def keep_saved(self, on_change: Wakeup) -> None:
        while True:
            await self._wakeup.wait_for(lambda: not self._is_saved)
            self._is_saved = True
            stored = StoredMemory.of(self.memory, self.records.seen, self._clock_offset)
            if stored == self._written and not self._write_notice:
                continue
            try:
                # A sick disk must not stall the loop.
                await asyncio.to_thread(self._file.write, stored)
            except OSError as error:
                detail = f"{self._file.path}: {error.strerror}; departed devices are not remembered"
                self._write_notice = Notice("cannot save the state", detail)
                on_change.notify()
                self._is_saved = False
                await asyncio.sleep(_RETRY_AFTER)
            else:
                self._written = stored
                if self._write_notice:
                    self._write_notice = None
                    logger.info("the state is saved again")
                    on_change.notify()
