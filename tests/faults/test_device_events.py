"""Device events that come, come too fast, or never come."""

import re
from pathlib import Path

import pytest

from tests.rigs import uevents
from tests.rigs.databases import Databases, part
from tests.rigs.hangs import frozen
from tests.rigs.service import resource
from tests.rigs.udevd import RUNTIME
from tests.rigs.uevents import KERNEL, UDEVD
from tests.rigs.waiting import wait_until

DEAF = "no events arrive from udevd"


@pytest.fixture
def node(service, kubelet, udevd):
    return Databases(service, kubelet, udevd)


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_an_unplugged_partition_is_unhealthy_and_returns_under_the_same_id(node, disk):
    partition = disk.plug("db_1")
    node.start()
    connection = node.wait_until_healthy("1")
    node.assert_healed(partition)
    assert [[(d.ID, d.health) for d in each.devices] for each in connection.lists] == [
        [("1", health)] for health in ("Healthy", "Unhealthy", "Healthy")
    ]


def test_changes_lost_to_a_netlink_overflow_are_found_by_a_scan(node, disk, udevd):
    leaving = disk.plug("db_leaving")
    node.start()
    with uevents.overflowing(node.discovery, udevd):
        leaving.unplug()
        arriving = disk.plug("db_arriving")
    node.wait_until_unhealthy("leaving")
    node.wait_for_scan("overflow")
    node.assert_healed(arriving)


def test_closed_monitors_are_opened_again_and_what_they_missed_is_found(node, disk, udevd):
    partition = disk.plug("db_1")
    node.start()
    with frozen(node.discovery):
        for group in (KERNEL, UDEVD):
            uevents.close_monitor(node.discovery, group)
        partition.unplug()
        udevd.settle()
    node.wait_until_unhealthy("1")
    node.wait_for_scan("reconnect")
    assert uevents.groups_heard_by(node.discovery) == {KERNEL, UDEVD}
    node.assert_healed(partition.plug())


def test_a_restart_of_udevd_brings_a_scan_and_no_false_news(node, disk, udevd):
    partition = disk.plug("db_1")
    node.start()
    connection = node.wait_until_healthy("1")
    udevd.restart()
    node.wait_for_scan("udevd_restarted")
    node.assert_healed(partition)
    assert len(connection.lists) == 3


def test_a_udevd_that_starts_later_is_heard(node, disk, udevd):
    udevd.stop()
    (RUNTIME / "control").unlink()
    node.start()
    assert uevents.groups_heard_by(node.discovery) == {KERNEL}
    udevd.start()
    wait_until(lambda: uevents.groups_heard_by(node.discovery) == {KERNEL, UDEVD}, "both monitors")
    node.assert_healed(disk.plug("db_1"))


def test_an_unplug_is_seen_while_udevd_is_down_and_the_warning_ends_when_it_is_back(
    node, service, disk, udevd
):
    partition = disk.plug("db_1")
    node.start()
    udevd.stop()
    partition.unplug()
    node.wait_until_unhealthy("1")
    partition.plug()
    service.wait_for_warning(DEAF)
    udevd.start()
    partition.announce("add")
    node.assert_healed(partition)
    service.wait_for_status(lambda status: DEAF not in str(status.warnings), "the warning to end")


def test_the_periodic_scan_repairs_a_lost_event_and_counts_the_drift(node, service, disk, udevd):
    partition = disk.plug("db_1")
    node.start(reconcile_interval="200ms")
    with uevents.losing_events(node.discovery, udevd):
        partition.unplug()
    node.wait_until_unhealthy("1")
    service.wait_for_log(message="a scan found changes that no event told of")
    wait_until(lambda: service.metric("devherd_drift_total") >= 1, "the drift to be counted")
    node.assert_healed(partition.plug())


@pytest.mark.parametrize(
    ("wrapper", "interval"),
    [(uevents.DEAF_TO_UDEVD, "24h"), (uevents.DEAF_TO_EVERYTHING, "200ms")],
    ids=["to udevd", "to the kernel too"],
)
def test_a_deaf_container_follows_its_devices_and_names_the_remedy(
    node, service, disk, wrapper, interval
):
    node.start(wrapper=wrapper, reconcile_interval=interval)
    partition = disk.plug("db_1")
    node.wait_until_healthy("1")
    service.wait_for_warning(DEAF)
    assert "hostNetwork: true" in service.wait_for_log(message=DEAF)["detail"]
    node.assert_healed(partition)


def test_events_during_scans_leave_the_right_state(node, disk):
    partitions = [disk.plug(f"other_{number}") for number in range(8)]
    node.start(reconcile_interval="1ms")
    for partition in partitions[:4]:
        partition.unplug()
        partition.plug()
    partitions[0].relabel("db_relabelled")
    replacement = partitions[1].replace("db_replaced")
    node.assert_healed(replacement)
    node.assert_healed(partitions[0])


def test_a_storm_of_10000_events_costs_little_memory_and_no_lists(node, disk, udevd):
    noisy, marker = disk.plug("db_noisy"), disk.plug("db_marker")
    node.start()
    pid, connection = node.discovery, node.wait_until_healthy("noisy")
    before = peak_memory(pid)
    uevents.storm(noisy.syspath, 100)
    udevd.settle()
    udevd.stop()  # It would take a minute over the rest.
    with frozen(pid):
        uevents.storm(noisy.syspath, 10_000)
        marker.unplug()
    node.wait_until_unhealthy("marker")
    assert peak_memory(pid) - before < 8 * 2**20
    udevd.start()
    node.wait_for_scan("udevd_restarted")
    assert (node.discovery, len(connection.lists)) == (pid, 1)
    node.assert_healed(noisy)


def test_a_backlog_of_replugs_is_coalesced(node, disk, udevd):
    partition, marker = disk.plug("db_1"), disk.plug("db_marker")
    node.start()
    connection = node.wait_until_healthy("1")
    with frozen(node.discovery):
        for _ in range(10):
            partition.unplug()
            partition.plug()
        udevd.settle()
        marker.unplug()
    node.wait_until_unhealthy("marker")
    node.wait_until_healthy("1")
    assert len(connection.lists) <= 3
    node.assert_healed(partition)


def test_a_flapping_partition_is_unhealthy_until_it_is_quiet(node, service, disk, udevd):
    partition = disk.plug("db_1")
    node.start()

    def flap():
        partition.unplug()
        node.kubelet.wait_for_list(part("1"), unhealthy=["1"])
        partition.plug()
        udevd.settle()
        return service.logs(reason="the device keeps coming and going")

    wait_until(flap, "the flapping to be noticed")
    node.assert_healed(partition)


def test_a_path_in_sysfs_is_found_by_its_event_though_inotify_is_silent(
    service, kubelet, udevd, links
):
    paths = [{"path": "/sys/class/net/late*", "type": "Mount"}]
    service.configure(devices=[{"name": "late", "groups": [{"paths": paths}]}]).start()
    kubelet.wait_for_list(resource("late"))
    links.add("late0")
    wait_until(lambda: kubelet.manager.healthy(resource("late")), "the new path to be offered")
