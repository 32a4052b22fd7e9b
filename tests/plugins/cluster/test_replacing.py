"""Which pods are deleted after a replug, and evicted after a loss."""

import time

import pytest

from devherd.demo.kubelet import Rejected
from plugins.cluster.replacing import Replugs
from protos.bus_pb2 import Holder
from tests.rigs import gadgets
from tests.rigs.api_objects import NODE, Refusal
from tests.rigs.waiting import wait_until


def test_only_a_pod_that_stays_stale_and_has_a_controller_is_deleted(
    service, kubelet, testbed, core, run_pod
):
    spared = ("bare", "ignored", "restarted", "unseen", "same", "gone", "untouched", "reborn")
    ports = {name: port for port, name in enumerate((*spared, "stale"), start=1)}

    def plug(name, ttys_from=0):
        testbed.add(gadgets.serial_adapter(ports[name], ttys_from + ports[name], name))

    def unplug(name):
        testbed.remove(testbed.syspath(f"1-{ports[name]}"))

    for name in ports:
        plug(name)
    rules = [{"name": name, "match": {"subsystem": "tty", "serial": name}} for name in ports]
    rules[1]["onReplug"] = "ignore"
    service.configure(resources=rules, isolation="shared").start()
    uids = {name: run_pod(name, name, controller=name != "bare") for name in ports}

    for name in ("same", "gone"):
        unplug(name)
        core.wait_for_event(name, f"DeviceGone: device {name}, held by default/{name}, is gone")
    plug("same")
    for name in ("bare", "ignored", "restarted", "unseen", "reborn"):
        unplug(name)
        plug(name, ttys_from=20)
        core.wait_for_event(name, "DeviceRenumbered")
    kubelet.start_container("restarted")
    core.add_pod("unseen", uids["unseen"], started_at=time.time() + 1)

    def replace_first(call):
        if (call.verb, call.name) == ("delete", "reborn"):
            core.add_pod("reborn")

    core.before_call = replace_first
    unplug("stale")
    since = time.monotonic()
    plug("stale", ttys_from=20)
    core.wait_for_event(NODE, "StalePodDeleted")
    assert time.monotonic() - since >= 10
    assert core.removed == {"stale": "delete"}
    assert "no controller" in core.wait_for_event("bare", "StalePodKept")
    assert [c.code for c in core.calls if c.verb == "delete"] == [409, 200]
    for name in ("same", "restarted"):
        core.wait_for_event(name, "DeviceBack")
    assert core.told("untouched") == []
    wait_until(
        lambda: service.metric("devherd_cluster_actions_total", action="replaced"), "a count"
    )


def test_a_stranger_at_the_old_number_costs_the_pod_through_either_api(
    node, kubelet, testbed, core, run_pod
):
    def rule(serial, api):
        return {"name": serial, "match": {"subsystem": "tty", "serial": serial}, "api": api}

    testbed.add(gadgets.serial_adapter(1, 0, "plain") + gadgets.serial_adapter(2, 1, "claimed"))
    node.start(rule("plain", "device-plugin"), rule("claimed", "dra"))
    run_pod("counter", "plain")
    node.prepare(node.claim("mine", *wait_until(node.pool, "the slice")))
    kubelet.claim_users["claimer"] = "mine"
    core.add_pod("claimer")
    failures = iter([500])

    def fail_once(call):
        if call.verb == "delete" and (code := next(failures, None)):
            raise Refusal(code, "etcd is away")

    core.before_call = fail_once
    for port in (1, 2):
        testbed.remove(testbed.syspath(f"1-{port}"))
        testbed.add(gadgets.serial_adapter(port + 2, port - 1, f"stranger{port}"))
    wait_until(lambda: len(core.removed) == 2, "both pods to be deleted", 45)
    assert "belongs to device stranger2" in core.wait_for_event("claimer", "StalePodDeleted")


def test_a_pod_whose_device_stays_gone_is_evicted_within_its_budget(
    service, kubelet, sticks, core, run_pod
):
    rules = {"patient": {"evictAfter": "1h"}, "exempt": {"evictAfter": "never"}, "lost": {}}
    for name in rules:
        sticks.plug(name)
    service.configure(
        resources=[sticks.rule(n, **rules[n]) for n in rules], evictAfter="1s"
    ).start()
    core.under_budget.add("lost")
    for name in rules:
        run_pod(name, name)
        sticks.unplug(name)
    core.wait_for_event("lost", "EvictionWaiting")
    with pytest.raises(Rejected):
        kubelet.start_container("lost")
    core.wait_for_event("lost", "DeviceStartRefused: default/lost may not start")
    assert core.removed == {}
    core.under_budget.clear()
    core.wait_for_event(NODE, "PodEvicted")
    assert core.removed == {"lost": "evict"}


def test_a_device_that_keeps_costing_pods_is_given_longer_each_time():
    replugs, now, waits = Replugs(), 1000.0, []

    def wait_of(device):
        holder = Holder(resource="a.b/c", device=device, replaceable_since=now)
        wait = replugs.due_at(holder) - now
        replugs.note_deletion(holder, now + wait)
        assert replugs.due_at(holder) - now == wait  # for the other pods that share it
        return wait

    for _ in range(8):
        waits.append(wait_of("flapping"))
        now += waits[-1] + 1
    assert waits == [10, 10, 20, 40, 80, 160, 320, 320]
    assert wait_of("another") == 10
    now += 3600
    assert wait_of("flapping") == 10


def test_neither_a_pods_successor_nor_a_finished_init_container_causes_an_eviction(
    node, kubelet, sticks, core, run_pod
):
    claimed = sticks.plug("claimed")
    for name in ("setup", "marker"):
        sticks.plug(name)
    rules = (sticks.rule(name, api="device-plugin") for name in ("setup", "marker"))
    node.start(sticks.rule("claimed"), *rules, evictAfter="1ms")
    node.prepare(node.claim("mine", node.wait_for_units(claimed)[claimed]))
    kubelet.claim_users["web-0"] = "mine"
    core.add_pod("web-0")
    finished = [{"name": "main", "state": {"terminated": {"exitCode": 0}}}]
    run_pod("setup", "setup", initContainerStatuses=finished, containerStatuses=[])
    run_pod("marker", "marker")
    for name in ("setup", "claimed"):
        sticks.unplug(name)
    core.wait_for_event("setup", "DeviceGone")
    wait_until(lambda: core.removed.pop("web-0", None), "the eviction")
    core.add_pod("web-0", age=-1)
    sticks.unplug("marker")
    core.wait_for_event("marker", "PodEvicted")
    assert core.removed == {"marker": "evict"}
