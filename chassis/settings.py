"""Where things are. `devherd run` hands these to its children as DEVHERD_* variables."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from chassis.errors import UsageError
from chassis.files import MAX_SOCKET_PATH, list_directory

LOG_LEVELS = ("debug", "info", "warning", "error", "none")
_OTHER_NAMES_OF_LEVELS = {"all": "debug", "warn": "warning"}
ISOLATIONS = ("resource", "shared")
_SWITCH = {"": None, "true": True, "1": True, "false": False, "0": False}

DEFAULTS = {
    "config": "",  # Several places are tried.
    "device": "",
    "domain": "",
    "resource_prefix": "",
    "use_cdi": "",  # As the config says.
    "allow_host_use": "",  # As the config says.
    # The kubelet keeps its plugin directory here even when its root has been moved.
    "plugin_directory": "/var/lib/kubelet/device-plugins",
    "kubelet_root": "/var/lib/kubelet",
    "runtime_dir": "/run/devherd",
    "state_dir": "/var/lib/devherd",
    "listen": ":8080",
    "isolation": "resource",
    "log_level": "info",
    "node_name": "",  # The host name, as for the kubelet.
    "kubeconfig": "",  # The pod's service account.
    "cluster": "",  # On if either of those two is given.
    "instance": "",  # The state directory's path.
    "features_file": "",
    "cdi_dir": "/var/run/cdi",
    "device_info_dir": "/var/run/k8s.cni.cncf.io/devinfo/dp",
    "container_logs": "/var/log/containers",
}
FALLBACK_PREFIX = ".devherd-"  # of a runtime directory that stands in for the default
_SHARED_MEMORY = "/dev/shm"
# Between the values of a repeated option, in its variable.
SEPARATOR = "\n--- # next\n"

Given = Mapping[str, str | None]


def variable_of(option: str) -> str:
    return f"DEVHERD_{option.upper()}"


class RuntimeDirectory:
    """The files through which the processes of one instance find each other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bus = path / "bus.sock"
        self.requests = path / "requests.sock"
        self.supervisor_socket = path / "supervisor.sock"
        self.programs = path / "programs"
        self.pulses = path / "pulses"
        self.state_copies = path / "state-copies"
        self.saved_config = path / "effective-config.yaml"
        self.last_allocation = path / "last-allocation"
        self.start_notes = path / "start-notes"
        self.node_info = path / "node-info"
        self.node_labels = path / "node-labels"

    def __str__(self) -> str:
        return str(self.path)

    def lock(self, name: str) -> Path:
        return self.path / f"{name}.lock"

    def pulse(self, pid: int) -> Path:
        return self.pulses / str(pid)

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


