"""A real udevd, in the test process's private namespaces."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

PROGRAM = "/lib/systemd/systemd-udevd"
RUNTIME = Path("/run/udev")

# Block events are machine-wide and our /dev is no devtmpfs, so rules make the nodes of our own
# disks' partitions. Those of a run beside ours get no node, and so no label.
_MAKE_NODES = """\
KERNEL=="loop*p*", ACTION=="add", IMPORT{program}="/bin/sh -c 'test -b /dev/$parent && rm -f $devnode && mknod $devnode b $major $minor'"
"""  # noqa: E501
_REMOVE_NODES = 'KERNEL=="loop*p*", ACTION=="remove", IMPORT{program}="/bin/rm -f $devnode"\n'
# A watch would re-read the table after each write, and the kernel may have no GPT parser.
_LAST_RULES = 'KERNEL=="loop*", OPTIONS:="nowatch"\n'


class Udevd:
    def __init__(self, *, removes_nodes=True):
        self.process = None
        rules = RUNTIME / "rules.d"
        rules.mkdir(parents=True)
        (rules / "00-rig.rules").write_text(_MAKE_NODES + _REMOVE_NODES * removes_nodes)
        (rules / "99-zz-rig.rules").write_text(_LAST_RULES)

    def start(self):
        (RUNTIME / "control").unlink(missing_ok=True)
        self.process = subprocess.Popen(
            [PROGRAM, "--resolve-names=never"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        ping = ["udevadm", "control", "--ping"]
        wait_until(
            lambda: subprocess.run(ping, capture_output=True, check=False).returncode == 0,
            "udevd to answer",
        )

    def stop(self):
        if self.process is not None:
            os.killpg(self.process.pid, signal.SIGKILL)  # Its workers too.
            self.process.wait()
            self.process = None
            (RUNTIME / "queue").unlink(missing_ok=True)

    def add_rule(self, rule):
        """It runs after those that read the partition table."""
        with (RUNTIME / "rules.d" / "90-test.rules").open("a") as rules:
            print(rule, file=rules)
        run("udevadm", "control", "--reload")

    def restart(self):
        self.stop()
        self.start()

    def settle(self):
        if self.process is not None:
            run("udevadm", "settle")

    def close(self):
        self.stop()
        # A killed worker may still finish one system call.
        for folder in (RUNTIME, Path("/dev/disk")):
            wait_until(lambda f=folder: _removed(f), f"{folder} to be removed")


def _removed(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()
