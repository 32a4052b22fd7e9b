"""`resources.limits` through DRA."""

import yaml

from tests.rigs.api_objects import NODE
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

COWS, GOATS = resource("cow"), resource("goat")


def test_a_leftover_is_cleared_once_the_kubelet_has_let_go_of_it(node, api, kubelet, sticks, core):
    sticks.plug("cow")
    node.start(sticks.rule("cow", api="device-plugin"), sticks.rule("goat"))
    wait_until(lambda: kubelet.devices(COWS), "the list")
    node.configure(sticks.rule("cow"), sticks.rule("goat"))
    node.wait_for_units(sticks.id_of("cow"))
    counts = {"cpu": "2", "other.example/cow": "0", COWS: "0", GOATS: "0"}
    core.set_node_status(capacity=dict(counts), allocatable=dict(counts))
    core.wait_for_event(NODE, f"LeftoverCleared: {GOATS}")
    assert COWS in api.node["status"]["capacity"]

    kubelet.forget(COWS)
    core.wait_for_event(NODE, f"LeftoverCleared: {COWS}")
    for key in ("capacity", "allocatable"):
        assert api.node["status"][key] == {"cpu": "2", "other.example/cow": "0"}


def test_explain_says_why_limits_would_not_work(node, service, sticks, core):
    def notes():
        return [each for each in service.cli_json("explain", "cow")["notes"] if "limits" in each]

    sticks.plug("cow")
    node.start(sticks.rule("cow"))
    assert "there is no DeviceClass cow.example.com" in wait_until(notes, "a note")[0]
    [printed] = yaml.safe_load_all(service.cli("device-classes").stdout)
    core.classes["cow.example.com"] = printed
    assert notes() == []
    assert printed["spec"].pop("extendedResourceName") == COWS  # As with the gate off.
    assert "DRAExtendedResource gate is off" in notes()[0]


def test_a_familys_names_get_classes_only_when_they_are_listed(service):
    def extended(*flags):
        classes = yaml.safe_load_all(service.cli("device-classes", *flags).stdout)
        return {c["metadata"]["name"]: c["spec"].get("extendedResourceName") for c in classes}

    config = {"api": "dra", "partitions": [{"matcher": "db_(.*)"}]}
    service.configure(**config, extendedResources=[resource("part-1")])
    assert extended() == {"part-any.example.com": None, "part-1.example.com": resource("part-1")}
    assert set(extended("--api-version", "v1beta2").values()) == {None}
    service.configure(**config, extendedResources=[COWS])
    assert f"extendedResources has {COWS}" in service.cli("device-classes").stderr
