"""Writing metadata files. Callers see each at generation 1, and the real number is kept here."""

import contextlib
import os
import re
from pathlib import Path

_GENERATION = re.compile(rb'(?<="generation": )\d{1,18}')
_MODE = 0o644  # A container's user can be anyone.


class MetadataFailure(OSError):
    pass


def read_metadata(path: Path) -> bytes | None:
    try:
        return _GENERATION.sub(b"1", path.read_bytes())
    except OSError:
        return None


def set_metadata(path: Path, content: bytes | None) -> None:
    """None removes it. So does a failure, since the old address may be other hardware's now."""
    try:
        if content is None:
            path.unlink(missing_ok=True)
        elif read_metadata(path) != content:
            path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
            _write_in_place(path, content)
    except OSError as error:
        with contextlib.suppress(OSError):
            path.unlink()
        raise MetadataFailure(error.errno, error.strerror) from error


def _write_in_place(path: Path, content: bytes) -> None:
    """A running container's mount would stay with a file that was replaced."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _MODE), "r+b") as file:
        os.fchmod(file.fileno(), _MODE)
        former = file.read()
        generation = int(found[0]) + 1 if (found := _GENERATION.search(former)) else 1
        content = _GENERATION.sub(b"%d" % generation, content)
        file.seek(0)
        # Spaces cover the old end, so the file is valid also between these two steps.
        file.write(content.ljust(len(former)))
        file.truncate(len(content))
