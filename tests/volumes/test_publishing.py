"""A volume for each free disk, and none for any other."""

import threading

import pytest

from tests.discovery.kinds.native.test_health import mounted
from tests.rigs import boards
from tests.rigs.api_objects import NODE, Refusal
from tests.rigs.api_volumes import local_volume
from tests.rigs.machine import run
from tests.rigs.waiting import wait_until
from tests.safety.dialects import by_path
from tests.safety.test_host_use import LUKS, sign, wait_for_own_signature
from tests.volumes.conftest import (
    AS_VOLUMES,
    DB,
    link_of,
    name_of,
    wait_for_phases,
    wait_for_problem,
    writes,
)


def test_each_disk_has_a_volume_in_every_dialect(node, service, kubelet, volumes, disk, udevd):
    native, labelled, generic = map(disk.plug, ("db_1", "log_ü 1", "other"))
    udevd.settle()
    others = {"partitions": [{"matcher": "log_. (.)"}], "devices": [by_path(generic.node)]}
    node.start(AS_VOLUMES, api="volume", **others)
    made = volumes.wait_for(3)

    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    assert made["db_1"]["spec"] == {
        "storageClassName": "db.example.com",
        "volumeMode": "Block",
        "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": "Retain",
        "capacity": {"storage": str(2**20)},
        "local": {"path": f"/dev/disk/devherd/{name_of(made['db_1'])}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    assert {
        (v["metadata"]["labels"]["devherd/resource"], v["spec"]["storageClassName"]): link_of(
            v
        ).resolve()
        for v in made.values()
    } == {
        ("db", "db.example.com"): native.node,
        ("part-1", "part-any.example.com"): labelled.node,
        ("it", "it.example.com"): generic.node,
    }
    wait_for_phases(service, *["Available"] * 3)
    assert set(service.pids()) == {"discovery", "keeper", "cluster"}
    assert kubelet.devices(DB) is None
    assert service.metric("devherd_volumes", resource=DB, phase="Available") == 1
    assert not service.status().warnings


def test_a_whole_disk_goes_by_a_link_that_is_its_own(offered, testbed):
    links = ["disk/by-id/wwn-0x5000", "disk/by-id/ata-Maker_X1", "disk/by-path/pci-ata-1"]
    disk = {"DEVTYPE": "disk", "ID_SERIAL_SHORT": "X1"}
    testbed.add(
        boards.sata_disk(1, "sdb", wwid="naa.5000", links=links, properties=disk, model="A B")
    )
    testbed.add(boards.sata_disk(2, "sdc"))
    for name in ("sdb", "sdc"):
        (testbed.root / testbed.syspath(name)[1:] / "size").write_text("2000")
    units = offered(resources=[{**AS_VOLUMES, "match": {"subsystem": "block"}}])
    without, named = sorted(units.values(), key=lambda unit: unit["healthy"])
    name = named["volume"]["name"]
    assert named["volume"] == {
        "name": name,
        "path": f"/dev/disk/devherd/{name}",
        "storage_class": "db.example.com",
        "udev_link": "/dev/disk/by-id/ata-Maker_X1",
        "size": "1000Ki",
        "labels": {"devherd/model": "A_B", "devherd/resource": "db", "devherd/serial": "X1"},
    }
    assert "no link of its own" in without["reason"]
    [whole] = offered(resources=[{**AS_VOLUMES, "match": {"port": ".*-ata-1"}}]).values()
    assert "a volume is one block device" in whole["reason"]


def test_two_disks_with_one_wwid_are_told_why_they_have_no_volume(offered, testbed):
    for drive in (0, 1):
        testbed.add(boards.nvme_namespace(drive, 1, "eui.01"))
    units = offered(resources=[{**AS_VOLUMES, "match": {"subsystem": "block"}}]).values()
    assert ["another disk has its WWID" in each["reason"] for each in units] == [True, True]


def test_clones_get_no_volume_while_they_share_a_link(node, service, volumes, new_disk):
    first = new_disk().plug("db_1")
    node.start(AS_VOLUMES)
    name = name_of(volumes.wait_for(1)["db_1"])
    clone = new_disk().plug("db_1", guid=first.guid)
    volumes.wait_for(0)
    assert f"another disk has its link {first.link}" in service.cli("explain", "db").stdout
    clone.unplug()
    assert name_of(volumes.wait_for(1)["db_1"]) == name


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"resources": [{**AS_VOLUMES, "shares": 2}]}, "'shares' give a disk to several pods"),
        ({"resources": [{**AS_VOLUMES, "allowOverlap": True}]}, "belongs on the other entry"),
        ({"api": "volume", "gpus": {}}, "gpus: it cannot have 'api: volume'"),
        ({"batchPartitions": [{"name": "a", "matcher": "a", "api": "volume"}]}, "not single block"),
    ],
)
def test_an_entry_that_cannot_give_volumes_is_refused(service, config, why):
    done = service.configure(**config).cli("check")
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr


