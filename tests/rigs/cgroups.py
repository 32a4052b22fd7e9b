"""A cgroup with a limit, below the one that we are in, so that the machine's limits still hold."""

import contextlib
import os
from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until


def own_v1_cgroup(controller):
    """None under cgroup v2, where a cgroup with processes in it cannot have limited children."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return controllers, path
    return None


class Cgroup:
    def __init__(self, folder, controller):
        controllers, path = own_v1_cgroup(controller)
        # Our /sys is a fresh one, with no cgroups mounted in it.
        self._mount = folder / f"cgroup-{controller}"
        self._mount.mkdir(exist_ok=True)
        run("mount", "-t", "cgroup", "-o", controllers, "cgroup", self._mount)
        self.path = self._mount / path.lstrip("/") / f"devherd-test-{os.urandom(4).hex()}"
        self.path.mkdir()
        self.wrapper = ["sh", "-c", f'echo $$ > {self.path}/cgroup.procs && exec "$@"', "sh"]

    def set(self, name, value):
        (self.path / name).write_text(str(value))

    def get(self, name):
        return (self.path / name).read_text()

    def close(self):
        def removed():
            with contextlib.suppress(OSError):
                self.path.rmdir()
            return not self.path.exists()

        try:
            wait_until(removed, "the cgroup to empty")
        finally:
            run("umount", self._mount)
