"""The state file of GPU faults. The helper adds to it, and `devherd clear-fault` takes from it.

A fault is kept as the whole GPU, since one that has fallen off the bus cannot be read again.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from loguru import logger

from chassis.state.file import StateFile, UnusableState
from discovery.kinds.nvidia.nvml.kernel import boot_id
from discovery.kinds.nvidia.readings import Gpu

FILE_NAME = "gpu-faults.json"

Faults = dict[str, Gpu]  # by UUID


@dataclass(frozen=True)
class _Stored:
    boot_id: str
    gpus: list[Gpu]


def with_faults_of(other: Gpu | None, gpu: Gpu) -> Gpu:
    if other is None:
        return gpu
    xids = tuple(dict.fromkeys((*other.xids, *gpu.xids)))
    return replace(gpu, xids=xids, lost=gpu.lost or other.lost)


def merged(older: Faults, newer: Faults) -> Faults:
    return older | {uuid: with_faults_of(older.get(uuid), gpu) for uuid, gpu in newer.items()}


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

    @property
    def faults(self) -> Faults:
        return merged(self._saved, self.unsaved)

    def add(self, gpu: Gpu) -> bool:
        """Whether that is news."""
        self.sync()  # The same fault may have been cleared a moment ago.
        before = self.faults.get(gpu.uuid)
        if before and set(gpu.xids) <= set(before.xids) and (before.lost or not gpu.lost):
            return False
        self.unsaved = merged(self.unsaved, {gpu.uuid: gpu})
        self.sync()
        return True

    def sync(self) -> None:
        try:
            must_write = bool(self.unsaved)
            try:
                self._saved = self._file.read()
            except UnusableState as error:
                self.unsaved, must_write = self.faults, True
                if not self.warning:
                    logger.warning("the file of GPU faults is set aside", reason=error)
            if must_write:
                with self._file.editing() as faults:
                    faults.update(merged(faults, self.unsaved))
                self._saved, self.unsaved = faults, {}
        except OSError as error:
            self.warning = f"faults will not outlast a restart: {self._file.path}: {error.strerror}"
        else:
            self.warning = ""
