"""A disk that has a PersistentVolume goes to no pod by another way, whoever made the volume."""

import pytest

from tests.rigs.api_volumes import local_volume
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.safety.dialects import by_path
from tests.volumes.conftest import (
    AS_POOL,
    AS_VOLUMES,
    DB,
    name_of,
    wait_for_phases,
    wait_for_problem,
    writes,
)

BELONGS = "belongs to the PersistentVolume"


def ever_healthy(kubelet, name):
    lists = kubelet.manager.connection(name).lists
    return {device.ID for each in lists for device in each.devices if device.health == "Healthy"}


def test_an_operators_volume_keeps_its_disk_though_no_pod_runs(
    node, service, kubelet, api, volumes, disk, udevd, wait_for_health
):
    by_link, by_node, provisioned, free = (disk.plug(f"db_{n}") for n in range(4))
    udevd.settle()
    first = volumes.create(local_volume("first", by_link.link))
    volumes.bind(first, "data")
    volumes.create(local_volume("second", by_node.node))
    volumes.create(local_volume("third", f"/mnt/not-mounted-here/{provisioned.guid}"))
    volumes.create(local_volume("elsewhere", free.node, "another"))
    node.start(AS_POOL)
    wait_for_health(DB, 1, f"{BELONGS} first (see allowHostUse)")
    assert ever_healthy(kubelet, DB) == {f"part-{free.guid}"}

    with api.outage():
        service.stop()
        by_link.unplug()
        service.start()
        wait_for_health(DB, 1, "is gone")
        by_link.plug()
        wait_for_health(DB, 1, f"{BELONGS} first")
        assert ever_healthy(kubelet, DB) == {f"part-{free.guid}"}
        assert service.cli("check").stdout.count(BELONGS) == 3
    volumes.delete(first)
    wait_for_health(DB, 2)
    node.configure({**AS_POOL, "allowHostUse": True})
    wait_for_health(DB, 4)
    node.configure({**AS_VOLUMES, "allowHostUse": True})
    wait_for_phases(service, "Available", "Available")


def test_without_the_right_to_see_volumes_disks_are_offered_with_a_warning(
    node, service, core, disk, wait_for_health
):
    core.forbidden.add("list persistentvolumes")
    disk.plug("db_1")
    node.start(AS_POOL)
    wait_for_health(DB, 1)
    service.wait_for_warning("devherd may not watch persistentvolumes")


def test_a_bound_disk_stays_withheld_after_its_rule_has_changed_or_gone(
    node, service, kubelet, api, volumes, disk, udevd, wait_for_health
):
    bound, free = disk.plug("db_1"), disk.plug("db_2")
    udevd.settle()
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(2)["db_1"]
    volumes.bind(volume, "data")
    wait_for_phases(service, "Bound", "Available")

    with api.outage():
        node.configure({**AS_POOL, "allowHostUse": True})
        wait_for_health(DB, 0, BELONGS)
    wait_for_health(DB, 1, f"{BELONGS} {name_of(volume)}")
    assert [*volumes.objects] == [name_of(volume)]
    assert ever_healthy(kubelet, DB) == {f"part-{free.guid}"}

    node.configure({**AS_POOL, "api": "dra", "name": "claimed"})
    node.wait_for_units(f"part-{free.guid}")
    monitor = by_path(disk.node, name="monitor", allowHostUse=True, allowOverlap=True)
    node.configure(api="device-plugin", devices=[by_path(disk.node), monitor])
    wait_for_health(resource("it"), 0, BELONGS)
    wait_for_health(resource("monitor"), 1)
    assert f"the volume {name_of(volume)} is Bound" in service.cli("explain", "db").stdout

    node.configure(AS_POOL)
    bound.link.unlink()  # It is still known by what it is.
    disk.plug("db_3")
    wait_for_health(DB, 2, BELONGS)
    volumes.delete(volume)
    wait_for_health(DB, 3)


