"""The way back: each process keeps a report of itself in the runtime directory."""

import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from loguru import logger

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory

_RETRY_AFTER = 1.0


class PluginReport(TypedDict):
    out_of_sync: str  # why; empty when in sync
    epoch: str
    sequence: int
    endpoint: str
    watching: str  # "inotify" or "polling"
    registrations: dict[str, int]  # by cause
    gaps: int
    allocations: int
    allocation_errors: int
    refused_starts: int


class DriverReport(TypedDict):
    out_of_sync: str  # why, for every resource; empty when in sync
    resources: dict[str, PluginReport]
    api_version: str
    publishes: bool  # False while an overlapping instance writes the slices
    claims: int
    api_calls: dict[str, dict[str, int]]  # by verb and result
    calls: dict[str, dict[str, int]]  # the kubelet's, by verb and result, for each claim
    warnings: list[str]


class UnitReport(TypedDict):
    name: str
    ids: list[str]
    problem: str
    holders: list[str]
    stale: bool  # its holders no longer have the hardware that they were given


class ResourceReport(TypedDict):
    sequence: int
    through_dra: bool
    units: list[UnitReport]


class DiscoveryReport(TypedDict):
    epoch: str
    dra_driver: str
    undecided: list[str]  # resources that were offered before, and whose rule cannot tell yet
    events: str  # "udevd" or "kernel"
    plugin_directory: str
    pod_resources_socket: str
    resources: dict[str, ResourceReport]
    warnings: list[str]
    scans: dict[str, int]  # by cause
    drift: int
    idle_rules: dict[str, str]  # those that match nothing: the resource that each would give
    config_errors: list[str]
    started_on_last_good: bool
    reloads: dict[str, int]  # by result


class KeeperReport(TypedDict):
    port: int | None
    gaps: int
    not_started: dict[str, str]  # why, by resource
    warnings: list[str]


def read_report(runtime: RuntimeDirectory, process: str) -> dict[str, Any]:
    """`pid`, `tasks` and the process's own `content`; empty if it has written none."""
    try:
        report: dict[str, Any] = json.loads(runtime.report(process).read_bytes())
    except (OSError, ValueError):
        return {}
    return report


def read_starts(runtime: RuntimeDirectory, process: str) -> int:
    try:
        return int(runtime.start_count(process).read_text())
    except (OSError, ValueError):
        return 0


def count_start(runtime: RuntimeDirectory, process: str) -> None:
    """Apart from the report, so that a process which crashes before it has one is counted too."""
    with contextlib.suppress(OSError):
        write_atomically(runtime.start_count(process), b"%d" % (read_starts(runtime, process) + 1))


class Reporter:
    """Writes the report shortly after a change, off the path that serves the kubelet."""

    def __init__(
        self, runtime: RuntimeDirectory, process: str, content: Callable[[], Mapping[str, object]]
    ) -> None:
        self._path = runtime.report(process)
        self._content = content
        self._timer: asyncio.TimerHandle | None = None
        self._failing = False
        self._write()

    def touch(self, delay: float = 0.01) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(delay, self._write)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()  # It stays set, so nothing schedules another.

    def _write(self) -> None:
        self._timer = None
        report = {"pid": os.getpid(), "tasks": len(asyncio.all_tasks()), "content": self._content()}
        try:
            write_atomically(self._path, json.dumps(report).encode())
        except OSError as error:
            with contextlib.suppress(OSError):  # The old one may say "in sync" for ever.
                self._path.unlink()
            if not self._failing:
                logger.warning("cannot write the report; will keep trying", reason=error)
            self._failing = True
            self.touch(_RETRY_AFTER)
        else:
            self._failing = False
