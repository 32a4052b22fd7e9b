"""What the catalog remembers of a unit, and for how long."""

import shutil
from pathlib import Path

import pytest

from discovery.catalog.known import QUIET
from discovery.catalog.migration import migrated
from discovery.hardware.devices import Device
from discovery.output.store import catalog_file
from tests.discovery.catalog.bench import FORGET_AFTER, A, B, Bench, any_rule, unit


@pytest.fixture
def bench():
    made = Bench()
    made.find(unit("x"), unit("y"))
    return made


def test_nothing_changes_without_news(bench):
    assert bench.find(unit("x"), unit("y")) == bench.wait(FORGET_AFTER) == set()


def test_a_departed_unit_is_unhealthy_until_it_is_forgotten_through_a_restart(bench):
    assert bench.find(unit("y")) == {A}
    bench.wait(FORGET_AFTER - 5)
    bench.restart()
    bench.wait(0)
    assert bench.health() == {"x": False, "y": True}
    assert bench.wait(10) == {A}
    assert bench.health() == {"y": True}


def test_a_unit_is_not_forgotten_while_a_pod_holds_it(bench):
    bench.pods["db"] = A, "x"
    bench.find()
    bench.wait(2 * FORGET_AFTER)
    assert (bench.health(), bench.stale()) == ({"x": False}, {"x"})
    bench.pods.clear()
    assert bench.wait(1) == {A}
    assert not bench.decision.listings


def test_a_unit_is_not_forgotten_while_holders_are_unknown(bench):
    bench.knows_holders = False
    bench.find()
    bench.wait(2 * FORGET_AFTER)
    assert bench.health() == {"x": False, "y": False}


def test_a_resource_that_the_config_names_outlasts_its_units():
    rule = any_rule("fixed", A)
    bench = Bench(rule)
    bench.find(unit("x", rule=rule))
    bench.find()
    bench.wait(2 * FORGET_AFTER)
    assert bench.health() == {}


def test_a_flapping_unit_is_healthy_only_after_a_quiet(bench):
    seen = []
    for _ in range(4):
        bench.find(unit("y"))
        bench.find(unit("x"), unit("y"))
        seen.append(bench.health()["x"])
    assert seen == [True, True, False, False]
    assert bench.health()["y"]
    assert bench.now < bench.decision.wake_at <= bench.now + QUIET
    assert bench.wait(QUIET) == {A}
    assert (bench.health()["x"], bench.decision.wake_at) == (True, None)


def test_replugs_far_apart_are_not_flapping(bench):
    for _ in range(4):
        bench.wait(2)
        bench.find()
        bench.find(unit("x"))
        assert bench.health()["x"]


def test_numa_hints_are_given_for_all_units_or_none(bench):
    bench.find(unit("x", numa_node=0), unit("y", numa_node=1))
    assert [each.numa_node for each in bench.units().values()] == [0, 1]
    bench.find(unit("x", numa_node=0), unit("y", numa_node=1), unit("z"))
    assert [each.numa_node for each in bench.units().values()] == [None] * 3


def test_a_state_file_of_format_1_always_loads(tmp_path):
    """Nodes have such files: never change this one."""
    file = catalog_file(tmp_path)
    shutil.copy(Path(__file__).with_name("state-format-1.json"), file.path)
    memory = file.read().as_memory(clock_offset=1_800_000_000, now=1000)
    disks = [Device(f"/sys/sd{n}", "block", f"sd{n}", serial=n) for n in "12"]
    memory = migrated(memory, {each.syspath: each for each in disks}, {}, None)
    bench = Bench(memory=memory)
    bench.pods["db"] = B, "old"
    bench.find(
        unit("x", "rival", shares=2),
        unit("x", "disk 1", node="disk-1", shares=2, numa_node=1),
        unit("new", "disk 2", resource=B),
    )
    assert (bench.health(), bench.nodes("x")) == ({"x": True, "x#1": True}, ["/dev/disk-1"])
    assert bench.health(B) == {"new": False, "old": False}
    assert bench.units(B)["new"].problem == f"db holds this hardware as 'old' of {B}"
