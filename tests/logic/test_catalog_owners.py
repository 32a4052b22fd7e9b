"""Hardware that changes its ID, and IDs that change their hardware, while pods hold them."""

import pytest

from tests.logic.catalog_bench import A, AnyRule, B, Bench, unit


@pytest.fixture
def bench():
    made = Bench()
    made.find(unit("x", "disk"))
    made.pods["db"] = A, "x"
    return made


def test_a_new_id_waits_for_the_holder_of_the_old_one(bench):
    bench.find(unit("y", "disk", resource=B))
    bench.restart()
    bench.wait(60)
    assert (bench.health(B), bench.catalog.awaits_holders) == ({"y": False}, True)
    assert (bench.stale(), bench.nodes("x")) == ({"x"}, ["/dev/disk"])
    bench.pods.clear()
    bench.wait(1)
    assert (bench.health(B), bench.catalog.awaits_holders) == ({"y": True}, False)


def test_a_new_id_waits_for_a_pod_that_may_be_on_its_way(bench):
    bench.pods.clear()
    bench.find(unit("y", "disk"))
    assert not bench.health()["y"]
    bench.wait(1)
    assert bench.health()["y"]


def test_a_new_id_waits_while_the_kubelet_still_offers_the_old_one(bench):
    bench.pods.clear()
    bench.on_offer = {A: {"x"}}
    bench.find(unit("y", "disk"))
    bench.wait(60)
    assert not bench.health()["y"]
    bench.on_offer = {}
    bench.wait(1)
    assert bench.health()["y"]


def test_the_holder_of_replaced_hardware_is_stale_and_may_not_start(bench):
    bench.find(unit("x", "other"))
    bench.restart()
    bench.wait(60)
    assert (bench.health(), bench.stale(), bench.nodes("x")) == ({"x": False}, {"x"}, [])
    bench.pods.clear()
    bench.wait(1)
    bench.pods["db"] = A, "x"
    bench.wait(1)
    assert (bench.health(), bench.stale()) == ({"x": True}, set())


@pytest.mark.parametrize("meanwhile", [unit("x", "other"), unit("y", "disk")])
def test_all_is_well_at_once_when_the_hardware_returns_to_its_holder(bench, meanwhile):
    bench.find(meanwhile)
    bench.restart()
    bench.find(unit("x", "disk"))
    assert bench.health()["x"]
    assert "x" not in bench.stale()


def test_a_shared_unit_keeps_only_the_held_ids_from_its_new_hardware(bench):
    bench.find(unit("x", "disk", shares=2))
    bench.find(unit("x", "other", shares=2))
    bench.wait(1)
    assert bench.health() == {"x": False, "x#1": True}
    assert (bench.nodes("x"), bench.nodes("x#1")) == ([], ["/dev/other"])
    bench.pods.clear()
    bench.wait(1)
    assert bench.health() == {"x": True, "x#1": True}


def test_units_that_share_hardware_on_purpose_do_not_block_each_other():
    rule = AnyRule("borrowed")
    rule.dialect = "some tool"
    bench = Bench(rule)
    bench.find(unit("x", "disk", rule=rule), unit("y", "disk", resource=B, rule=rule))
    bench.pods["db"] = A, "x"
    bench.find(unit("y", "disk", resource=B, rule=rule))
    assert bench.health(B) == {"y": True}


def test_dropped_shares_are_unhealthy_until_they_are_offered_again(bench):
    for shares in (4, 1, 2, 1):
        bench.find(unit("x", "disk", shares=shares))
    bench.wait(1)
    assert bench.health() == {"x": True, "x#1": False, "x#2": False, "x#3": False}
    bench.find(unit("x", "disk", shares=3))
    assert bench.health() == {"x": True, "x#1": True, "x#2": True, "x#3": False}


def test_the_holder_of_a_dropped_share_keeps_its_hardware(bench):
    bench.find(unit("x", "disk", shares=2))
    bench.pods["db"] = A, "x#1"
    bench.find(unit("x", "disk"))
    bench.restart()
    bench.find(unit("x", "disk", node="moved"))
    assert (bench.nodes("x#1"), bench.stale()) == (["/dev/moved"], set())
    assert bench.units()["x#1"].problem == "this share is no longer offered"
    assert bench.units()["x"].problem == f"db holds this hardware as 'x' of {A}"
    bench.find(unit("y", "disk", resource=B))
    bench.wait(60)
    assert bench.health(B) == {"y": False}