@pytest.mark.parametrize("name", ["db", "renamed"])
def test_a_held_disk_gets_its_volume_once_its_pod_has_gone(
    node, service, kubelet, core, volumes, disk, name, wait_for_health
):
    disk.plug("db_1")
    node.start(AS_POOL)
    wait_for_health(DB, 1)
    kubelet.admit("old", DB)
    disk.plug("db_2")
    node.configure({**AS_VOLUMES, "name": name})
    wait_for_problem(service, "default/old holds")
    assert [*volumes.wait_for(1)] == ["db_2"]
    assert service.cli("restart", "discovery").returncode == 0
    wait_for_phases(service, "Available")
    kubelet.delete_pod("old")
    volumes.wait_for(2)
    assert len(writes(core)) == 2


def test_a_claimed_disk_gets_its_volume_once_the_claim_is_unprepared(
    node, service, volumes, disk, udevd
):
    partition = disk.plug("db_1")
    node.start({**AS_POOL, "api": "dra"})
    claim = node.claim("old", *node.wait_for_units(f"part-{partition.guid}").values())
    answer = node.prepare(claim)
    node.configure(AS_VOLUMES)
    wait_for_problem(service, "holds it through DRA")
    partition.renumber()
    udevd.settle()
    node.wait_for_container(answer, partition.node)
    assert not volumes.objects
    node.unprepare(claim)
    volumes.wait_for(1)


def test_a_dialect_that_shares_nodes_does_not_share_a_volumes(offered, disk, udevd):
    partition = disk.plug("db_1")
    udevd.settle()
    entries = [by_path(partition.node), by_path(partition.node, name="volume", api="volume")]
    units = offered(devices=entries)
    assert {name: unit["healthy"] for (name, _), unit in units.items()} == {
        "it": True,
        "volume": False,
    }


def test_a_disk_that_has_a_volume_on_another_node_gets_nothing_here(
    node, service, api, core, volumes, disk, wait_for_health
):
    partition = disk.plug("db_1")
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(1)["db_1"]
    wait_for_phases(service, "Available")
    service.stop()
    api.node["metadata"]["labels"]["kubernetes.io/hostname"] = "node-2"
    service.state_dir.rename(service.state_dir.with_name("of-node-1"))
    service.start().wait_for_warning(f"is {name_of(volume)} of node-1; move the disk back")
    partition.link.unlink()  # It is still known by what it is.
    node.configure(AS_POOL)
    wait_for_health(DB, 0, "on the node node-1")
    partition.announce()
    assert len(writes(core)) == 1

    node.configure(AS_VOLUMES)
    volumes.delete(volume)
    wait_until(lambda: "node-2" in str(volumes.objects), "a volume here")
    assert not wait_for_phases(service, "Available").warnings


def test_a_machine_from_the_same_template_has_volumes_of_its_own(
    node, service, core, volumes, disk
):
    partition = disk.plug("db_1")
    theirs = local_volume("devherd-theirs", partition.link, "node-2")
    theirs["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "devherd"}
    theirs["metadata"]["annotations"] = {
        "devherd/identity": f"partition {partition.guid} of disk B"
    }
    volumes.create(theirs)
    node.start(AS_VOLUMES)
    assert not wait_for_phases(service, "Available").warnings


def test_two_releases_with_one_class_leave_each_others_volumes_alone(
    node, service, core, volumes, disk
):
    def start_release(name, *matchers):
        service.environment |= {"DEVHERD_INSTANCE": name}
        node.start(api="volume", partitions=[{"matcher": each} for each in matchers])
        status = wait_for_phases(service, *["Available"] * len(matchers))
        service.stop()
        run("rm", "-r", service.state_dir)
        return status

    db, _ = disk.plug("db_1"), disk.plug("log_1")
    start_release("one", "db_1")
    start_release("two", "log_1")
    start_release("renamed", "db_1", "log_1")
    assert [call.verb for call in writes(core)] == ["create", "create"]

    # With its state lost and its rule changed, it still knows its own.
    db.unplug()
    disk.plug("other")
    assert start_release("one", "other").volumes[0]["device"] == "partition other"
    assert volumes.wait_for(2).keys() == {"log_1", "other"}
