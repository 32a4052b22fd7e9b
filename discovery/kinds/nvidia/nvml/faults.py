"""The state file of GPU faults. The helper adds to it, and `devherd clear-fault` takes from it.

A fault is kept as the whole GPU, since one that has fallen off the bus cannot be read again.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from loguru import logger

from chassis.state.file import StateFile, UnusableState
from chassis.state.writer import blocked, in_thread, removed
from discovery.kinds.nvidia.nvml.kernel import boot_id
from discovery.kinds.nvidia.readings import Gpu, Signs

FILE_NAME = "gpu-faults.json"
_WAIT_FOR_DISK = 0.5

Faults = dict[str, Gpu]  # by UUID


@dataclass(frozen=True)
class _Stored:
    boot_id: str
    gpus: list[Gpu]


def with_faults_of(other: Gpu | None, gpu: Gpu) -> Gpu:
    if other is None:
        return gpu
    return replace(
        gpu,
        xids=tuple(dict.fromkeys((*other.xids, *gpu.xids))),
        mig_xids=tuple(dict.fromkeys((*other.mig_xids, *gpu.mig_xids))),
        lost=gpu.lost or other.lost,
        signs=tuple(dict.fromkeys((*other.signs, *gpu.signs))),
        known_signs=other.known_signs if gpu.known_signs is None else gpu.known_signs,
    )


def with_signs(gpu: Gpu, signs: Signs, faults: Faults, *, was_heard: bool = False) -> Gpu | None:
    """Its new signs as a fault. None if NVML shows what it did before.

    If an Xid `was_heard`, that decides what the count of errors means, and for which MIG device.
    """
    known = (faults[gpu.uuid].known_signs if gpu.uuid in faults else None) or ()
    shown = tuple(filter(None, (*signs.of_state, signs.of_errors)))
    new = tuple(each for each in (signs.of_state if was_heard else shown) if each not in known)
    shown = shown if signs.are_complete else tuple(dict.fromkeys((*known, *shown)))
    return None if shown == known else replace(gpu, signs=new, known_signs=shown)


def merged(older: Faults, newer: Faults) -> Faults:
    return older | {uuid: with_faults_of(older.get(uuid), gpu) for uuid, gpu in newer.items()}


def _bare(gpu: Gpu) -> Gpu:
    return replace(gpu.without_faults(), known_signs=None)


class FaultFile:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        # Whatever loses the page cache clears the faults too.
        self._file = StateFile(self.path, _Stored, format=1, is_durable=False)
        self._boot_id = boot_id()

    def read(self) -> Faults:
        """Those of this boot."""
        stored = self._file.read()
        gpus = stored.gpus if stored and stored.boot_id == self._boot_id else ()
        return {gpu.uuid: gpu for gpu in gpus}

    def copy(self, faults: Faults) -> None:
        self._file.copy(_Stored(self._boot_id, list(faults.values())))

    @contextlib.contextmanager
    def editing(self) -> Iterator[Faults]:
        """Saves what the caller makes of them."""
        with self._file.locked():
            try:
                faults = self.read()
            except UnusableState:
                faults = {}
            yield faults
            self._file.write(_Stored(self._boot_id, list(faults.values())))


class FaultStore:
    """The faults in force: the file's, and those that could not be written to it yet."""

    def __init__(self, file: FaultFile, unsaved: Faults) -> None:
        self.unsaved = unsaved
        self.warning = ""
        self._file = file
        self._saved: Faults = {}
        self._must_write = False
        self._writing: asyncio.Task[None] | None = None

    @property
    def faults(self) -> Faults:
        return merged(self._saved, self.unsaved)

    def add(self, gpu: Gpu) -> bool:
        """Whether that is news. It is in force at once, and in the file after `save`."""
        self.read()  # The same fault may have been cleared a moment ago.
        before = self.faults.get(gpu.uuid)
        if before and with_faults_of(before, gpu) == with_faults_of(before, _bare(gpu)):
            return False
        self.unsaved = merged(self.unsaved, {gpu.uuid: gpu})
        return True

    def read(self) -> None:
        """`clear-fault` leaves a file behind, so one that is gone has been lost."""
        if self._writing:
            return
        try:
            if self._saved and not self._file.path.exists():
                self._lose(*removed(self._file.path))
            elif (found := self._file.read()) != self._saved:
                self._saved = found
                self._file.copy(found)
        except UnusableState as error:
            self._lose("the file of GPU faults is set aside", str(error))
        except OSError as error:
            self._fail(error)
        else:
            self.warning = self.warning if self.unsaved or self._must_write else ""

    async def save(self) -> None:
        """It waits only a moment for the disk. Call it again while there is a `warning`."""
        self.read()
        if self._writing is None and (self.unsaved or self._must_write):
            self._writing = asyncio.create_task(self._write(self.unsaved), name="faults")
            await asyncio.wait([self._writing], timeout=_WAIT_FOR_DISK)

    async def _write(self, unsaved: Faults) -> None:
        def write() -> Faults:
            with self._file.editing() as faults:
                faults.update(merged(faults, unsaved))
            return faults

        def on_blocked() -> None:
            self.warning = str(blocked(self._file.path))

        try:
            self._saved = await in_thread(write, on_blocked)
        except OSError as error:
            self._file.copy(self.faults)
            self._fail(error)
        else:
            self.unsaved = {k: gpu for k, gpu in self.unsaved.items() if gpu != unsaved.get(k)}
            self.warning, self._must_write = "", False
        finally:
            self._writing = None

    def _lose(self, message: str, reason: str) -> None:
        if not self._must_write:
            logger.bind(reason=reason).warning(message)
        self.unsaved, self._must_write = self.faults, True

    def _fail(self, error: OSError) -> None:
        self.warning = f"faults will not outlast a restart: {self._file.path}: {error.strerror}"
