"""Changing the config and the image under a running pod."""

import json
import shutil

import pytest

from tests.image.checks import check_has, life, start_pod, wait_for_healthy
from tests.image.configs import NEXT_IMAGE, NEXT_TAG, STATE_ROOT, ZERO, config, partitions
from tests.rigs.waiting import wait_until

DISKS = config(partitions("disk"))


def test_a_new_config_is_reloaded_by_the_same_container(cluster, release):
    release.install(config=DISKS)
    before = life(release)
    release.upgrade(config=config(partitions("disk"), ZERO))
    # Left alone, the kubelet takes up to 90 s to update the volume.
    release.nudge_until(lambda: "zero" in release.exec("cat", "/etc/devherd/config.yaml"))
    wait_for_healthy(release, "zero", 4)
    start_pod(cluster, "user", "zero")
    assert life(release) == before


def test_a_bad_config_is_refused_with_its_cause_and_changes_nothing(release):
    def state():
        return life(release), json.loads(release.kubectl("get", "configmap/devherd", "-ojson"))

    release.install(config=DISKS)
    before = state()
    cause = "permissions"
    with pytest.raises(AssertionError, match=cause):
        release.upgrade(config=config(partitions("disk", permissions="all")))
    assert cause in release.kubectl("logs", "job/devherd-check")
    assert state() == before

    release.upgrade(config=DISKS)
    assert release.kubectl("get", "jobs", "--output=name") == ""


def test_an_upgrade_and_a_rollback_leave_a_running_pod_alone(cluster, release, disk):
    held = disk.plug("disk_held")
    release.install(config=DISKS)
    start_pod(cluster, "holder", "disk")

    release.upgrade(image={"tag": NEXT_TAG})
    release.wait_until_ready(NEXT_IMAGE)
    check_has(cluster, "holder", held)
    release.helm("rollback")
    release.wait_until_ready()
    check_has(cluster, "holder", held)

    free = disk.plug("disk_free")
    assert wait_for_healthy(release, "disk", 2)["holders"] == ["default/holder"]
    start_pod(cluster, "newcomer", "disk")
    check_has(cluster, "newcomer", free)


def test_a_state_directory_that_is_removed_on_the_node_comes_back(release, disk):
    def stored():
        return b"".join(each.read_bytes() for each in STATE_ROOT.glob("*/catalog.json"))

    partition = disk.plug("disk_a")
    release.install(config=DISKS)
    (unit,) = wait_for_healthy(release, "disk", 1)["units"]
    partition.unplug()
    wait_for_healthy(release, "disk", 0)
    shutil.rmtree(STATE_ROOT, ignore_errors=True)
    wait_until(
        lambda: unit["name"].encode() in stored(), "the departed unit to be stored again", 60
    )
