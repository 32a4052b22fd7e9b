"""The last config that loaded, kept so that a restart onto a bad file can go on serving."""

import contextlib
import os
from pathlib import Path

import msgspec

from chassis.state.file import StateFile, UnusableState
from chassis.state.writer import KeptFile
from discovery.config.document import parse
from discovery.config.problems import ConfigError, Position, Problem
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
            folder = os.path.dirname(stored.file)
            return ConfigText(f"the last good {file}", stored.text, stored.named_files, folder)
    return None


def refuse_if_emptied(text: ConfigText, former: ConfigText | None) -> None:
    """A failed copy or a full disk leaves an empty file, and nobody meant to withdraw anything."""
    if former and parse(text).data is None and parse(former).data is not None:
        advice = "to withdraw every resource, write 'resources: []'"
        raise ConfigError(Problem(Position(text.name), f"the config is empty; {advice}"))


class LastGood(KeptFile[_Stored]):
    def __init__(self, state_dir: Path) -> None:
        file, read = _state_file(state_dir), None
        with contextlib.suppress(OSError, UnusableState):
            read = file.read()
        super().__init__(file, read)

    def becomes(self, file: str, text: ConfigText) -> None:
        self.set(_Stored(os.path.abspath(file), text.text, dict(text.named_files)))
