"""The kubelet's plugin directory: its socket, and the names of ours."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from chassis.errors import UsageError
from chassis.files import MAX_SOCKET_PATH, list_directory, remove_dead_sockets
from chassis.kubelet.api import KUBELET_SOCKET
from chassis.names import digest

SOCKET_PREFIX = "devherd-"
# The prefix, the resource's digest, a random part and ".sock".
_SHORTEST_NAME = len(SOCKET_PREFIX) + len("12345678-123456.sock")
_LONGEST_HINT = 24


def room_for_names(directory: Path) -> int:
    """Bytes to spare in the name of a socket in `directory`."""
    room = MAX_SOCKET_PATH - len(bytes(directory)) - len("/") - _SHORTEST_NAME
    if room < 0:
        raise UsageError(
            f"--plugin-directory {directory}: {-room} characters too long for a socket path"
        )
    return room


def is_stranger(name: str) -> bool:
    return name.endswith(".sock") and name != KUBELET_SOCKET and not name.startswith(SOCKET_PREFIX)


def prefix_of(name: str) -> str:
    """The part of a devherd socket's name that tells its resource."""
    return name[: len(SOCKET_PREFIX) + len("12345678-")]


class PluginDirectory:
    """The directory as one resource sees it."""

    def __init__(self, path: Path, resource: str) -> None:
        self.path = path
        self.kubelet_socket = path / KUBELET_SOCKET
        hint = resource.partition("/")[2][: min(max(room_for_names(path) - 1, 0), _LONGEST_HINT)]
        self.prefix = f"{SOCKET_PREFIX}{digest(resource)}-"
        self._suffix = f"-{hint}.sock" if hint else ".sock"

    def fresh_socket(self) -> Path:
        """Never a name used before: a stopping server unlinks its path whoever has it now."""
        return self.path / f"{self.prefix}{secrets.token_hex(3)}{self._suffix}"

    def remove_dead_sockets(self) -> None:
        remove_dead_sockets(self.path, self.prefix)

    def strangers(self) -> dict[str, int]:
        """Other programs' sockets, each with the time at which it was made."""
        found = {}
        for name in filter(is_stranger, list_directory(self.path)):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK((status := os.stat(self.path / name)).st_mode):
                    found[name] = status.st_mtime_ns
        return found

    def sockets_besides(self, own: Path) -> list[Path]:
        """Those of another devherd that serves this resource."""
        names = (name for name in list_directory(self.path) if name.startswith(self.prefix))
        return [self.path / name for name in names if name != own.name]
