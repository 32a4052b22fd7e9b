"""`devherd logs [-f] [NAME]`: the recent log of all processes, or of one."""

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from chassis.files import connect_error
from chassis.names import SUPERVISORD
from chassis.process.log_records import STANDARD_FIELDS, as_json_line
from chassis.settings import RuntimeDirectory, Settings
from chassis.text import printable
from devherd.commands.targets import Target, find_target
from devherd.commands.views.terminal import DIM, RED, YELLOW, paint
from devherd.keeper.supervisord import Supervisord

_LOOK_EVERY = 0.1
_COLOURS = {"error": RED, "warning": YELLOW, "debug": DIM}

Record = dict[str, Any]


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    runtime = settings.runtime_dir
    processes = [SUPERVISORD, *Supervisord(runtime).programs()]
    target = find_target(arguments.name, runtime, processes) if arguments.name else None
    readable = sys.stdout.isatty() and not arguments.json
    tails: dict[str, _Tail] = {}
    while True:
        is_running = connect_error(runtime.supervisor_socket) is None
        for path in runtime.path.glob("*.log"):
            if path.stem not in tails:
                tails[path.stem] = _Tail(runtime, path.stem)
        records = [r for tail in tails.values() for r in tail.read() if _concerns(r, target)]
        for record in sorted(records, key=lambda record: record["time"]):
            print(_readable(record) if readable else json.dumps(record))
        sys.stdout.flush()
        if not arguments.follow:
            return 0
        if not is_running:
            print("devherd has stopped", file=sys.stderr)
            return 0
        time.sleep(_LOOK_EVERY)


def _concerns(record: Record, target: Target | None) -> bool:
    """A resource's story includes what discovery and supervisord say of it."""
    if target is None:
        return True
    if target.resource and "resource" in record:
        return bool(record["resource"] == target.resource)
    return target.process in (record["process"], record.get("program"))


class _Tail:
    """One process's log, followed through rotation."""

    def __init__(self, runtime: RuntimeDirectory, process: str) -> None:
        self._process = process
        self._path = runtime.log(process)
        self._file = _opened(runtime.older_log(process))
        self._partial = b""

    def read(self) -> Iterator[Record]:
        current = _opened(self._path)
        data = self._partial + (self._file.read() if self._file else b"")
        if current and self._file and os.path.sameopenfile(current.fileno(), self._file.fileno()):
            current.close()
        else:
            if self._file:
                self._file.close()
            self._file = current
            data += current.read() if current else b""
        *lines, self._partial = data.split(b"\n")
        for line in lines:
            # Plain supervisord stores stray text as it comes.
            yield json.loads(as_json_line(line, self._process))


def _opened(path: Path) -> BinaryIO | None:
    with contextlib.suppress(OSError):
        return open(path, "rb")
    return None


def _readable(record: Record) -> str:
    level = record["level"]
    subject = record.get("resource") or record["process"]
    extras = " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False) if ' ' in str(value) else value}"
        for key, value in record.items()
        if key not in (*STANDARD_FIELDS, "resource", "traceback")
    )
    parts = (
        paint(printable(record["time"][11:23]), DIM),
        paint(printable(f"{level.upper():7}"), _COLOURS.get(level, "")),
        printable(f"{subject}: {record['message']}"),
        paint(printable(extras), DIM),
    )
    traceback = [printable(line) for line in str(record.get("traceback", "")).splitlines()]
    return "\n    ".join([" ".join(parts).rstrip(), *traceback])
