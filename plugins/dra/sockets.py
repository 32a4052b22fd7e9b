"""Where the driver's two sockets lie: both in the directory that the kubelet watches.

The kubelet passes over a name that starts with a dot, so the DRA socket can lie there too. A pod
then needs no mount of plugins/, where CSI drivers keep their sockets and every staged volume.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from chassis.errors import UsageError
from chassis.files import MAX_SOCKET_PATH, remove_dead_sockets
from chassis.names import digest

_TOKEN_BYTES = 3
_BESIDE_THE_STEM = len("/.-123456-dra.sock")


def stem_of(registry: Path, driver: str) -> str:
    """The driver's name, or its digest where the name would make a path too long."""
    room = MAX_SOCKET_PATH - len(bytes(registry)) - _BESIDE_THE_STEM
    stem = driver if len(driver) <= room else digest(driver)
    if len(stem) > room:
        excess = len(stem) - room
        raise UsageError(
            f"--kubelet-root {registry.parent}: {excess} characters too long for a socket path"
        )
    return stem


@dataclass(frozen=True)
class Sockets:
    registration: Path
    service: Path

    @classmethod
    def fresh(cls, registry: Path, driver: str) -> Self:
        """Never names used before: the kubelet is slow to take up a path that has just left."""
        stem = stem_of(registry, driver)
        registry.mkdir(mode=0o750, parents=True, exist_ok=True)
        for prefix in (f"{stem}-", f".{stem}-"):  # The kubelet would keep dialling them.
            remove_dead_sockets(registry, prefix)
        name = f"{stem}-{secrets.token_hex(_TOKEN_BYTES)}"
        return cls(registry / f"{name}-reg.sock", registry / f".{name}-dra.sock")

    def exist(self) -> bool:
        try:
            return self.registration.is_socket() and self.service.is_socket()
        except OSError:
            return False
