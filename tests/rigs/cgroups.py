"""A cgroup with a limit, below the one that we are in, so that the machine's limits still hold."""

import contextlib
import os
from pathlib import Path

from chassis.process.cgroup import MIB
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
        # Our /sys is a fresh one, with no cgroups mounted in it.
        self._mount = folder / f"cgroup-{controller}-{os.urandom(4).hex()}"
        self._mount.mkdir(parents=True)
        self.path = self._mount_parent(controller) / f"devherd-test-{os.urandom(4).hex()}"
        self.path.mkdir()
        self.wrapper = ["sh", "-c", f'echo $$ > {self.path}/cgroup.procs && exec "$@"', "sh"]

    def _mount_parent(self, controller):
        controllers, path = own_v1_cgroup(controller)
        run("mount", "-t", "cgroup", "-o", controllers, "cgroup", self._mount)
        return self._mount / path.lstrip("/")

    def set(self, name, value):
        (self.path / name).write_text(str(value))

    def get(self, name, key=None):
        text = (self.path / name).read_text()
        return dict(map(str.split, text.splitlines()))[key] if key else text

    def limit_memory(self, mib):
        self.set("memory.limit_in_bytes", mib * MIB)

    def oom_kills(self):
        return int(self.get("memory.oom_control", "oom_kill"))

    def limit_cpu(self, millicores):
        """None lifts it."""
        period = int(self.get("cpu.cfs_period_us"))
        self.set("cpu.cfs_quota_us", period * millicores // 1000 if millicores else -1)

    @contextlib.contextmanager
    def frozen(self):
        self.set("freezer.state", "FROZEN")
        try:
            wait_until(lambda: self.get("freezer.state") == "FROZEN\n", "the cgroup to freeze")
            yield
        finally:
            self.set("freezer.state", "THAWED")

    def close(self):
        def removed():
            with contextlib.suppress(OSError):
                self.path.rmdir()
            return not self.path.exists()

        try:
            wait_until(removed, "the cgroup to empty")
        finally:
            run("umount", self._mount)


class GuestCgroup(Cgroup):
    """Under cgroup v2, as the kubelet sets one up. Only for the guest, whose root is ours."""

    def _mount_parent(self, controller):
        assert "DEVHERD_TEST_GUEST" in os.environ
        run("mount", "-t", "cgroup2", "cgroup2", self._mount)
        (self._mount / "cgroup.subtree_control").write_text(f"+{controller}")
        return self._mount

    def limit_memory(self, mib):
        self.set("memory.max", mib * MIB)
        self.set("memory.oom.group", 1)

    def oom_kills(self):
        return int(self.get("memory.events", "oom_kill"))
