"""Rivals for one name."""

from dataclasses import replace

import pytest

from discovery.rules.unit import Alias
from tests.discovery.catalog.bench import SECOND, A, Bench, unit


@pytest.fixture
def bench():
    return Bench()


def twin(port):
    """As a native rule gives a device whose serial is 'x'."""
    name = f"x@{port}"
    return unit("x", node=port, place=port, as_twin=Alias(name, (name,), ()))


def test_the_incumbent_keeps_its_id_through_a_restart(bench):
    bench.find(unit("x", "old"))
    bench.restart()
    bench.find(unit("x", "new"), unit("x", "old"))
    assert (bench.health(), bench.nodes("x")) == ({"x": True}, ["/dev/old"])
    assert bench.warnings() == ["two devices have one ID"]


def test_with_no_incumbent_neither_device_is_offered(bench):
    bench.find(unit("x", "one"), unit("x", "two"), unit("y"))
    assert (bench.health(), bench.nodes("x")) == ({"x": False, "y": True}, [])
    bench.find(unit("x", "two"), unit("y"))
    assert (bench.health(), bench.warnings()) == ({"x": True, "y": True}, [])


def test_held_hardware_wins_its_id_back_from_a_stand_in(bench):
    bench.find(unit("x", "held"))
    bench.pods["db"] = A, "x"
    bench.find(unit("x", "other"))
    bench.find(unit("x", "other"), unit("x", "held"))
    assert (bench.health(), bench.nodes("x")) == ({"x": True}, ["/dev/held"])


def test_of_two_clones_the_one_that_kept_its_place_stays(bench):
    bench.find(unit("x", node="sdb", place="sdb"))
    bench.find(unit("x", node="sda", place="sda"), unit("x", node="sdb", place="sdb"))
    assert bench.nodes("x") == ["/dev/sdb"]


def test_the_incumbent_rule_stays_although_another_comes_first(bench):
    bench.find(unit("x", rule=SECOND))
    bench.restart()
    bench.find(unit("y"), unit("x", rule=SECOND))
    assert (bench.health(), bench.warnings()) == ({"x": True}, ["two rules give one resource name"])


def test_with_no_incumbent_neither_rule_is_followed(bench):
    bench.find(unit("y"), unit("x", rule=SECOND))
    assert bench.health() == {"x": False, "y": False}


def test_rules_that_agree_do_not_clash(bench):
    bench.find(unit("x"), replace(unit("x"), rule=SECOND))
    assert (bench.health(), bench.warnings()) == ({"x": True}, [])


def test_a_lone_device_keeps_its_id_in_another_port(bench):
    bench.find(twin("1"))
    bench.find(twin("2"))
    assert (bench.health(), bench.nodes("x")) == ({"x": True}, ["/dev/2"])


def test_twins_that_arrive_together_go_by_port(bench):
    bench.find(twin("1"), twin("2"))
    assert bench.health() == {"x@1": True, "x@2": True}


def test_a_later_twin_never_takes_the_id_of_the_first(bench):
    bench.find(twin("2"))
    bench.pods["db"] = A, "x"
    bench.find(twin("1"), twin("2"))
    assert (bench.nodes("x"), bench.nodes("x@1")) == (["/dev/2"], ["/dev/1"])
    bench.restart()
    bench.find(twin("1"))
    assert (bench.health(), bench.nodes("x")) == ({"x": False, "x@1": True}, [])
