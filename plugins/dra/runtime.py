"""Seeing that the container runtime has CDI off. A pod then starts with no device and no error."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chassis.files import list_directory

_PROCS = ("/host/proc", "/proc")
_DEFAULT_CONFIG = "/etc/containerd/config.toml"
_FIRST_WITH_CDI = (1, 7)
_FIRST_WITH_CDI_ON = (2, 0)


def why_cdi_is_off(runtime_version: str) -> str:
    """Empty if it is on, or if we cannot see. `runtime_version` is as the Node's status has it."""
    if not (found := re.match(r"containerd://v?(\d+)\.(\d+)", runtime_version)):
        return ""
    release = int(found[1]), int(found[2])
    if release < _FIRST_WITH_CDI:
        return f"containerd {found[1]}.{found[2]} has no CDI; upgrade to 1.7 or later"
    # Docker may run a containerd of its own beside the kubelet's.
    configs = sorted(set(_running_configs()))
    if configs and all(_is_off(path, by_default=release < _FIRST_WITH_CDI_ON) for path in configs):
        return f"set enable_cdi = true in {' or '.join(configs)}, and restart containerd"
    return ""


def _running_configs() -> Iterator[str]:
    proc = next(filter(os.path.isdir, _PROCS), "")
    for pid in filter(str.isdecimal, list_directory(proc)):
        try:
            program, *arguments = os.fsdecode(Path(proc, pid, "cmdline").read_bytes()).split("\0")
        except OSError:
            continue
        if os.path.basename(program) == "containerd":
            given = re.search(r"(?:^|\0)(?:--?config|-c)[\0=]([^\0]+)", "\0".join(arguments))
            yield given[1] if given else _DEFAULT_CONFIG


def _is_off(path: str, *, by_default: bool) -> bool:
    try:
        config = tomllib.loads(Path(path).read_text())
        patterns = (os.path.join(os.path.dirname(path), each) for each in config.get("imports", ()))
        imported = (Path(file) for pattern in patterns for file in sorted(glob.glob(pattern)))
        tables = [config, *(tomllib.loads(file.read_text()) for file in imported)]
    except (OSError, ValueError, TypeError):
        return False
    values = [value for table in tables for value in _settings_in(table)]
    return not values[-1] if values else by_default


def _settings_in(table: dict[str, Any]) -> Iterator[object]:
    """The plugin that has the key is named differently in each version of the file."""
    for key, value in table.items():
        if key == "enable_cdi":
            yield value
        elif isinstance(value, dict):
            yield from _settings_in(value)
