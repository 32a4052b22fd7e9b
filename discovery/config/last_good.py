"""The last config that loaded, kept so that a restart onto a bad file can go on serving."""

import contextlib
import os
from pathlib import Path

import msgspec

from chassis.state.file import StateFile, UnusableState
from discovery.config.source import ConfigText


class _Stored(msgspec.Struct):
    file: str
    text: str
    named_files: dict[str, str] = {}


def _state_file(state_dir: Path) -> StateFile[_Stored]:
    return StateFile(state_dir / "config.json", _Stored, format=1)


def read_last_good(state_dir: Path, file: str) -> ConfigText | None:
    """Only if it came from this very file: another file's mistakes are no reason to serve it."""
    with contextlib.suppress(OSError, UnusableState):
        if (stored := _state_file(state_dir).read()) and stored.file == os.path.abspath(file):
            return ConfigText(f"the last good {file}", stored.text, stored.named_files)
    return None


def write_last_good(state_dir: Path, file: str, text: ConfigText) -> None:
    kept = read_last_good(state_dir, file)
    if kept is None or (kept.text, kept.named_files) != (text.text, text.named_files):
        stored = _Stored(os.path.abspath(file), text.text, dict(text.named_files))
        _state_file(state_dir).write(stored)
