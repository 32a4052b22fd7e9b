"""Never the wrong device, and never to two owners, whatever becomes of names and labels."""

import contextlib
import os
import signal

import pytest

from chassis.names import DISCOVERY
from devherd.demo.kubelet import Rejected
from tests.rigs import uevents
from tests.rigs.databases import Databases, part
from tests.rigs.hangs import frozen
from tests.rigs.waiting import wait_until

# Host paths are then kernel nodes, which do pass to other hardware.
NO_LINKS = 'KERNEL=="loop*", SYMLINK=""'


@pytest.fixture
def node(service, kubelet, udevd):
    return Databases(service, kubelet, udevd)


def restart_discovery(service, *, once_saved):
    state = service.state_dir / "catalog.json"
    wait_until(lambda: state.exists() and once_saved in state.read_text(), "the state to be saved")
    pid = service.pid(DISCOVERY)
    os.kill(pid, signal.SIGKILL)
    service.wait_for_new_pid(DISCOVERY, pid)
    service.wait_until_ready()


def test_a_relabel_in_place_moves_the_partition_to_its_new_resource(node, disk):
    partition = disk.plug("db_old")
    node.start()
    partition.relabel("db_new")
    node.wait_until_unhealthy("old")
    node.assert_healed(partition)


@pytest.mark.parametrize("heard", [True, False], ids=["heard", "in an overflow"])
def test_other_hardware_at_the_same_syspath_is_taken_for_what_it_is(node, disk, udevd, heard):
    partition = disk.plug("db_old")
    node.start()
    with contextlib.nullcontext() if heard else uevents.overflowing(node.discovery, udevd):
        replacement = partition.replace("db_new")
    node.wait_until_unhealthy("old")
    node.assert_healed(replacement)


@pytest.mark.parametrize("heard", [True, False], ids=["heard", "in an overflow"])
def test_a_disk_replaced_while_udevd_is_down_does_not_inherit_the_label(
    node, service, kubelet, disk, udevd, heard
):
    partition = disk.plug("db_old")
    node.start()
    kubelet.admit("db", part("old"))
    udevd.stop()
    with contextlib.nullcontext() if heard else uevents.overflowing(node.discovery, udevd):
        replacement = partition.replace_under_same_number("db_new")
    if heard:  # The newcomer is read when the wait for udevd ends.
        service.wait_for_warning("no events arrive from udevd")
    node.wait_until_unhealthy("old")
    with pytest.raises(Rejected):
        kubelet.start_container("db")

    with uevents.losing_events(node.discovery, udevd):
        udevd.start()
        replacement.announce("add")
    node.assert_healed(replacement)
    node.wait_until_unhealthy("old")


def test_of_two_partitions_with_one_label_the_incumbent_stays(node, service, kubelet, disk):
    later, incumbent = disk.create("db_1"), disk.plug("db_1")
    node.start()
    connection = node.wait_until_healthy("1")
    later.plug()
    service.wait_for_warning(f"two devices have one ID: '1' is {later.node}, {incumbent.node}")
    restart_discovery(service, once_saved=str(incumbent.guid))
    assert incumbent.is_reached_by(kubelet.admit("db", part("1")).answer)
    assert (connection.is_open, len(connection.lists)) == (True, 1)
    kubelet.delete_pod("db")
    later.unplug()
    service.wait_for_status(lambda status: "one ID" not in str(status.warnings), "the clash to end")
    node.assert_healed(incumbent)


def test_two_partitions_with_one_label_and_no_incumbent_are_unhealthy(node, disk):
    first, second = disk.plug("db_1"), disk.plug("db_1")
    node.start()
    node.wait_until_unhealthy("1", f"{first.node}, {second.node} all have this ID")
    first.unplug()
    node.assert_healed(second)


TWO_RULES = [{"matcher": "cache_(.*)"}, {"matcher": "db_(.*)"}]
CLASH = "partitions 'cache_(.*)' and partitions 'db_(.*)'"


