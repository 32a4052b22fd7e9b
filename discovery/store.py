"""The state file: the catalog's memory, kept through restarts and reboots.

Serving never waits for it and never depends on it.
"""

import asyncio
import os
import time
from pathlib import Path
from typing import Annotated, Literal

from loguru import logger
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from chassis.bell import Bell
from chassis.files import set_aside, write_atomically
from chassis.names import resource_fault
from discovery.catalog.entries import Entry, Memory, Roster
from discovery.catalog.vacated import UnitKey, Vacated
from discovery.model import Notice, Unit

FILE_NAME = "catalog.json"
FORMAT = 1
_RETRY_AFTER = 2.0

# A larger one would crash every start, at the clock or on the bus.
_Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Header(_Stored):
    format: int


class _StoredUnit(_Stored):
    name: str
    ids: tuple[str, ...]
    numa_node: _Int64 | None
    hardware: list[str]
    offered: list[str] | None = None
    within: list[str] = []
    place: str
    gone_since: _Int64 | None  # Unix time


class _StoredResource(_Stored):
    rule: str
    units: list[_StoredUnit]
    through_dra: bool = False
    moving: bool = False


class _StoredVacated(_Stored):
    unit: UnitKey
    ids: tuple[str, ...]
    hardware: str
    alongside: list[UnitKey]
    within: list[str] = []


class _StoredMemory(_Stored):
    format: Literal[1]
    resources: dict[str, _StoredResource]
    vacated: list[_StoredVacated]


class UnusableState(Exception):
    pass


def encode(memory: Memory, clock_offset: float) -> bytes:
    """`clock_offset` is Unix time less monotonic time."""

    def stored_unit(resource: str, entry: Entry) -> _StoredUnit:
        unit = entry.unit
        return _StoredUnit(
            name=unit.name,
            ids=unit.ids,
            numa_node=unit.numa_node,
            hardware=sorted(unit.hardware),
            offered=sorted(memory.offered.get((resource, unit.name), unit.hardware)),
            within=sorted(unit.within),
            place=unit.place,
            gone_since=None if entry.gone_since is None else round(entry.gone_since + clock_offset),
        )

    resources = {
        name: _StoredResource(
            rule=roster.rule,
            units=[stored_unit(name, e) for _, e in sorted(roster.entries.items())],
            through_dra=bool(roster.through_dra),
            moving=roster.moved_at is not None,
        )
        for name, roster in sorted(memory.rosters.items())
    }
    vacated = [
        _StoredVacated(
            unit=v.unit,
            ids=v.ids,
            hardware=v.hardware,
            alongside=sorted(v.alongside),
            within=sorted(v.within),
        )
        for v in memory.vacated
    ]
    return _StoredMemory(format=1, resources=resources, vacated=vacated).model_dump_json().encode()


def decode(data: bytes, clock_offset: float, now: float) -> Memory:
    try:
        if (found := _Header.model_validate_json(data).format) != FORMAT:
            raise UnusableState(f"it has format {found}, and this release reads format {FORMAT}")
        stored = _StoredMemory.model_validate_json(data)
    except ValidationError as error:
        raise UnusableState(f"it is corrupt ({error.errors()[0]['msg']})") from error
    if any(resource_fault(name) for name in stored.resources):
        raise UnusableState("it is corrupt (a resource name is invalid)")

    def entry(unit: _StoredUnit) -> Entry:
        hardware = frozenset(unit.hardware)
        return Entry(
            Unit(
                unit.name,
                unit.ids,
                numa_node=unit.numa_node,
                hardware=hardware,
                within=frozenset(unit.within),
                place=unit.place,
            ),
            gone_since=None
            if unit.gone_since is None
            else min(unit.gone_since - clock_offset, now),
        )

    return Memory(
        rosters={
            name: Roster(
                resource.rule,
                {unit.name: entry(unit) for unit in resource.units},
                through_dra=resource.through_dra,
                moved_at=now if resource.moving else None,
            )
            for name, resource in stored.resources.items()
        },
        vacated=[
            Vacated(v.unit, v.ids, v.hardware, now, frozenset(v.alongside), frozenset(v.within))
            for v in stored.vacated
        ],
        offered={
            (name, unit.name): frozenset(unit.offered)
            for name, resource in stored.resources.items()
            for unit in resource.units
            if unit.offered is not None
        },
    )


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
