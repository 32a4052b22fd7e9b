"""A resource that changes its API never gives held hardware to a second pod."""

import pytest

from tests.rigs.claims import DRIVER, pool, result
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

COWS = resource("cow")


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_held_unit_moves_only_when_its_holder_has_gone(node, service, kubelet, sticks, how):
    def move_to(api):
        if how == "restart":
            service.stop()
        node.configure(sticks.rule("cow", api=api), api="device-plugin")
        if how == "restart":
            service.start()

    units = {sticks.plug("cow0"), sticks.plug("cow1")}
    node.start(sticks.rule("cow"), api="device-plugin")
    kubelet.wait_for_list(COWS, units)
    [held] = kubelet.admit("pod", COWS).ids
    [free] = units - {held}

    move_to("dra")
    node.wait_for_units(free)
    assert not kubelet.manager.healthy(COWS)
    service.wait_for_status(lambda status: "default/pod holds it" in str(status), "the reason")
    assert held not in str(node.api.events)
    kubelet.delete_pod("pod")
    names = node.wait_for_units(held, free)
    answer = node.prepare(claim := node.claim("mine", names[held]))

    move_to("device-plugin")
    stream = kubelet.wait_for_list(COWS, [free], [held])
    told = {each.health for listing in stream.lists for each in listing.devices if held == each.ID}
    assert told == {"Unhealthy"}
    service.wait_for_status(
        lambda s: s.resources[0].holders == ["claim default/mine"], "the holder"
    )
    wait_until(lambda: not node.pool(), "the slices to be emptied")
    late = node.claim("late", names[free])  # It was allocated before the move.
    assert node.driver.prepare(late)[late.uid].error
    node.wait_for_container(answer, sticks.folder / held[-4:])
    node.unprepare(claim)
    kubelet.wait_for_list(COWS, units)


def test_a_renamed_driver_serves_its_old_name_until_the_last_claim_ends(node, cows, api, sticks):
    old, claim = node.driver, node.claim("old", cows[0])
    answer = node.prepare(claim)
    node.configure(sticks.rule("cow"), dra_driver=(name := "new.example.com"))
    new = node.watcher.wait_for_driver(other_than=[old])
    wait_until(lambda: pool(api, name) and pool(api, DRIVER) is None, "the pool to move")
    rival = node.claim("rival", result(cows[0], driver=name))
    assert "default/old" in new.prepare(rival)[rival.uid].error
    node.wait_for_container(answer, sticks.folder / "cow0")
    assert not old.unprepare(claim)[claim.uid].error
    wait_until(lambda: node.watcher.drivers == [new], "the old name to deregister")
    assert node.container(node.prepare(rival))
