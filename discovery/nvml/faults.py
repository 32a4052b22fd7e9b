"""The state file of GPU faults. The helper adds to it, and `devherd clear-fault` takes from it.

A fault is kept as the whole GPU, since one that has fallen off the bus cannot be read again.
"""

import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from loguru import logger
from pydantic import BaseModel, ValidationError

from chassis.files import write_atomically
from discovery.gpus import Gpu
from discovery.nvml.kernel import boot_id

FILE_NAME = "gpu-faults.json"
FORMAT = 1

Faults = dict[str, Gpu]  # by UUID


class UnusableFaults(Exception):
    pass


class _Header(BaseModel):
    format: int


class _Stored(_Header):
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
        self._boot_id = boot_id()

    def read(self) -> Faults:
        """Those of this boot."""
        try:
            data = self.path.read_bytes()
            if (found := _Header.model_validate_json(data).format) != FORMAT:
                raise UnusableFaults(f"it has format {found}, and this release reads {FORMAT}")
            stored = _Stored.model_validate_json(data)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValidationError as error:
            raise UnusableFaults(f"it is corrupt ({error.errors()[0]['msg']})") from error
        return {gpu.uuid: gpu for gpu in stored.gpus} if stored.boot_id == self._boot_id else {}

    @contextlib.contextmanager
    def editing(self) -> Iterator[Faults]:
        """Saves what the caller makes of them. A file that is of no use is set aside."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path.with_suffix(".lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                faults = self.read()
            except UnusableFaults:
                self.path.replace(f"{self.path}.set-aside")
                faults = {}
            yield faults
            stored = _Stored(format=FORMAT, boot_id=self._boot_id, gpus=list(faults.values()))
            # Not durable: whatever loses the page cache clears the faults too.
            write_atomically(self.path, stored.model_dump_json().encode())


class Ledger:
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
            except UnusableFaults as error:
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
