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


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed or we die; None if another has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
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


def inode_of(path: str) -> int:
    """With links followed; 0 if it cannot be seen."""
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0
