"""One flat JSON object per line, from every process.

Messages are fixed text. Whatever varies goes in a field, where it cannot be mistaken for a
format string or break the line.
"""

from __future__ import annotations

import json
import logging
import os
import traceback
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from loguru import logger

if TYPE_CHECKING:
    from loguru import Message

STANDARD_FIELDS = ("time", "level", "process", "message")
_MAX_FIELD = 8000


def json_line(level: str, process: str, message: str, fields: Mapping[str, Any]) -> bytes:
    time = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    record: dict[str, object] = {"time": time, "level": level, "process": process}
    record["message"] = message
    for key, value in fields.items():
        is_plain = value is None or isinstance(value, int | float)
        record.setdefault(key, value if is_plain else str(value)[:_MAX_FIELD])
    return json.dumps(record).encode() + b"\n"


def parse_line(line: bytes) -> dict[str, Any] | None:
    """The record in `line`, or None if it is not one of ours."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    is_ours = isinstance(record, dict) and all(
        isinstance(record.get(key), str) for key in STANDARD_FIELDS
    )
    return record if is_ours else None


def as_json_line(line: bytes, process: str) -> bytes:
    """`line` itself if it is a record; else a record that holds it, as for C libraries' output."""
    if parse_line(line) is not None:
        return line + b"\n"
    return json_line("warning", process, line.decode(errors="backslashreplace"), {"stray": True})


def _write_to_stdout(line: bytes) -> None:
    while line:
        line = line[os.write(1, line) :]


def configure(process: str, level: str, write: Callable[[bytes], None] = _write_to_stdout) -> None:
    def sink(message: Message) -> None:
        record = message.record
        fields = dict(record["extra"])
        if record["exception"] is not None:
            fields["traceback"] = "".join(traceback.format_exception(*record["exception"]))[
                -_MAX_FIELD:
            ]
        write(json_line(record["level"].name.lower(), process, record["message"], fields))

    logger.remove()
    logger.add(sink, level=level.upper(), format="", backtrace=False, diagnose=False)
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


class _LibraryHandler(logging.Handler):
    """Brings in what asyncio and gRPC log through the standard library."""

    def emit(self, record: logging.LogRecord) -> None:
        level = "ERROR" if record.levelno >= logging.ERROR else "WARNING"
        library = logger.bind(library=record.name).opt(exception=record.exc_info)
        library.log(level, record.getMessage())
