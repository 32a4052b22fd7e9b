"""Fetching a config's text: from `PATH`, `file:PATH`, `env:VARIABLE` or `stdin`."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from chassis.errors import UsageError
from chassis.settings import Settings
from discovery.config.problems import NO_CONFIG, ConfigError, Position, Problem

# The most that a ConfigMap holds.
MAX_BYTES = 1024 * 1024

DEFAULT_PATHS = (
    "/etc/devherd/config.yaml",
    "/etc/udev-manager/config.yaml",
    *(f"/etc/generic-device-plugin/config{end}" for end in (".json", ".yaml", ".yml", "")),
    "/etc/pcidp/config.json",
    "/k8s-rdma-shared-dev-plugin/config.json",
    "/root/config/conf.yaml",  # smarter-device-manager's
    "config.yaml",
)


@dataclass(frozen=True)
class ConfigText:
    name: str  # for messages
    text: str
    # Copies of the files that it names, by path. One that is not here is read from the disk.
    named_files: Mapping[str, str] = field(default_factory=dict)
    folder: str = ""  # where relative paths in it start; empty if it came from no file


def file_of(source: str) -> str | None:
    """None for a source that can be read only once."""
    if source in ("", "stdin", "-") or source.startswith("env:"):
        return None
    path = source.removeprefix("file:")
    is_stream = path.startswith(("/dev/fd/", "/dev/stdin", "/proc/")) or Path(path).is_fifo()
    return None if is_stream else path


def find_config(settings: Settings) -> str:
    """The source that was named, else the first default that exists. Empty if there is none."""
    return settings.config or next(filter(os.path.exists, DEFAULT_PATHS), "")


def other_default_configs(source: str) -> list[str]:
    """Those of other plugins, which their users may expect to count too."""
    folders = ("", os.path.dirname(source))
    return [p for p in DEFAULT_PATHS if os.path.dirname(p) not in folders and os.path.exists(p)]


def awaits_file(settings: Settings) -> bool:
    """Whether nothing has given a config yet, so that the first default to appear will."""
    return not (settings.config or settings.device)


def read_config(source: str) -> ConfigText:
    if not source:
        return ConfigText(NO_CONFIG, "")
    if source in ("stdin", "-"):
        name, data = "stdin", sys.stdin.buffer.read(MAX_BYTES + 1)
    elif source.startswith("env:"):
        variable = source.removeprefix("env:")
        if variable not in os.environ:
            raise UsageError(f"--config {source}: the variable {variable} is not set")
        name, data = source, os.fsencode(os.environ[variable])
    else:
        name = source.removeprefix("file:")
        try:
            with open(name, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read the config {name}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(Problem(Position(name), "a config is at most 1 MiB; this one is larger"))
    folder = os.path.dirname(os.path.abspath(name)) if file_of(source) else ""
    return ConfigText(name, _decoded(data, name), folder=folder)


def _decoded(data: bytes, name: str) -> str:
    encoding = json.detect_encoding(data)  # YAML has JSON's rules for this.
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(encoding, errors="replace").split("\n")
        position = Position(name, len(lines), len(lines[-1]) + 1)
        byte = error.object[error.start]
        text = f"byte 0x{byte:02x} is not valid {error.encoding.upper()}; save the file as UTF-8"
        raise ConfigError(Problem(position, text)) from None
