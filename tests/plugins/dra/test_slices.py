"""ResourceSlices, and an API server that misbehaves."""

import copy

import pytest

from protos.drahealth_pb2 import HEALTHY, UNHEALTHY
from tests.rigs.api_objects import NODE
from tests.rigs.api_server import WRITES
from tests.rigs.claims import DRIVER, pool
from tests.rigs.dra_node import DRA
from tests.rigs.healing import Offered
from tests.rigs.waiting import wait_until


def generation(api):
    return max(each["spec"]["pool"]["generation"] for each in list(api.slices.values()))


@pytest.mark.parametrize("served", [["v1beta2", "v1beta1"], ["v1beta1"]], ids=lambda each: each[0])
def test_the_newest_served_version_is_used_also_after_an_upgrade(node, api, sticks, served):
    api.versions = served
    first = sticks.plug("cow0")
    names = node.start(sticks.rule("cow")).wait_for_units(first)
    assert node.container(node.prepare(node.claim("old", names[first])))
    assert {call.version for call in api.calls if call.code < 300} == {None, served[0]}
    assert api.count(*WRITES) == 1

    with api.outage():
        api.versions = ["v1"]
    second = sticks.plug("cow1")
    assert node.container(
        node.prepare(node.claim("new", node.wait_for_units(first, second)[second]))
    )


def test_a_pool_is_split_and_its_generation_rises_in_every_slice(node, api, sticks):
    cow, goat = sticks.plug("cow0"), sticks.plug("goat0")
    node.start(sticks.rule("cow", shares=256), sticks.rule("goat"))
    node.wait_for_units(*[cow] * 256, goat)
    assert sorted(len(each["spec"]["devices"]) for each in api.slices.values()) == [1, 128, 128]
    for each in api.slices.values():
        [owner] = each["metadata"]["ownerReferences"]
        assert (owner["kind"], owner["uid"]) == ("Node", api.node["metadata"]["uid"])
        assert (each["spec"]["nodeName"], each["spec"]["pool"]["name"]) == (NODE, NODE)

    for stick, left, slices in (("goat0", [cow] * 256, 2), ("cow0", [], 1)):
        before = generation(api)
        sticks.unplug(stick)
        node.wait_for_units(*left)
        assert (len(api.slices), generation(api) > before) == (slices, True)

    writes = api.count(*WRITES)
    node.kill_driver()
    node.service.wait_until_ready()
    assert api.count(*WRITES) == writes


def test_slices_that_others_wipe_or_change_come_back_and_theirs_are_left(node, cows, api):
    [ours] = copy.deepcopy(list(api.slices.values()))
    true = node.pool()

    def add(name, **spec):
        api.create({**ours, "metadata": {"name": name}, "spec": ours["spec"] | spec}, "v1")

    def edit():
        [(name, stored)] = api.slices.items()
        spec = stored["spec"] | {"devices": []}
        api.update({**stored, "metadata": {"name": name}, "spec": spec}, "v1")

    for strike in (api.wipe, api.wipe_unseen, edit, node.restart_kubelet):
        strike()
        wait_until(lambda: node.pool() == true, f"the pool after {strike.__name__}")

    add("foreign", driver="gpu.example.org")
    add("stray", pool={"name": NODE, "generation": 50, "resourceSliceCount": 1}, devices=[])
    wait_until(lambda: node.pool() == true, "the stray slice to be overtaken")
    assert generation(api) >= 50
    assert pool(api, "gpu.example.org") == true
    selectors = {
        call.query["fieldSelector"] for call in api.calls if call.verb in ("list", "watch")
    }
    assert all(
        {f"spec.driver={DRIVER}", f"spec.nodeName={NODE}"} == {*s.split(",")} for s in selectors
    )


def test_trouble_with_the_api_server_is_survived_and_other_resources_never_notice(
    node, api, kubelet, sticks, service
):
    goats = Offered(kubelet, sticks, "goat")
    units = [sticks.plug("cow0")]
    with api.outage():
        node.configure(sticks.rule("cow"), goats.rule | {"api": "device-plugin"}).start()
        stream = goats.prove_healed()
        service.wait_for_status(lambda status: "API server" in str(status.problems), "the reason")
    node.wait_for_units(*units)
    pids = service.pids()

    def prove_followed():
        units.append(sticks.plug(f"cow{len(units)}"))
        node.wait_for_units(*units)
        service.wait_until_ready()

    with api.outage():
        api.wipe()
        assert goats.prove_healed() is stream
    prove_followed()
    for code in (409, 429, 500):
        refused = api.refuse(code, WRITES)
        prove_followed()
        assert refused
    refused = api.refuse(410, ["watch"])
    api.end_watches()
    wait_until(lambda: refused, "the watch to be renewed")
    api.wipe()
    prove_followed()
    api.rotate_token()
    prove_followed()
    assert not api.count(code=401), "a replaced token was used"
    assert goats.prove_healed() is stream
    assert service.pids() == pids
    assert DRA in pids


def test_a_flapping_device_causes_a_few_writes_and_then_returns(node, cows, api, sticks):
    health, before = node.driver.health, api.count(*WRITES)
    units = [sticks.id_of(f"cow{number}") for number in range(3)]
    for _ in range(4):
        sticks.unplug("cow0")
        health.wait_for(cows[0], UNHEALTHY)
        sticks.plug("cow0")
        health.wait_for(cows[0], HEALTHY)
    assert cows[0] not in node.pool()
    node.wait_for_units(*units)
    assert api.count(*WRITES) - before <= 6
