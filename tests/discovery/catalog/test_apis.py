"""A resource that moves between the device-plugin API and DRA."""

import pytest

from tests.discovery.catalog.bench import A, Bench, any_rule, unit


def start(*, dra):
    rule = any_rule("only", dra=dra)
    bench = Bench(rule)
    bench.find(unit("x", rule=rule, shares=2), unit("y", rule=rule))
    assert all(bench.health().values())
    return bench


def move(bench):
    bench.restart(any_rule("only", dra=bench.rule.policy.api != "dra"))
    bench.wait(0.01)


@pytest.mark.parametrize("dra", [False, True])
def test_only_what_is_held_waits_and_a_restart_does_not_forget_it(dra):
    bench = start(dra=dra)
    holders = bench.claims if dra else bench.pods
    move(bench)
    assert not any(bench.health().values())
    holders["late"] = (A, "x#1")  # It got its device just before the move.
    bench.wait(1)
    assert bench.health() == {"x": False, "x#1": False, "y": True}
    assert "late holds it through" in bench.units()["x"].problem

    bench.knows_holders = False
    bench.restart()
    bench.wait(1)
    assert not bench.health()["x"]

    bench.knows_holders = True
    del holders["late"]
    bench.wait(1)
    assert all(bench.health().values())
    assert not bench.decision.awaits_holders


def test_dra_waits_while_the_kubelet_could_still_give_it_out():
    bench = start(dra=False)
    bench.on_offer = {A: {"y"}}
    move(bench)
    bench.wait(60)
    assert bench.health() == {"x": True, "x#1": True, "y": False}


def test_a_holder_of_a_former_share_counts():
    bench = start(dra=False)
    bench.pods["old"] = (A, "x#1")
    bench.find(unit("x", rule=bench.rule))
    move(bench)
    bench.wait(60)
    assert not bench.health()["x"]


def test_a_claim_keeps_relabelled_hardware_from_a_second_owner():
    bench = start(dra=True)
    bench.claims["old"] = (A, "y")
    bench.find(unit("z", "y", rule=bench.rule))
    bench.wait(60)
    assert not bench.health()["z"]
    bench.claims.clear()
    bench.wait(1)
    assert bench.health()["z"]