def parse_address(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise ValueError("write [HOST]:PORT, such as :8080 or 127.0.0.1:8080")
    return host.removeprefix("[").removesuffix("]"), int(port)


@dataclass(frozen=True)
class Settings:
    config: str
    plugin_directory: Path
    kubelet_root: Path
    runtime_dir: RuntimeDirectory
    state_dir: Path
    listen: str
    log_level: str
    isolation: str = "resource"
    device: tuple[str, ...] = ()
    domain: str = ""
    resource_prefix: str = ""
    use_cdi: str = ""
    allow_host_use: str = ""
    node_name: str = ""
    kubeconfig: str = ""
    cluster: str = "false"
    instance: str = ""
    features_file: str = ""
    cdi_dir: Path = Path(DEFAULTS["cdi_dir"])
    device_info_dir: Path = Path(DEFAULTS["device_info_dir"])
    container_logs: Path = Path(DEFAULTS["container_logs"])

    @classmethod
    def resolve(cls, flags: Given | None = None, fallbacks: Given | None = None) -> Self:
        """Each setting from its flag, else its variable, else `fallbacks`, else its default."""
        given = {
            option: (flags or {}).get(option)
            or os.environ.get(variable_of(option))
            or (fallbacks or {}).get(option)
            or default
            for option, default in DEFAULTS.items()
        }
        given |= _in_place_of_read_only(given)
        level = given["log_level"].lower()
        names_cluster = bool(given["node_name"] or given["kubeconfig"])
        settings = cls(
            config=given["config"],
            plugin_directory=_absolute(given["plugin_directory"]),
            kubelet_root=_absolute(given["kubelet_root"]),
            runtime_dir=RuntimeDirectory(_absolute(given["runtime_dir"])),
            state_dir=_state_dir(given),
            listen=given["listen"],
            log_level=_OTHER_NAMES_OF_LEVELS.get(level, level),
            isolation=given["isolation"].lower(),
            device=tuple(filter(None, given["device"].split(SEPARATOR))),
            domain=given["domain"],
            resource_prefix=given["resource_prefix"],
            use_cdi=given["use_cdi"].lower(),
            allow_host_use=given["allow_host_use"].lower(),
            node_name=(given["node_name"] or os.uname().nodename).strip().lower(),
            kubeconfig=given["kubeconfig"] and os.path.abspath(given["kubeconfig"]),
            cluster=(given["cluster"] or str(names_cluster)).lower(),
            instance=given["instance"] or os.path.abspath(given["state_dir"]),
            features_file=given["features_file"] and os.path.abspath(given["features_file"]),
            cdi_dir=_absolute(given["cdi_dir"]),
            device_info_dir=_absolute(given["device_info_dir"]),
            container_logs=_absolute(given["container_logs"]),
        )
        settings._validate()
        return settings

    def as_environment(self) -> dict[str, str]:
        values = {**vars(self), "device": SEPARATOR.join(self.device)}
        return {variable_of(option): str(value) for option, value in values.items()}

    @property
    def pod_resources_socket(self) -> Path:
        return self.kubelet_root / "pod-resources" / "kubelet.sock"

    @property
    def plugin_registry(self) -> Path:
        return self.kubelet_root / "plugins_registry"

    @property
    def listen_address(self) -> tuple[str, int]:
        return parse_address(self.listen)

    @property
    def is_shared(self) -> bool:
        return self.isolation == "shared"

    @property
    def allows_host_use(self) -> bool | None:
        """None if the config decides."""
        return _SWITCH[self.allow_host_use]

    @property
    def uses_cluster(self) -> bool:
        return bool(_SWITCH[self.cluster])

    def _validate(self) -> None:
        for option in ("allow_host_use", "use_cdi", "cluster"):
            if (value := getattr(self, option)) not in _SWITCH:
                raise UsageError(f"--{option.replace('_', '-')} {value!r}: use true or false")
        try:
            parse_address(self.listen)
        except ValueError as error:
            raise UsageError(f"--listen {self.listen!r}: {error}") from None
        if self.log_level not in LOG_LEVELS:
            raise UsageError(f"--log-level {self.log_level!r}: use one of {', '.join(LOG_LEVELS)}")
        if self.isolation not in ISOLATIONS:
            raise UsageError(f"--isolation {self.isolation!r}: use {' or '.join(ISOLATIONS)}")
        if len(bytes(self.runtime_dir.supervisor_socket)) > MAX_SOCKET_PATH - 10:
            raise UsageError(
                f"--runtime-dir {self.runtime_dir}: too long for a socket path; use a shorter one"
            )
        # supervisord splits its list of included files at spaces, then globs and %-expands it.
        if any(char.isspace() or char in "*?[%" for char in str(self.runtime_dir)):
            raise UsageError(
                f"--runtime-dir {str(self.runtime_dir)!r}: use a path without spaces or any of *?[%"
            )


def _in_place_of_read_only(given: Mapping[str, str]) -> dict[str, str]:
    """For a container with a read-only root and no volume for us. Its commands come to the same."""
    if given["runtime_dir"] != DEFAULTS["runtime_dir"] or not _is_read_only(given["runtime_dir"]):
        return {}
    # Either place may be shared with other pods, and the host name is the pod's.
    name = f"{FALLBACK_PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
    has_shm = os.path.ismount(_SHARED_MEMORY) and not _is_read_only(_SHARED_MEMORY)
    return {
        "runtime_dir": os.path.join(_SHARED_MEMORY if has_shm else given["plugin_directory"], name)
    }


def _state_dir(given: Mapping[str, str]) -> Path:
    path = given["state_dir"]
    # One with files in it is a real one, on a disk that may recover.
    if path == DEFAULTS["state_dir"] and _is_read_only(path) and not list_directory(path):
        return _absolute(given["runtime_dir"]) / "state"
    return _absolute(path)


def _is_read_only(path: str) -> bool:
    nearest = next(each for each in (Path(path), *Path(path).parents) if os.path.exists(each))
    return bool(os.statvfs(nearest).f_flag & os.ST_RDONLY)


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))
