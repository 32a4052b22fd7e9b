"""Where things are. `devherd run` hands these to its children as DEVHERD_* variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from chassis.errors import UsageError
from chassis.files import MAX_SOCKET_PATH

LOG_LEVELS = ("debug", "info", "warning", "error")

DEFAULTS = {
    "config": "/etc/devherd/config.yaml",
    # The kubelet keeps its plugin directory here even when its root has been moved.
    "plugin_directory": "/var/lib/kubelet/device-plugins",
    "kubelet_root": "/var/lib/kubelet",
    "runtime_dir": "/run/devherd",
    "state_dir": "/var/lib/devherd",
    "listen": ":8080",
    "log_level": "info",
}


def variable_of(option: str) -> str:
    return f"DEVHERD_{option.upper()}"


@dataclass(frozen=True)
class RuntimeDirectory:
    """The files through which the processes of one instance find each other."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def bus(self) -> Path:
        return self.path / "bus.sock"

    @property
    def supervisor_socket(self) -> Path:
        return self.path / "supervisor.sock"

    @property
    def programs(self) -> Path:
        return self.path / "programs"

    @property
    def saved_config(self) -> Path:
        return self.path / "effective-config.yaml"

    def lock(self, name: str) -> Path:
        return self.path / f"{name}.lock"

    def report(self, process: str) -> Path:
        return self.path / f"{process}.report"

    def start_count(self, process: str) -> Path:
        return self.path / f"{process}.starts"

    def log(self, process: str) -> Path:
        return self.path / f"{process}.log"

    def older_log(self, process: str) -> Path:
        return self.path / f"{process}.log.1"

    def remove_files_of(self, process: str) -> None:
        for file_of in (self.log, self.older_log, self.report, self.start_count):
            file_of(process).unlink(missing_ok=True)


@dataclass(frozen=True)
class Settings:
    config: str
    plugin_directory: Path
    kubelet_root: Path
    runtime_dir: RuntimeDirectory
    state_dir: Path
    listen: str
    log_level: str

    @classmethod
    def resolve(cls, flags: Mapping[str, str | None] | None = None) -> Self:
        """Each setting from its flag, else its variable, else its default."""
        given = {
            option: (flags or {}).get(option) or os.environ.get(variable_of(option)) or default
            for option, default in DEFAULTS.items()
        }
        settings = cls(
            config=given["config"],
            plugin_directory=_absolute(given["plugin_directory"]),
            kubelet_root=_absolute(given["kubelet_root"]),
            runtime_dir=RuntimeDirectory(_absolute(given["runtime_dir"])),
            state_dir=_absolute(given["state_dir"]),
            listen=given["listen"],
            log_level=given["log_level"].lower(),
        )
        settings._validate()
        return settings

    def as_environment(self) -> dict[str, str]:
        return {variable_of(field.name): str(getattr(self, field.name)) for field in fields(self)}

    @property
    def pod_resources_socket(self) -> Path:
        return self.kubelet_root / "pod-resources" / "kubelet.sock"

    @property
    def listen_address(self) -> tuple[str, int]:
        host, colon, port = self.listen.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and int(port) <= 65535):
            raise UsageError(
                f"--listen {self.listen!r}: write [HOST]:PORT, such as :8080 or 127.0.0.1:8080"
            )
        return host.removeprefix("[").removesuffix("]"), int(port)

    def _validate(self) -> None:
        _ = self.listen_address
        if self.log_level not in LOG_LEVELS:
            raise UsageError(f"--log-level {self.log_level!r}: use one of {', '.join(LOG_LEVELS)}")
        if len(bytes(self.runtime_dir.supervisor_socket)) > MAX_SOCKET_PATH - 10:
            raise UsageError(
                f"--runtime-dir {self.runtime_dir}: too long for a socket path; use a shorter one"
            )
        # supervisord splits its list of included files at spaces, then globs and %-expands it.
        if any(char.isspace() or char in "*?[%" for char in str(self.runtime_dir)):
            raise UsageError(
                f"--runtime-dir {str(self.runtime_dir)!r}: use a path without spaces or any of *?[%"
            )


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))
