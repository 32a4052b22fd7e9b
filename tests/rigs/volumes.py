"""A small file system of its own for a directory, to fill up or make read-only."""

import contextlib
import errno

from tests.rigs.machine import run


class Volume:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=8m", "volume", path)

    @contextlib.contextmanager
    def full(self):
        filler = self.path / "filler"
        with filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(65536))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        try:
            yield
        finally:
            filler.unlink()

    @contextlib.contextmanager
    def read_only(self):
        """By a mount on top: a remount is refused while a lock file is open."""
        run("mount", "--bind", "-o", "ro", self.path, self.path)
        try:
            yield
        finally:
            run("umount", "--lazy", self.path)

    def close(self):
        run("umount", "--lazy", self.path)
