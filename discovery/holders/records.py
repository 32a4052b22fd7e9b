"""holders.json: the device numbers that each container started with, kept through our restarts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from loguru import logger

from chassis.state.file import StateFile, UnusableState
from chassis.state.starts import GivenNode
from chassis.state.writer import KeptFile
from discovery.holders.conditions import Condition
from discovery.holders.containers import Holding

FILE_NAME = "holders.json"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class Record:
    """Times are CLOCK_MONOTONIC, and 0 for never."""

    holding: Holding
    given: tuple[GivenNode, ...] = ()
    note: int = 0  # the mtime of the last start note that was taken in
    refusal: str = ""  # of its last start
    refused_at: float = 0.0
    needs_new_pod: bool = False
    condition: Condition = Condition.FINE
    since: float = 0.0
    returned_at: float = 0.0  # when its device was back in sysfs, and not yet listed
    replaceable_since: float = 0.0  # when a new pod became the cure
    # Unix time of the change to `numbers`. A container that started later has the right ones.
    changed_at: float = 0.0
    numbers: tuple[int, ...] = ()  # as in `Finding`


@dataclass(frozen=True)
class _Group:
    """Containers that share a unit have the same nodes, and a batch has hundreds."""

    given: tuple[GivenNode, ...]
    records: list[Record]


@dataclass(frozen=True)
class _Stored:
    boot: str  # No container outlasts it.
    groups: list[_Group]


class RecordFile:
    def __init__(self, state_dir: Path) -> None:
        file, read = StateFile(state_dir / FILE_NAME, _Stored, format=1, is_durable=False), None
        self._boot = _BOOT_ID.read_text().strip()
        try:
            read = file.read() or file.read_copy()
        except (OSError, UnusableState) as error:
            logger.warning("the holders' device numbers are lost", reason=error)
        self.kept, self._exists = KeptFile(file, read), read is not None
        groups = read.groups if read and read.boot == self._boot else []
        self.found = [
            replace(each, given=group.given) for group in groups for each in group.records
        ]

    def save_soon(self, records: Iterable[Record]) -> None:
        groups: dict[tuple[GivenNode, ...], list[Record]] = {}
        for each in records:
            groups.setdefault(each.given, []).append(replace(each, given=()))
        if groups or self._exists:
            self._exists = True
            self.kept.set(_Stored(self._boot, [_Group(*each) for each in groups.items()]))
