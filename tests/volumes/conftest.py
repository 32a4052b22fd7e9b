"""Real loop partitions and udevd, between the stand-in kubelet and the fake API server."""

import contextlib
import os
import stat
from pathlib import Path

import pytest

from tests.plugins.cluster.conftest import core  # noqa: F401
from tests.plugins.conftest import api, node, watcher  # noqa: F401
from tests.rigs import disks
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.safety.conftest import offered, wait_for_health  # noqa: F401

DB = resource("db")
MATCH = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "db_.*"}}
AS_VOLUMES = {"name": "db", "api": "volume", "match": MATCH}
CLAIMING = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]}
AS_POOL = {**AS_VOLUMES, "api": "device-plugin"}


def name_of(volume):
    return volume["metadata"]["name"]


def link_of(volume):
    return Path(volume["spec"]["local"]["path"])


def wait_for_link(volume, partition):
    """Until the kubelet would map this partition, or with None nothing."""
    link, wanted = link_of(volume), partition.node if partition else None

    def target():
        return link.resolve() if link.is_symlink() else None

    wait_until(lambda: target() == wanted, lambda: f"a link to {wanted}, not {target()}")


def writes(core):  # noqa: F811
    return [
        c for c in core.calls if c.kind == "persistentvolumes" and c.verb in ("create", "delete")
    ]


def wait_for_phases(service, *phases):
    """Until devherd is in sync, with volumes in these phases."""

    def holds(status):
        return status.ready and sorted(each["phase"] for each in status.volumes) == sorted(phases)

    return service.wait_for_status(holds, f"volumes that are {phases}")


def wait_for_problem(service, text):
    def has_it(status):
        return any(text in unit["problem"] for each in status.resources for unit in each.units)

    return service.wait_for_status(has_it, f"a unit with {text!r}")


def with_read_only(folder):
    """A wrapper for devherd."""
    script = f'mkdir -p {folder} && mount --bind -o ro {folder} {folder} && exec "$0" "$@"'
    return ["unshare", "--mount", "sh", "-c", script]


@pytest.fixture
def plug_copy(new_disk, udevd):
    """udevd gives it the link, which it otherwise does for whichever came or changed last."""
    udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="db_copy", OPTIONS+="link_priority=10"')

    def plugged(partition):
        copy = new_disk().plug("db_copy", guid=partition.guid)
        udevd.settle()
        assert partition.link.resolve() == copy.node
        return copy

    return plugged


@pytest.fixture
def volumes(core):  # noqa: F811
    return core.volumes


@pytest.fixture
def start(node, service, core, volumes, disk, monkeypatch):  # noqa: F811
    """Gives a partition, its volume, and the UID of the pod db-0 that has that."""

    monkeypatch.setattr(disks, "PARTITION_SECTORS", disks.unusual_size())

    def started(wrapper=(), **config):
        partition = disk.plug("db_1")
        node.configure(AS_VOLUMES, **config).start(wrapper=wrapper)
        volume = volumes.wait_for(1)["db_1"]
        volumes.bind(volume, "data-db-0")
        uid = core.add_pod("db-0", spec=CLAIMING)
        service.wait_for_status(lambda s: s.volumes and s.volumes[0]["pods"], "the pod to show")
        return partition, volume, uid

    return started


@pytest.fixture
def mapped(kubelet, new_disk):
    """As the kubelet gives a pod a raw volume: a bind mount of its node, under a loop device."""

    @contextlib.contextmanager
    def mapping(volume, partition, pod_uid):
        folder = kubelet.root / "plugins/kubernetes.io~local-volume/volumeDevices" / name_of(volume)
        folder.mkdir(parents=True, exist_ok=True)
        (point := folder / pod_uid).touch()
        with (loop := new_disk()).detached():
            run("mount", "--bind", partition.node, point)
            run("losetup", loop.node, point)
            try:
                yield
            finally:
                run("losetup", "--detach", loop.node)
                wait_until(lambda: not (loop.syspath / "loop").exists(), "a free loop device")
                run("umount", point)

    return mapping


def replace_node(partition):
    """As devtmpfs does in a replug. The kernel lets nobody remove a loop partition that is open."""
    partition.node.unlink()
    os.mknod(partition.node, stat.S_IFBLK | 0o600, partition.device_number)


def swap_while_udevd_is_down(partition, udevd):
    udevd.settle()
    udevd.stop()
    replace_node(partition.replace_under_same_number("stranger"))
