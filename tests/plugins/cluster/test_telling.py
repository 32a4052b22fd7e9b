"""Events, the requests at rest, and doing without a right or the API server."""

import os
import signal

from chassis.names import CLUSTER
from discovery.holders.records import RecordFile
from tests.rigs import boards
from tests.rigs.api_objects import NODE
from tests.rigs.dra_node import DRA
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def test_a_disk_that_fails_goes_and_returns_is_told_of_once_each(service, testbed, core, run_pod):
    disk = boards.sata_disk(1, "sda", labels=["db_3"], wwid="naa.1")
    testbed.add(disk)
    rule = {"name": "db", "match": {"subsystem": "block", "devtype": "partition"}}
    service.configure(resources=[{**rule, "exclude": {"properties": {"LATE": "1"}}}]).start()
    run_pod("db-1", "db")
    testbed.set_attribute(testbed.syspath("1:0:0:0"), "state", "offline")
    core.wait_for_event("db-1", "DeviceFailed: partition db_3, held by default/db-1, has failed")
    testbed.remove(testbed.syspath("1:0:0:0"))
    core.wait_for_event(NODE, "DeviceGone: partition db_3, held by default/db-1, is gone")

    os.kill(service.pid(CLUSTER), signal.SIGKILL)
    wait_until(lambda: [call for call in core.calls if call.code == 409], "its successor's Event")
    # As on a real node, the disk is in sysfs for a moment before it can be listed.
    testbed.add([each + "\nE: LATE=1" * ("DEVTYPE=partition" in each) for each in disk])
    wait_until(
        lambda: any(e.returned_at for e in RecordFile(service.state_dir).found), "its return"
    )
    testbed.set_property(testbed.syspath("sda1"), "LATE", "0")
    testbed.event(testbed.syspath("sda1"), "change")
    core.wait_for_event(NODE, "DeviceBack: partition db_3, held by default/db-1, is back")
    assert [each.partition(":")[0] for each in core.told("db-1")] == [
        "DeviceFailed",
        "DeviceGone",
        "DeviceBack",
    ]
    assert core.told(NODE) == core.told("db-1")
    assert {call.verb for call in core.calls} == {"list", "watch", "create"}


def test_a_flapping_device_causes_few_events(service, sticks, core, run_pod):
    for name in ("flapping", "marker"):
        sticks.plug(name)
    service.configure(resources=[sticks.rule("flapping"), sticks.rule("marker")]).start()
    run_pod("flapping", "flapping")
    run_pod("marker", "marker")
    seen = {"pod": "default/flapping", "process": "discovery"}
    for number in range(1, 25):
        (sticks.unplug if number % 2 else sticks.plug)("flapping")
        wait_until(lambda number=number: len(service.logs(**seen)) == number, "the log line")
        if number <= 8:
            wait_until(lambda number=number: len(core.told("flapping")) == number, "its Event")
    sticks.unplug("marker")
    core.wait_for_event("marker", "DeviceGone")
    assert len(core.told("flapping")) == 8


def test_each_missing_right_is_named_once_and_serving_goes_on(
    service, kubelet, sticks, core, run_pod
):
    core.forbidden = {"watch nodes", "create events", "create pods/eviction"}
    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow", evictAfter="1ms")]).start()
    run_pod("user", "cow")
    sticks.unplug("cow")
    wait_until(lambda: sum(c.part == "eviction" for c in core.calls) >= 2, "a second attempt")
    for right in core.forbidden:
        service.wait_for_warning(f"devherd may not {right}", while_ready=True)
        assert len(service.logs(message="a right is missing", right=right)) == 1
    core.forbidden.clear()
    service.wait_for_log(message="a right is granted", right="create pods/eviction")
    assert core.removed == {"user": "evict"}


def test_what_happens_while_the_api_server_is_away_is_told_later(
    service, api, sticks, core, run_pod
):
    sticks.plug("cow")
    with api.outage():
        service.configure(resources=[sticks.rule("cow")]).start()
        run_pod("user", "cow", message="a line\u2028separator")
        sticks.unplug("cow")
        service.wait_for_warning("cannot watch the cluster", while_ready=True)
    core.wait_for_event("user", "DeviceGone")
    service.wait_for_status(lambda status: "cluster" not in str(status.warnings), "no warning")


def test_one_process_has_the_client_and_at_rest_it_only_watches(node, service, sticks, core):
    def wait_for_programs(*names):
        wanted = {"discovery", "keeper", *names}
        wait_until(lambda: service.pids().keys() == wanted, lambda: f"{wanted}: {service.pids()}")
        service.wait_for_status(lambda status: status.cluster and status.cluster["acts"], "a lead")

    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow")]).start().wait_until_ready()
    wait_for_programs(CLUSTER, service.process_of(resource("cow")))
    core.wait_for_watches()
    assert service.cli("restart", CLUSTER).returncode == 0
    node.configure(sticks.rule("cow"))
    wait_for_programs(DRA)
    assert service.cli("logs", CLUSTER).returncode == 0
    assert {call.verb for call in core.calls} == {"watch"}


def test_it_does_not_run_unless_a_node_or_a_kubeconfig_is_named(service, kubelet, sticks):
    service.configure(resources=[sticks.rule("cow")]).start().wait_until_ready()
    assert CLUSTER not in service.pids()
    assert "use true or false" in service.cli("status", "--cluster", "maybe").stderr
