"""Files that other processes read, lock or connect to."""

import contextlib
import fcntl
import os
import socket
from pathlib import Path

# sockaddr_un holds 107 bytes, but grpcio refuses more than 105.
MAX_SOCKET_PATH = 105


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """A reader sees the old content or the new. `durable` also holds through a power cut."""
    if not durable:
        _replace(path, data, durable=False)
        return
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)  # Overlapping instances share the state directory.
        _replace(path, data, durable=True)
        os.fsync(directory)
    finally:
        os.close(directory)


def _replace(path: Path, data: bytes, *, durable: bool) -> None:
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with open(draft, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def list_directory(path: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def open_lock(path: Path) -> int:
    try:
        return os.open(path, os.O_RDWR)  # With O_CREAT it would wait for a frozen file system.
    except FileNotFoundError:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed or we die; None if another has it."""
    descriptor = open_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def connect_error(path: Path) -> OSError | None:
    """None if somebody listens on `path`. A socket file outlives its server, so only this tells."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        try:
            probe.connect(str(path))
        except BlockingIOError:
            return None  # Its backlog is full, so it has one.
        except OSError as error:
            return error
    return None


def remove_dead_sockets(directory: Path, prefix: str) -> None:
    """A killed server leaves its socket."""
    for name in list_directory(directory):
        if name.startswith(prefix) and name.endswith(".sock"):
            path = directory / name
            if isinstance(connect_error(path), ConnectionRefusedError):
                with contextlib.suppress(OSError):
                    path.unlink()


def inode_of(path: str) -> int:
    """With links followed; 0 if it cannot be seen."""
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0
