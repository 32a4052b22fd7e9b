"""The format of a log line: one flat JSON object."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

STANDARD_FIELDS = ("time", "level", "process", "message")
MAX_FIELD = 8000


def json_line(level: str, process: str, message: str, fields: Mapping[str, Any]) -> bytes:
    time = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    record: dict[str, object] = {"time": time, "level": level, "process": process}
    record["message"] = message
    for key, value in fields.items():
        is_plain = value is None or isinstance(value, int | float)
        record.setdefault(key, value if is_plain else str(value)[:MAX_FIELD])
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
