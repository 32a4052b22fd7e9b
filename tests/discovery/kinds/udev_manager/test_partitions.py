"""The main job against the stand-in kubelet, with real udevd and loop partitions."""

import os
import signal

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

DB = [{"matcher": "db_(.*)"}]


def write_through(answer, data):
    with open(answer.devices[0].host_path, "r+b", buffering=0) as device:
        device.write(data)
        os.fsync(device.fileno())


def test_a_partition_plugged_later_serves_a_pod_through_restarts(service, kubelet, disk):
    service.configure(partitions=DB).start().wait_until_ready()
    partition = disk.plug("db_ssd-1")
    name = resource("part-ssd-1")
    connection = kubelet.wait_for_list(name, ["ssd-1"])

    answer = kubelet.admit("db", name).answer
    path = "/dev/allocated/example.com/part/ssd-1"
    assert [(d.host_path, d.container_path, d.permissions) for d in answer.devices] == [
        (str(partition.link), path, "rw")
    ]
    assert dict(answer.envs) == {
        "EXAMPLE_COM_PART_SSD_1_PATH": path,
        "EXAMPLE_COM_PART_SSD_1_DISK_ID": "",
        "EXAMPLE_COM_PART_SSD_1_DISK_MODEL": "",
    }
    write_through(answer, b"first")
    assert partition.read(5) == b"first"

    kubelet.restart()
    connection = kubelet.wait_for_new_connection(connection)
    write_through(kubelet.start_container("db"), b"again")
    assert partition.read(5) == b"again"

    os.kill(service.pid(name), signal.SIGKILL)
    kubelet.wait_for_new_connection(connection)
    write_through(kubelet.start_container("db"), b"third")
    assert partition.read(5) == b"third"


def test_a_partition_that_is_there_at_the_start_is_never_listed_unhealthy(
    service, kubelet, disk, udevd
):
    disk.plug("db_1")
    disk.plug("other")
    udevd.settle()
    status = service.configure(partitions=DB).start().wait_until_ready()
    assert [each.name for each in status.resources] == [resource("part-1")]
    assert len(kubelet.wait_for_list(resource("part-1"), ["1"]).lists) == 1


def test_a_pod_cannot_start_on_an_unplugged_partition(service, kubelet, disk):
    partition = disk.plug("db_1")
    service.configure(partitions=DB).start()
    kubelet.wait_for_list(resource("part-1"), ["1"])
    kubelet.admit("db", resource("part-1"))
    partition.unplug()
    kubelet.wait_for_list(resource("part-1"), unhealthy=["1"])
    with pytest.raises(Rejected, match=r"device 1 of example\.com/part-1 is unhealthy: .* gone"):
        kubelet.start_container("db")


def test_programs_come_and_go_with_resources_and_the_others_are_untouched(service, kubelet, disk):
    disk.plug("db_stays")
    service.configure(partitions=DB, forget_after="1ms").start()
    stays = kubelet.wait_for_list(resource("part-stays"), ["stays"])
    pids = service.pids()

    partition = disk.plug("db_goes")
    kubelet.wait_for_list(resource("part-goes"), ["goes"])
    assert len(service.pids()) == len(pids) + 1
    assert list(service.runtime.path.rglob("*goes*"))
    assert list(kubelet.plugin_directory.glob("*goes*"))
    partition.unplug()
    wait_until(lambda: service.pids() == pids, "the program to be removed")
    wait_until(lambda: not list(service.runtime.path.rglob("*goes*")), "its files to be removed")
    assert not list(kubelet.plugin_directory.glob("*goes*"))

    partition.plug()
    kubelet.wait_for_list(resource("part-goes"), ["goes"])
    assert stays.is_open
    assert len(stays.lists) == 1


def test_a_path_rule_gives_a_partition_by_its_lasting_link(service, kubelet, disk):
    partition = disk.plug("scratch")
    rule = {"name": "scratch", "match": {"path": "/dev/disk/by-partlabel/scr*"}}
    service.configure(resources=[rule]).start()
    device_id = f"part-{partition.guid}"
    kubelet.wait_for_list(resource("scratch"), [device_id])
    node = kubelet.admit("pod", resource("scratch")).answer.devices[0]
    assert (node.host_path, node.container_path) == (
        str(partition.link),
        "/dev/disk/by-partlabel/scratch",
    )
    partition.unplug()
    kubelet.wait_for_list(resource("scratch"), unhealthy=[device_id])
    partition.plug()
    kubelet.wait_for_list(resource("scratch"), [device_id])


def test_it_works_without_udevd_and_says_so(root, service, kubelet, testbed):
    service.configure(partitions=[{"matcher": "^(.*)_1$"}]).start()
    status = service.wait_for_warning("udevd not found; using sysfs and kernel events")
    assert status.discovery["events"] == "kernel"
    testbed.load("scsi-gpt", replacing={"E: ID_": "E: UNKNOWN_", "E: DEVLINKS": "E: NO_LINKS"})
    kubelet.wait_for_list(resource("part-scsi"), ["scsi"])
    assert kubelet.admit("db", resource("part-scsi")).answer.devices[0].host_path == "/dev/sda1"
    testbed.remove(testbed.syspath("sda1"))
    kubelet.wait_for_list(resource("part-scsi"), unhealthy=["scsi"])
