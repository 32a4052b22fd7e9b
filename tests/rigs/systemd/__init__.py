"""A real systemd, as process 1 of its own namespaces, that boots into deploy/devherd.service."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

PROGRAM = "/lib/systemd/systemd"
ROOT = Path(__file__).parents[3]

_UNITS = {
    "sysinit.target": "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service",
    "basic.target": "[Unit]\nDefaultDependencies=no",
    "multi-user.target": "[Unit]\nWants=devherd.service kubelet.service",
    "systemd-journald.socket": """[Unit]
        DefaultDependencies=no
        [Socket]
        ListenDatagram=/run/systemd/journal/socket
        ListenStream=/run/systemd/journal/stdout
        PassCredentials=yes""",
    "systemd-journald.service": """[Unit]
        DefaultDependencies=no
        Requires=systemd-journald.socket
        After=systemd-journald.socket
        Before=sysinit.target
        [Service]
        Type=notify
        StandardOutput=null
        ExecStart=/lib/systemd/systemd-journald""",
    # It names devherd nowhere, like a real one. It shows what had been done by its start.
    "kubelet.service": """[Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=/bin/ls /run/devherd""",
}


class Systemd:
    """Needs the test's private namespaces and udevd. Until it is closed, /var is private too."""

    def __init__(self, folder):
        self._folder = folder / "systemd"
        self._process = self._init = None
        self.run_dir = Path("/var/booted")  # Its /run, as we see it.
        self.write("etc/machine-id", os.urandom(16).hex())
        self.write("etc/systemd/journald.conf", "[Journal]\nReadKMsg=no\nAudit=")
        for name, text in _UNITS.items():
            self.write(f"units/{name}", text)
        shutil.copy(ROOT / "deploy/devherd.service", self._folder / "units")
        # The checkout and the test's files may be in /tmp, which the unit hides.
        shown = f"[Service]\nBindReadOnlyPaths={ROOT} {folder}"
        self.write("units/devherd.service.d/rig.conf", shown)
        with contextlib.ExitStack() as stack:
            self._cgroup = stack.enter_context(_child_cgroup(self._folder / "cgroup"))
            stack.enter_context(_private_var())
            self._undo = stack.pop_all()

    def write(self, name, text):
        """Before the boot. Files under etc/ appear in /etc."""
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def boot(self):
        """Returns once the kubelet's unit has started."""
        enter_cgroup = f'echo $$ > {self._cgroup}/cgroup.procs && exec "$@"'
        self._process = subprocess.Popen(
            [
                *("sh", "-c", enter_cgroup, "sh", "unshare", "--mount", "--pid", "--uts", "--ipc"),
                *("--cgroup", "--fork", "--kill-child", "--mount-proc"),
                *(Path(__file__).with_name("init.sh"), self._folder, self.run_dir, sys.prefix),
            ],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until((self.run_dir / "systemd/private").exists, "systemd to listen")
        self._init = int(run("pgrep", "--parent", str(self._process.pid)))
        self.run("systemctl", "start", "multi-user.target")

    def run(self, *command):
        """As from a root shell on that machine."""
        enter = ("nsenter", f"--target={self._init}", "--mount", "--pid", "--uts", "--cgroup")
        return run(*enter, "env", "-i", f"PATH=/opt/devherd/bin:{os.defpath}", *command)

    def show(self, unit, name):
        return self.run("systemctl", "show", unit, "--value", "--property", name).strip()

    def journal(self, identifier):
        self.run("journalctl", "--sync")
        options = ("--identifier", identifier, "--output=json", "--all")
        entries = self.run("journalctl", *options).splitlines()
        return [json.loads(entry)["MESSAGE"] for entry in entries]

    def close(self):
        with self._undo:
            if self._init:
                try:
                    print(self.run("journalctl", "--output=cat")[-20_000:])
                finally:
                    os.kill(self._init, signal.SIGKILL)
            elif self._process:
                self._process.kill()
            if self._process:
                self._process.wait()


@contextlib.contextmanager
def _private_var():
    run("mount", "-t", "tmpfs", "-o", "mode=755", "var", "/var")
    try:
        os.symlink("/run", "/var/run")
        for name in ("lib", "log", "tmp"):
            os.mkdir(f"/var/{name}")
        yield
    finally:
        run("umount", "--lazy", "/var")


@contextlib.contextmanager
def _child_cgroup(mount):
    """Under cgroup v1 too there is a v2 hierarchy, with no controllers, and that is enough."""
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()

    def removed():
        with contextlib.suppress(OSError):
            for each, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(each)
        return not cgroup.exists()

    mount.mkdir()
    run("mount", "-t", "cgroup2", "cgroup", mount)
    cgroup = mount / own / f"devherd-test-{os.urandom(4).hex()}"
    try:
        cgroup.mkdir()
        yield cgroup
    finally:
        try:
            wait_until(removed, "the cgroup to empty")
        finally:
            run("umount", mount)