def test_an_unbound_volume_is_withdrawn_when_its_disk_goes_changes_or_comes_into_use(
    node, service, core, volumes, disk, udevd, folder
):
    partition = disk.plug("db_1")
    udevd.settle()
    run("mkfs.ext4", "-q", partition.node)
    with mounted(partition, folder):
        node.start(AS_VOLUMES)
        wait_for_problem(service, "mounted at")
        assert not writes(core)
    name = name_of(volumes.wait_for(1)["db_1"])
    run("mount", partition.node, folder / "mnt")
    try:
        volumes.wait_for(0)
    finally:
        run("umount", folder / "mnt")
    volumes.wait_for(1)
    partition.relabel("db_2")
    wait_until(lambda: "db_2" in str(volumes.objects), "the new label")
    assert [*volumes.objects] == [name]
    partition.unplug()
    volumes.wait_for(0)


def test_a_bind_wins_its_race_with_a_withdrawal(node, service, core, volumes, disk):
    partition = disk.plug("db_1")
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(1)["db_1"]
    core.before_call = lambda call: call.verb == "delete" and volumes.bind(volume, "data")
    partition.unplug()
    wait_for_phases(service, "Bound")
    assert [(call.verb, call.code) for call in writes(core)] == [("create", 201), ("delete", 409)]


def test_a_volume_that_was_bound_stays_until_an_operator_deletes_it(
    node, service, core, volumes, disk, udevd
):
    partitions = [disk.plug(f"db_{each}") for each in ("bound", "released", "unclaimed", "free")]
    node.start(AS_VOLUMES)
    made = volumes.wait_for(4)
    for label in ("db_bound", "db_released", "db_unclaimed"):
        volumes.bind(made[label], label.replace("_", "-"))
    wait_for_phases(service, "Bound", "Bound", "Bound", "Available")
    partitions[1].write(b"what its pod wrote")
    sign(udevd, partitions[1], **LUKS)
    wait_for_own_signature(service)
    volumes.release(made["db_released"])
    volumes.unclaim(made["db_unclaimed"])
    wait_for_phases(service, "Bound", "Released", "Available", "Available")

    service.stop()
    for partition in partitions:
        partition.unplug()
    service.start()
    wait_for_phases(service, "Bound", "Released", "Available")
    assert [call.name for call in writes(core)[4:]] == [name_of(made["db_free"])]

    partitions[1].plug()
    volumes.delete(made["db_released"])
    wait_for_phases(service, "Bound", "Available", "Available")
    assert name_of(volumes.wait_for(3)["db_released"]) == name_of(made["db_released"])
    assert partitions[1].read(18) == b"what its pod wrote"


def test_an_outage_a_restart_and_lost_state_change_no_volume(
    node, service, api, core, volumes, disk
):
    for number in range(150):  # More than a page.
        volumes.create(local_volume(f"a{number}", f"/dev/sd{number}", "another"))
    for label in ("db_1", "db_2"):
        disk.plug(label)
    node.start(AS_VOLUMES)
    volumes.bind(volumes.wait_for(152)["db_1"], "data")
    wait_for_phases(service, "Bound", "Available")

    with api.outage():
        service.wait_for_status(lambda status: not status.ready, "the outage to show")
        service.stop()
        service.start().wait_for_warning("cannot watch the cluster")
    wait_for_phases(service, "Bound", "Available")
    for name in ("discovery", "db"):
        assert service.cli("restart", name).returncode == 0
        wait_for_phases(service, "Bound", "Available")
    service.stop()
    run("rm", "-r", service.state_dir)
    service.start()
    wait_for_phases(service, "Bound", "Available")
    assert len(writes(core)) == 2

    before = len(core.calls)
    disk.plug("db_3")
    wait_for_phases(service, "Bound", "Available", "Available")
    assert [call.verb for call in core.calls[before:]] == ["create"]


def test_a_disk_is_kept_while_its_volume_may_still_be_made(
    node, service, core, volumes, disk, wait_for_health
):
    """The API server can carry out a request after its answer has been lost."""
    asked = threading.Event()

    def lose_answer(call):
        if call.verb == "create" and call.kind == "persistentvolumes":
            asked.set()
            raise Refusal(504, "timed out")

    core.before_call = lose_answer
    disk.plug("db_1")
    node.configure(AS_VOLUMES).start()
    wait_until(asked.is_set, "the request")
    service.wait_for_status(lambda status: "yet to be made" in str(status.problems), "the reason")
    node.configure({**AS_VOLUMES, "api": "device-plugin"})
    wait_for_health(DB, 0, "belongs to the PersistentVolume")
    disk.plug("db_2")
    wait_for_health(DB, 1, "belongs to the PersistentVolume")


def test_without_the_api_server_it_says_what_is_missing(service, kubelet):
    service.configure(resources=[AS_VOLUMES]).start()
    status = service.wait_for_warning("no volume is made: that takes the API server")
    assert not status.ready
