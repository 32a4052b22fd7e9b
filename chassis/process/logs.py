"""Logging through loguru, in the format of `log_records`.

Messages are fixed text. Whatever varies goes in a field, where it cannot be mistaken for a
format string or break the line.
"""

from __future__ import annotations

import logging
import os
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from loguru import logger

from chassis.process.log_records import MAX_FIELD, json_line

if TYPE_CHECKING:
    from loguru import Message


def _write_to_stdout(line: bytes) -> None:
    while line:
        line = line[os.write(1, line) :]


class _Sink:
    def __init__(self) -> None:
        self.level = ""
        self.process = ""
        self.write_line: Callable[[bytes], None] = _write_to_stdout

    def __call__(self, message: Message) -> None:
        record = message.record
        fields = dict(record["extra"])
        if record["exception"] is not None:
            text = "".join(traceback.format_exception(*record["exception"]))
            fields["traceback"] = text[-MAX_FIELD:]
        level = record["level"].name.lower()
        self.write_line(json_line(level, self.process, record["message"], fields))


_sink = _Sink()


def configure(process: str, level: str, write: Callable[[bytes], None] = _write_to_stdout) -> None:
    _sink.process, _sink.write_line = process, write
    if level == _sink.level:  # As in a forked child, where doing it again would copy 1 MiB.
        return
    _sink.level = level
    logger.remove()
    if level != "none":
        logger.add(_sink, level=level.upper(), format="", backtrace=False, diagnose=False)
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def shows_debug() -> bool:
    return _sink.level == "debug"


class _LibraryHandler(logging.Handler):
    """Brings in what asyncio and gRPC log through the standard library."""

    def emit(self, record: logging.LogRecord) -> None:
        level = "ERROR" if record.levelno >= logging.ERROR else "WARNING"
        library = logger.bind(library=record.name).opt(exception=record.exc_info)
        library.log(level, record.getMessage())
