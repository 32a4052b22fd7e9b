"""In a pod without /run/udev, as generic-device-plugin's is, devherd reads signatures itself."""

import os
import struct
import uuid

import pytest

from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.safety.dialects import by_path

IT = resource("it")
NO_RECORDS = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run/udev && exec "$0" "$@"']
# As in the chart's pod, which may not open a disk.
NO_ACCESS = [*NO_RECORDS, "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
CEPH = b"bluestore block device\n"


def luks():
    return struct.pack(">6sH160x40s", b"LUKS\xba\xbe", 1, str(uuid.uuid4()).encode())


def write(partition, data):
    with partition.node.open("r+b", buffering=0) as file:
        file.write(data.ljust(4096, b"\0"))
        os.fsync(file.fileno())


@pytest.fixture
def partition(disk, udevd):
    made = disk.plug("db_1")
    udevd.settle()
    return made


def test_an_idle_member_is_never_healthy_until_it_is_wiped(
    service, kubelet, partition, wait_for_health
):
    write(partition, CEPH)
    service.configure(devices=[by_path(partition.node)]).start(wrapper=NO_RECORDS)
    wait_for_health(IT, 0, "in Ceph, going by its signature")
    lists = kubelet.manager.connection(IT).lists
    assert {device.health for each in lists for device in each.devices} == {"Unhealthy"}
    write(partition, b"")
    wait_for_health(IT, 1)
    write(partition, luks())
    wait_for_health(IT, 0, "in LUKS")


def test_a_blank_disk_is_healthy_at_once_and_its_holder_may_sign_it(
    service, kubelet, partition, wait_for_health
):
    service.configure(devices=[by_path(partition.node)]).start(wrapper=NO_RECORDS)
    wait_for_health(IT, 1)
    assert kubelet.manager.connection(IT).lists[0].devices[0].health == "Healthy"
    kubelet.admit("db", IT)
    write(partition, luks())
    state = service.state_dir / "catalog.json"
    wait_until(lambda: "crypto_LUKS" in state.read_text(), "the signature to be noted")
    kubelet.delete_pod("db")
    service.stop()
    service.start(wrapper=NO_RECORDS).wait_until_ready()
    assert partition.is_reached_by(kubelet.admit("db", IT).answer)


def test_a_disk_that_cannot_be_read_is_withheld_with_the_remedy(offered, partition):
    partition.node.chmod(0)
    [unit] = offered(wrapper=NO_ACCESS, devices=[by_path(partition.node)]).values()
    assert "Permission denied); mount the host's /run/udev" in unit["reason"]
    allowed = by_path(partition.node, allowHostUse=True)
    [unit] = offered(wrapper=NO_ACCESS, devices=[allowed]).values()
    assert unit["healthy"]


def test_disks_that_never_answer_hold_up_nothing_else(
    service, kubelet, disk, udevd, folder, wait_for_health
):
    partitions = [disk.plug(f"db_{number}") for number in range(6)]
    udevd.settle()
    awake = folder / "awake"
    os.mkfifo(awake)
    (blkid := folder / "blkid").write_text(f'#!/bin/sh\n: <{awake}\nexec /usr/sbin/blkid "$@"\n')
    blkid.chmod(0o755)
    service.environment["PATH"] = f"{folder}:{service.environment['PATH']}"
    service.configure(devices=[by_path(f"{disk.node}p*")]).start(wrapper=NO_RECORDS)
    wait_for_health(IT, 0, "it is slow to read")
    with open(os.open(awake, os.O_RDWR), "rb"):
        wait_for_health(IT, len(partitions))
    assert not service.logs(message="process exited")
