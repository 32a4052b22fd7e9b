"""One event touches only the rules and resources that it concerns.

Work is counted in calls of Python functions, from the changed reading to the bus.
"""

import sys
from collections import Counter

import pytest

from discovery.catalog.holders import Holders
from discovery.hardware.devices import Device
from tests.logic.made_devices import Pipeline, partition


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
    "generic": a_rule_each(
        "devices", lambda n: {"groups": [{"paths": [{"path": f"/dev/sda{n}"}]}]}
    ),
}
FIRST = partition("sda", 0, "db_0")


def started(kind, resources, unrelated=0):
    pipeline = Pipeline(CONFIGS[kind](resources))
    pipeline.holders = Holders(pipeline.now)
    pipeline.change(plugged=[partition("sda", n, f"db_{n}") for n in range(resources)])
    pipeline.change(plugged=[partition("sdb", n, "other") for n in range(unrelated)])
    assert len(pipeline.catalog.listings) == resources
    return pipeline


def calls_for(pipeline, **change):
    calls = Counter()

    def count(frame, event, _):
        if event == "call" and "/discovery/" in frame.f_code.co_filename:
            calls[frame.f_code.co_qualname] += 1

    pipeline.bus.topics.clear()
    sys.setprofile(count)
    try:
        pipeline.change(**change)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("kind", CONFIGS)
def test_an_unplug_takes_the_same_work_among_many_resources_and_devices(kind):
    alone, among_many = started(kind, 1), started(kind, 128, unrelated=50)
    assert calls_for(among_many, unplugged=[FIRST]) == calls_for(alone, unplugged=[FIRST])
    assert among_many.bus.topics == ["example.com/part-0"]


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_replug_takes_no_more_among_many_than_asking_each_rule_whether_it_wants_it(kind):
    work = []
    for pipeline in (started(kind, 1), started(kind, 128, unrelated=50)):
        pipeline.change(unplugged=[FIRST])
        calls = calls_for(pipeline, plugged=[FIRST])
        steps = (
            ".evaluate",
            "._take_in",
            "._list",
            ".verdicts",
            "._predecessor_of",
            "resource_message",
        )
        work.append({name: count for name, count in calls.items() if name.endswith(steps)})
    assert work[0] == work[1]


def test_resources_whose_devices_left_earlier_are_not_judged_again():
    pipeline = started("partitions", 128)
    pipeline.change(unplugged=[partition("sda", n, "") for n in range(1, 128)])
    assert calls_for(pipeline, unplugged=[FIRST])["Judge.verdicts"] == 1


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize(
    "device", [partition("sdc", 1, "other"), Device("/sys/devices/net/a", "net", "a")]
)
def test_a_device_that_no_rule_wants_touches_no_resource(kind, device):
    pipeline = started(kind, 8)
    calls = calls_for(pipeline, plugged=[device]) + calls_for(pipeline, unplugged=[device])
    assert not {"NativeRule.evaluate", "GenericRule.evaluate", "Catalog._take_in"} & calls.keys()
    assert not pipeline.bus.topics
