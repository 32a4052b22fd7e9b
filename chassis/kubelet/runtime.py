"""Whether CDI works on this node. If it does not, a pod starts with no device and no error.

The Node's status names the runtime. Whichever process has read it leaves that for discovery.
"""

import contextlib
import glob
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from chassis.files import list_directory, write_atomically
from chassis.settings import RuntimeDirectory, Settings

_PROCS = ("/host/proc", "/proc")
_DEFAULT_CONFIG = "/etc/containerd/config.toml"
_FIRST_WITH_CDI = (1, 7)
_FIRST_WITH_CDI_ON = (2, 0)
_FIRST_KUBELET_WITH_CDI = (1, 29)  # from device plugins
_READ_NODE_INFO_EVERY = 0.4
_FIRST_ANSWER_WITHIN = 10.0
# Finding containerd's config takes a look at every process.
_READ_CONFIG_EVERY = 60.0
_READ_BAD_CONFIG_EVERY = 5.0


class NodeInfo(NamedTuple):
    runtime: str = ""  # such as containerd://1.7.24
    kubelet: str = ""  # such as v1.34.3


class CdiSupport(NamedTuple):
    why_off: str = ""
    why_unsure: str = ""
    is_awaited: bool = False  # The Node is about to be read for the first time.

    def trouble(self, *, is_vouched_for: bool) -> str:
        """Why nothing that needs CDI may be offered; empty if it may."""
        return self.why_off or ("" if is_vouched_for else self.why_unsure)


def note_node(runtime: RuntimeDirectory, node: Mapping[str, Any]) -> NodeInfo:
    found = (node.get("status") or {}).get("nodeInfo") or {}
    info = NodeInfo(found.get("containerRuntimeVersion", ""), found.get("kubeletVersion", ""))
    if info != read_node_info(runtime):
        with contextlib.suppress(OSError):
            write_atomically(runtime.node_info, msgspec.json.encode(info))
    return info


def read_node_info(runtime: RuntimeDirectory) -> NodeInfo:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(runtime.node_info.read_bytes(), type=NodeInfo)
    return NodeInfo()


class RuntimeFollower:
    def __init__(self, settings: Settings, remembered: NodeInfo, is_first_start: bool) -> None:
        """The API server comes late after a reboot, so `remembered` stands in until it answers."""
        self.info = remembered if settings.uses_cluster else NodeInfo()
        self._runtime, self._support = settings.runtime_dir, CdiSupport()
        self._read_info_at = self._read_config_at = 0.0
        # At any other start, pods may be waiting, and the kubelet would reject them meanwhile.
        self._patience = _FIRST_ANSWER_WITHIN if is_first_start and settings.uses_cluster else 0.0
        self._started_at = 0.0

    def latest(self, now: float) -> CdiSupport:
        self._started_at = self._started_at or now
        if now >= self._read_info_at:
            self._read_info_at, before = now + _READ_NODE_INFO_EVERY, self.info
            self.info = found if any(found := read_node_info(self._runtime)) else before
            if self.info != before or now >= self._read_config_at:
                self._support = cdi_support(self.info)
                pause = _READ_BAD_CONFIG_EVERY if self._support.why_off else _READ_CONFIG_EVERY
                self._read_config_at = now + pause
        is_awaited = not any(self.info) and now < self._started_at + self._patience
        return self._support._replace(is_awaited=is_awaited)


def cdi_support(info: NodeInfo) -> CdiSupport:
    off = "the container runtime has CDI off, so a pod would get no device"
    if (kubelet := _release("v", info.kubelet)) and kubelet < _FIRST_KUBELET_WITH_CDI:
        return CdiSupport(f"kubelet {info.kubelet} passes on no CDI names; that needs 1.29")
    release = _release("containerd://v?", info.runtime)
    if info.runtime and not release:
        return CdiSupport()
    if release and release < _FIRST_WITH_CDI:
        return CdiSupport(f"{off}: upgrade containerd {release[0]}.{release[1]} to 1.7 or later")
    is_on_by_default = not release or release >= _FIRST_WITH_CDI_ON
    # Docker may run a containerd of its own beside the kubelet's.
    configs = {path: _is_on(path, by_default=is_on_by_default) for path in _running_configs()}
    if configs and all(is_on is False for is_on in configs.values()):
        files = " or ".join(sorted(configs))
        return CdiSupport(f"{off}: set enable_cdi = true in {files}, and restart containerd")
    if is_on_by_default or any(configs.values()):
        return CdiSupport()
    return CdiSupport(
        why_unsure="containerd 1.7 has CDI off by default, and devherd cannot see its config: "
        "check that it has enable_cdi = true, then add `cdi: true` to devherd's config"
    )


def _release(prefix: str, version: str) -> tuple[int, int] | None:
    found = re.match(rf"{prefix}(\d+)\.(\d+)", version)
    return (int(found[1]), int(found[2])) if found else None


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


def _is_on(path: str, *, by_default: bool) -> bool | None:
    """None if we cannot read it."""
    try:
        config = tomllib.loads(Path(path).read_text())
        patterns = (os.path.join(os.path.dirname(path), each) for each in config.get("imports", ()))
        imported = (Path(file) for pattern in patterns for file in sorted(glob.glob(pattern)))
        tables = [config, *(tomllib.loads(file.read_text()) for file in imported)]
    except (OSError, ValueError, TypeError):
        return None
    values = [value for table in tables for value in _settings_in(table)]
    return bool(values[-1]) if values else by_default


def _settings_in(table: dict[str, Any]) -> Iterator[object]:
    """The plugin that has the key is named differently in each version of the file."""
    for key, value in table.items():
        if key == "enable_cdi":
            yield value
        elif isinstance(value, dict):
            yield from _settings_in(value)
