"""Hardware that changes its ID, and IDs that change their hardware, while pods hold them."""

from dataclasses import replace

import pytest

from discovery.catalog.memory import Memory
from discovery.hardware.host_use import HostUse
from tests.discovery.catalog.bench import FORGET_AFTER, A, B, Bench, any_rule, unit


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
    assert (bench.health(B), bench.decision.awaits_holders) == ({"y": False}, True)
    assert (bench.stale(), bench.nodes("x")) == ({"x"}, ["/dev/disk"])
    bench.pods.clear()
    bench.wait(1)
    assert (bench.health(B), bench.decision.awaits_holders) == ({"y": True}, False)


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
    rule = replace(any_rule("borrowed"), dialect="some tool")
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


def test_hardware_of_a_forgotten_resource_is_not_taken_to_be_still_there():
    bench = Bench()
    bench.find(unit("x", "disk"), unit("y", "other", resource=B))
    bench.find(unit("x", "disk"), unit("y", "disk", resource=B, outranked="x comes first"))
    bench.pods["db"] = A, "x"
    bench.wait(FORGET_AFTER + 1)
    assert B not in bench.decision.listings
    bench.find()
    assert bench.nodes("x") == []


def test_a_clone_in_a_held_disks_place_does_not_wipe_what_its_holder_wrote():
    signed = {"host_uses": (HostUse("a signature", False, "drbd", of="disk"),)}
    bench = Bench(memory=Memory(own_signatures={"disk": frozenset({"drbd"})}))
    bench.pods["db"] = A, "x"
    bench.find(unit("x", "disk", place="1", **signed), unit("y", "disk", place="2", **signed))
    bench.find(unit("x", "disk", place="2"))
    assert bench.health()["x"] is False
    assert bench.decision.memory.own_signatures == {"disk": {"drbd"}}
