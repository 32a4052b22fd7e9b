"""A node with no udevd: only the kernel's own events and its PARTNAME."""

import os

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs.service import resource

WITH_UDEVD = False
CONFIG = {"partitions": [{"matcher": "^db_(.*)"}]}


def test_a_partition_comes_and_goes_and_its_node_never_gives_another_disk(hardware, kubelet):
    assert not os.path.exists("/run/udev")
    image = hardware.image("db_bare")
    disk = hardware.usb_disk(image, "STICK0001", port=1)
    kubelet.wait_for_list(resource("part-bare"), ["bare"])
    answer = kubelet.admit("pod", resource("part-bare")).answer
    assert answer.devices[0].host_path == "/dev/sda1"
    assert answer.envs["EXAMPLE_COM_PART_BARE_DISK_SERIAL"] == "STICK0001"
    image.assert_reached_by("/dev/sda1", "db_bare")
    hardware.unplug(disk)
    kubelet.wait_for_list(resource("part-bare"), unhealthy=["bare"])

    other = hardware.image("db_other")
    hardware.usb_disk(other, "STICK0002", port=1)
    kubelet.wait_for_list(resource("part-other"), ["other"])
    hardware.usb_disk(image, "STICK0001", port=2)
    kubelet.wait_for_list(resource("part-bare"), ["bare"])
    other.assert_reached_by("/dev/sda1", "db_other")
    with pytest.raises(Rejected, match="/dev/sda1 no longer leads to device bare"):
        kubelet.start_container("pod")