def test_of_two_rules_with_one_resource_name_the_incumbent_stays(node, service, kubelet, disk):
    incumbent = disk.plug("db_1")
    node.start(partitions=TWO_RULES)
    connection = node.wait_until_healthy("1")
    rival = disk.plug("cache_1")
    service.wait_for_warning(f"two rules give one resource name: {CLASH}")
    restart_discovery(service, once_saved="db_(.*)")
    assert incumbent.is_reached_by(kubelet.admit("db", part("1")).answer)
    assert (connection.is_open, len(connection.lists)) == (True, 1)
    kubelet.delete_pod("db")
    rival.unplug()
    node.assert_healed(incumbent)


def test_two_rules_with_one_resource_name_and_no_incumbent_are_unhealthy(node, disk):
    partition, rival = disk.plug("db_1"), disk.plug("cache_1")
    node.start(partitions=TWO_RULES)
    node.wait_until_unhealthy("1", CLASH)
    rival.unplug()
    node.assert_healed(partition)


def test_after_a_swap_of_kernel_names_a_container_gets_its_own_disk(node, kubelet, new_disk, udevd):
    held, other = new_disk().plug("db_held"), new_disk().plug("db_other")
    node.start()
    kubelet.admit("db", part("held"))

    def start():
        with contextlib.suppress(Rejected):
            return kubelet.start_container("db")

    with frozen(node.discovery):
        held.disk.swap_kernel_names_with(other.disk)
        udevd.settle()
        assert start() is None  # Until discovery has caught up, nobody can be sure.
    assert held.is_reached_by(wait_until(start, "the container to start"))
    node.assert_healed(other)


def test_a_stored_kernel_name_that_has_passed_to_another_disk_is_refused(
    node, service, kubelet, new_disk, udevd
):
    udevd.add_rule(NO_LINKS)
    held, other = new_disk().plug("db_held"), new_disk().plug("db_other")
    node.start()
    answer = kubelet.admit("db", part("held")).answer
    with frozen(node.discovery):
        held.disk.swap_kernel_names_with(other.disk)
        udevd.settle()
        assert other.is_reached_by(answer)
        with pytest.raises(Rejected, match="has just been replaced"):
            kubelet.start_container("db")
    service.wait_for_log(message="unit is healthy", unit="held", host_paths=str(held.node))
    service.wait_until_ready()
    with pytest.raises(Rejected):
        kubelet.start_container("db")
    kubelet.delete_pod("db")
    node.assert_healed(held)


def test_a_holder_never_starts_on_a_replacement_with_the_same_label_and_node(
    node, service, kubelet, disk, udevd
):
    udevd.add_rule(NO_LINKS)
    partition = disk.plug("db_1")
    node.start()
    kubelet.admit("db", part("1"))
    replacement = partition.replace("db_1")
    node.wait_until_unhealthy("1", "default/db holds the hardware that had this ID before")
    with pytest.raises(Rejected):
        kubelet.start_container("db")
    wait_until(lambda: service.metric("devherd_stale_holders") == 1, "a stale holder")
    kubelet.delete_pod("db")
    node.assert_healed(replacement)


def test_held_hardware_with_a_new_id_goes_to_no_second_pod(node, service, kubelet, disk):
    partition = disk.plug("db_old")
    node.start()
    kubelet.admit("first", part("old"))
    partition.relabel("db_new")
    reason = "default/first holds this hardware as 'old'"
    connection = node.wait_until_unhealthy("new", reason)
    restart_discovery(service, once_saved="part-new")
    node.wait_until_unhealthy("new", reason)
    with pytest.raises(Rejected):
        kubelet.admit("second", part("new"))
    assert partition.is_reached_by(kubelet.start_container("first"))
    assert len(connection.lists) == 1
    kubelet.delete_pod("first")
    node.assert_healed(partition)
