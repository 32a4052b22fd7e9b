"""Pods that have a disk in ways which the pod-resources API does not show."""

import os
import time

import pytest

from tests.rigs import disks
from tests.rigs.kubernetes import KUBELET_ROOT, busybox
from tests.rigs.raw_volumes import pod_with_raw_volume
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

DB = [{"matcher": "db_(.*)"}]
CHECKPOINT = KUBELET_ROOT / "device-plugins" / "kubelet_internal_checkpoint"
# As in a container: neither our own mount table nor that of process 1 has the kubelet's mounts.
WITHOUT_MOUNTS = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs no /proc/1 && exec "$@"', "-")


def wait_for_problem(cluster, service, label, problem):
    """Until the partition has it, and the Node agrees. "" means Healthy."""
    name = resource(f"part-{label}")

    def has_it(status):
        units = [unit for each in status.resources if each.name == name for unit in each.units]
        return any(problem in unit["problem"] if problem else not unit["problem"] for unit in units)

    def counts():
        return [cluster.node()["status"][key].get(name) for key in ("capacity", "allocatable")]

    service.wait_for_status(has_it, f"{name} to have the problem {problem!r}")
    wait_until(
        lambda: counts() == ["1", "0" if problem else "1"],
        lambda: f"the Node to agree; its capacity and allocatable are {counts()}",
    )


@pytest.mark.parametrize(
    ("wrapper", "label", "problem"),
    [((), "mapped", "as a raw block volume, at /"), (WITHOUT_MOUNTS, "sized", "going by its size")],
    ids=["host", "container"],
)
def test_a_partition_that_backs_a_raw_block_volume_is_withheld(
    cluster, service, new_disk, monkeypatch, wrapper, label, problem
):
    new_disk().plug(f"db_beside_{label}")
    monkeypatch.setattr(disks, "PARTITION_SECTORS", disks.unusual_size())
    partition = new_disk().plug(f"db_{label}")
    service.configure(partitions=DB).start(wrapper=wrapper)
    wait_for_problem(cluster, service, label, "")

    with pod_with_raw_volume(cluster, label, partition.link, "/dev/volume"):
        cluster.exec(label, "printf mine | dd of=/dev/volume conv=fsync")
        assert partition.read(4) == b"mine"
        wait_for_problem(cluster, service, label, problem)
        wait_for_problem(cluster, service, f"beside_{label}", "")
    wait_for_problem(cluster, service, label, "")


@pytest.mark.parametrize("place", ["host", "container"])
def test_what_only_an_init_container_holds_stays_held(cluster, service, disk, folder, place):
    if place == "container":  # It has no pods/.
        (folder / "pod-resources").symlink_to(KUBELET_ROOT / "pod-resources")
        service.environment["DEVHERD_KUBELET_ROOT"] = str(folder)
    # For a kubelet that has only just started, all of the checkpoint would count anyway.
    os.utime(KUBELET_ROOT / "pod-resources" / "kubelet.sock", (time.time() - 3600,) * 2)
    blank, ready = f"blank_{place}", f"ready_{place}"
    partition = disk.plug(f"db_{blank}")
    service.configure(partitions=DB).start()
    init = busybox("format", limits={resource(f"part-{blank}"): 1}) | {"command": ["true"]}
    cluster.run_pod("owner", {}, initContainers=[init])
    held = f"pod {cluster.wait_running('owner')['metadata']['uid']} holds this hardware"

    partition.relabel(f"db_{ready}")
    wait_for_problem(cluster, service, ready, held)
    # Neither our asking the kubelet to write it again, nor its doing so, ends the hold.
    written = CHECKPOINT.stat().st_mtime_ns
    wait_until(lambda: CHECKPOINT.stat().st_mtime_ns != written, "a new checkpoint")
    assert held in service.cli("explain", f"part-{ready}").stdout
    assert not service.logs(message="unit is healthy", unit=ready)

    # No other pod comes, whose admission would have the kubelet write its checkpoint.
    cluster.delete_pod("owner")
    wait_for_problem(cluster, service, ready, "")
