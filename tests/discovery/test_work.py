"""One event concerns only the rules that could want its device, and the resources that it changes.

Work is measured at the boundaries: the devices that rules are shown, and the messages on the bus.
"""

from dataclasses import replace

import pytest

from discovery.catalog.holders import Holders
from discovery.hardware.devices import Device
from tests.discovery.made_devices import Node, partition


def by_label(number):
    return {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": f"db_{number}"}}


def a_rule_each(key, entry):
    return lambda count: {key: [{"name": f"part-{n}", **entry(n)} for n in range(count)]}


CONFIGS = {
    "partitions": lambda _: {"partitions": [{"matcher": "db_(.*)"}]},
    "partitions through DRA": lambda _: {"partitions": [{"matcher": "db_(.*)"}], "api": "dra"},
    "native": a_rule_each("resources", lambda n: {"match": [by_label(n)]}),
    "native, one rule": lambda _: {
        "resources": [{"name": "part-{properties.PARTN}", "match": [by_label(r"\d+")]}]
    },
    "native by path": a_rule_each("resources", lambda n: {"match": [{"path": f"/dev/sda{n}"}]}),
    "native, one path": lambda _: {
        "resources": [{"name": "part-{properties.PARTN}", "match": [{"path": "/dev/sda*"}]}]
    },
    "generic": a_rule_each(
        "devices", lambda n: {"groups": [{"paths": [{"path": f"/dev/sda{n}"}]}]}
    ),
}
FIRST = partition("sda", 0, "db_0")


def started(kind, resources, unrelated=0):
    node = Node(CONFIGS[kind](resources))
    node.holders = Holders(node.now)
    node.change(plugged=[partition("sda", n, f"db_{n}") for n in range(resources)])
    node.change(plugged=[partition("sdb", n, "other") for n in range(unrelated)])
    assert len(node.decision.listings) == resources
    return node


def work_for(node, **change):
    """For each evaluation of a rule, the devices that it was shown. Then what was published."""
    node.shown.clear()
    node.bus.topics.clear()
    node.change(**change)
    return list(node.shown), list(node.bus.topics)


@pytest.mark.parametrize("kind", CONFIGS)
def test_an_unplug_and_a_replug_take_the_same_work_among_many_resources_and_devices(kind):
    for node in (started(kind, 1), started(kind, 128, unrelated=50)):
        assert work_for(node, unplugged=[FIRST]) == ([[]], ["example.com/part-0"])
        assert work_for(node, plugged=[FIRST]) == ([["sda0"]], ["example.com/part-0"])


def test_a_whole_hardware_rule_is_shown_only_the_hardware_that_has_changed():
    rule = {"name": "it", "match": [{"subsystem": "block"}], "unit": "hardware"}
    node = Node({"resources": [rule]})
    parts = [
        replace(partition(disk, n, "db"), hardware_path=f"/sys/devices/{disk}")
        for disk in ("sda", "sdb")
        for n in (1, 2)
    ]
    node.change(plugged=parts)
    assert work_for(node, unplugged=parts[:1])[0] == [["sda2"]]
    assert work_for(node, plugged=parts[:1])[0] == [["sda1", "sda2"]]


def test_resources_whose_devices_left_earlier_are_not_published_again():
    node = started("partitions", 128)
    node.change(unplugged=[partition("sda", n, "") for n in range(1, 128)])
    assert work_for(node, unplugged=[FIRST]) == ([[]], ["example.com/part-0"])


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize(
    "device", [partition("sdc", 1, "other"), Device("/sys/devices/net/a", "net", "a")]
)
def test_a_device_that_no_rule_wants_touches_no_resource(kind, device):
    node = started(kind, 8)
    for change in ("plugged", "unplugged"):
        shown, published = work_for(node, **{change: [device]})
        assert {name for each in shown for name in each} <= {device.name}
        assert published == []
