"""The host's use of disks is read at the next look after a change, and seldom otherwise."""

import itertools
import subprocess
from pathlib import Path

import pytest

from discovery.hardware import host_use_reader, host_use_signs
from discovery.hardware.host_use_signs import HostUseSigns
from tests.rigs.machine import run
from tests.rigs.waiting import wait_until


@pytest.fixture
def assert_noticed(folder, monkeypatch):
    """Other tests cause events all the time, so the count of those is a file."""
    (folder / "uevent_seqnum").write_text("1")
    monkeypatch.setattr(host_use_signs, "_KERNEL", str(folder))
    signs, clock = HostUseSigns(), itertools.count(100.0)

    def look():
        return signs.call_for_reading(next(clock))

    def check(change):
        wait_until(lambda: look() and not look(), "a reading, and then a look without one")
        change()
        assert (look(), look()) == (True, True)

    return check


def test_an_event_is_a_sign(assert_noticed, folder):
    assert_noticed(lambda: (folder / "uevent_seqnum").write_text("2"))


def test_a_mount_and_an_unmount_are_signs(assert_noticed, folder):
    (point := folder / "point").mkdir()
    assert_noticed(lambda: run("mount", "-t", "tmpfs", "none", point))
    assert_noticed(lambda: run("umount", point))


def test_a_disk_that_joins_an_array_is_a_sign(assert_noticed, folder, monkeypatch):
    (members := folder / "block/md0/slaves").mkdir(parents=True)
    for module in (host_use_signs, host_use_reader):
        monkeypatch.setattr(module, "BLOCK", str(folder / "block"))
    assert_noticed((members / "sdb").touch)


def test_a_new_record_of_udevds_is_a_sign(assert_noticed, disk, udevd):
    assert_noticed(lambda: (disk.plug("new"), udevd.settle()))


def test_a_mount_in_another_namespace_is_a_sign(assert_noticed, disk, udevd, folder):
    partition = disk.plug("data")
    udevd.settle()
    run("mkfs.ext4", "-q", partition.node)
    udevd.settle()
    script = f"read go && mount {partition.node} {folder} && read stop"
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], stdin=subprocess.PIPE) as sh:

        def mount():
            sh.stdin.write(b"\n")
            sh.stdin.flush()
            wait_until(Path("/sys/fs/ext4", partition.node.name).exists, "the mount")

        assert_noticed(mount)
