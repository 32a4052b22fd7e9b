"""A bound volume: its pod's use, and what is said when its disk goes."""

import pytest
import zmq

from chassis.bus import HOLDERS_TOPIC, topic_frame
from protos.bus_pb2 import Envelope, Holders
from tests.rigs.waiting import wait_until
from tests.volumes.conftest import (
    CLAIMING,
    DB,
    link_of,
    name_of,
    replace_node,
    wait_for_phases,
    wait_for_problem,
    writes,
)

BLIND = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc/1 && exec "$0" "$@"']


def holders_on_bus(service):
    with zmq.Context() as context, context.socket(zmq.SUB) as bus:
        bus.subscribe(topic_frame(HOLDERS_TOPIC))
        bus.connect(f"ipc://{service.runtime.bus}")
        while not (envelope := Envelope.FromString(bus.recv_multipart()[-1])).HasField("state"):
            pass
        return Holders.FromString(envelope.state).holders


@pytest.mark.parametrize("wrapper", [(), BLIND], ids=["with the host's mounts", "without"])
def test_its_own_use_is_not_the_hosts_and_the_commands_show_it(
    start, service, disk, mapped, udevd, wrapper
):
    partition, volume, uid = start(wrapper)
    with mapped(volume, partition, uid):
        udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="db_2", ENV{ID_FS_TYPE}="ext4"')
        disk.plug("db_2")  # It has the same size, and its arrival has every use looked at.
        status = wait_for_phases(service, "Bound", "Available")
        assert [unit["problem"] for unit in status.resources[0].units] == ["", ""]
        rows = [line.split() for line in service.cli("status").stdout.splitlines()]
        assert [
            name_of(volume),
            "partition",
            "db_1",
            "Bound",
            "default/data-db-0",
            "default/db-0",
        ] in rows
        for subject in ("db", str(partition.node), name_of(volume)):
            said = service.cli("explain", subject).stdout
            assert f"volume: {name_of(volume)} (Bound), at {link_of(volume)}" in said
            assert "claim: default/data-db-0" in said
            assert "held by: default/db-0" in said


def test_a_disk_that_is_still_mapped_gets_no_new_volume(start, service, core, volumes, mapped):
    partition, volume, uid = start()
    with mapped(volume, partition, uid):
        volumes.delete(volume)  # by force
        wait_for_problem(service, "as a raw block volume")
        wait_for_phases(service)
        assert len(writes(core)) == 1
    volumes.wait_for(1)


def test_a_missing_disk_is_told_of_and_nothing_takes_its_place(start, service, core, volumes):
    partition, volume, _ = start(forget_after="1s")
    partition.replace("db_1")
    disk_of = f"partition db_1 of the volume {name_of(volume)}"
    core.wait_for_event("db-0", f"DeviceGone: {disk_of}, held by default/db-0, is gone")
    core.wait_for_event("data-db-0", f"DeviceGone: {disk_of}, held by the claim default/data-db-0,")
    [about] = (
        e["involvedObject"] for e in core.events.values() if "data-db" in e["metadata"]["name"]
    )
    claim = volumes.objects[name_of(volume)]["spec"]["claimRef"]
    assert (about["kind"], about["uid"]) == ("PersistentVolumeClaim", claim["uid"])

    service.wait_for_log(message="unit forgotten")
    wait_for_phases(service, "Bound", "Available")
    assert (
        f"missing: the disk of {name_of(volume)}: partition db_1 is gone"
        in service.cli("status").stdout
    )
    assert "partition db_1 is gone" in service.cli("explain", "db").stdout
    assert service.metric("devherd_volumes_missing", resource=DB) == 1
    assert volumes.objects[name_of(volume)]["spec"]["local"] == volume["spec"]["local"]
    assert not link_of(volume).is_symlink()

    partition.disk.plug("db_1", guid=partition.guid)
    for subject in ("db-0", "data-db-0"):
        core.wait_for_event(subject, "DeviceBack")
    wait_until(lambda: not service.metric("devherd_volumes_missing"), "the metric to clear")
    assert not core.removed
    assert [call.verb for call in writes(core)] == ["create", "create"]


def test_a_pod_whose_disk_was_replugged_under_it_is_replaced(start, core, mapped):
    partition, volume, uid = start()
    core.add_pod("reader", spec=CLAIMING)
    with mapped(volume, partition, uid):
        replace_node(partition)
        assert "only a new pod can reach it" in core.wait_for_event("db-0", "StalePodDeleted")
    assert core.removed == {"db-0": "delete"}


def test_on_replug_holds_also_for_a_volume_that_has_outlasted_its_rule(
    start, node, service, mapped
):
    partition, volume, uid = start(onReplug="ignore")
    node.configure(
        {"name": "fuse", "match": {"path": "/dev/fuse"}}, api="device-plugin", onReplug="ignore"
    )
    service.wait_for_log(message="config reloaded")
    with mapped(volume, partition, uid):
        replace_node(partition)
        node.api.core.wait_for_event("db-0", "DeviceRenumbered")
        [stale] = (each for each in holders_on_bus(service) if each.pod)
        assert not stale.replaceable_since
