"""Somebody else registers our resource, and leaves."""

import contextlib

import pytest

from tests.rigs.foreign import ForeignPlugin
from tests.rigs.hangs import frozen
from tests.rigs.healing import Offered, start_offering
from tests.rigs.kubelet import Kubelet
from tests.rigs.service import Service
from tests.rigs.waiting import wait_until


@pytest.fixture(params=["one slot per resource", "one slot per endpoint"])
def kubelet(request, folder):
    stand_in = Kubelet(folder / "kubelet", slot_per_endpoint="endpoint" in request.param)
    stand_in.start()
    yield stand_in
    stand_in.stop()


@pytest.fixture
def twin(folder, kubelet):
    with contextlib.closing(Service(folder / "twin", kubelet.root)) as made:
        yield made


@contextlib.contextmanager
def rival_for(offered, ids):
    directory = offered.kubelet.plugin_directory
    with contextlib.closing(ForeignPlugin(directory, offered.name, ids)) as rival:
        rival.register()
        connections = offered.kubelet.manager.connections
        wait_until(
            lambda: any(c.endpoint == rival.socket.name and c.lists for c in connections),
            "the rival's list",
        )
        yield rival


def registrations(offered):
    return sum(each.resource == offered.name for each in offered.kubelet.manager.connections)


def test_whichever_devherd_stays_is_in_force(service, twin, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    start_offering(twin, offered)
    service.wait_for_log(message="another devherd serves this resource")
    offered.prove_healed()
    assert registrations(offered) == 2

    # The newer leaves. With a change at once, the kubelet's list does not show that we are unheard.
    twin.stop()
    offered.plug()
    offered.prove_healed()

    # The newer is killed, and leaves its socket.
    start_offering(twin, offered)
    twin.process.kill()
    twin.process.wait()
    offered.plug()
    offered.prove_healed()
    wait_until(lambda: len(list(kubelet.plugin_directory.glob("devherd-*"))) == 1, "one socket")

    # The older leaves, as in a rolling update.
    start_offering(twin, offered)
    service.stop()
    offered.prove_healed()
    twin.wait_until_ready()
    assert registrations(offered) < 12


def test_two_devherds_that_disagree_back_off(service, twin, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    twin.configure(resources=[offered.rule | {"shares": 2}]).start()

    def patience():
        losses = [r for each in (service, twin) for r in each.logs(resource=offered.name)]
        return max((record.get("insist_in", 0) for record in losses), default=0)

    wait_until(lambda: patience() > 0, "one of them to grow patient", 60)
    assert registrations(offered) < 30
    twin.stop()
    offered.prove_healed()


def test_ours_is_in_force_after_a_foreign_plugin_has_left(service, kubelet, sticks):
    same, different = Offered(kubelet, sticks, "same"), Offered(kubelet, sticks, "different")
    empty, stayed = Offered(kubelet, sticks, "empty", plugged=0), Offered(kubelet, sticks, "stayed")
    start_offering(service, same, different, empty, stayed)
    with rival_for(stayed, ["theirs"]):
        with rival_for(same, same.healthy), rival_for(different, ["theirs"]), rival_for(empty, []):
            pass
        # We take it back from one that stays, too.
        stayed.prove_healed()
        assert service.logs(resource=stayed.name, message="registration lost", cause="displaced")
    # Our empty list matched the kubelet's all along, and our next one would be believed too.
    empty.plug()
    for offered in (same, different, empty, stayed):
        offered.prove_healed()
        assert registrations(offered) < 8
    service.wait_until_ready()


def test_a_change_of_our_list_does_not_settle_a_dispute(service, kubelet, sticks):
    """The kubelet believes a list from any open stream, even one that it would never call."""
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    with rival_for(offered, ["theirs"]):
        service.wait_for_log(message="registered", cause="displaced")
    offered.wait_until_listed()
    with rival_for(offered, ["theirs"]):
        service.wait_for_status(lambda status: "another list" in str(status.problems), "a dispute")
        offered.plug()
        wait_until(lambda: "theirs" not in kubelet.manager.healthy(offered.name), "our list")
        offered.prove_healed()


def test_a_change_right_after_a_rivals_visit_does_not_hide_it(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    with rival_for(offered, ["theirs"]):
        # A change reaches the kubelet only after the plugin has looked at the directory.
        offered.plug()
        wait_until(lambda: "theirs" not in kubelet.manager.healthy(offered.name), "our list")
    offered.plug()
    offered.prove_healed()


def test_a_visit_that_is_over_before_the_plugin_looks_is_not_missed(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    with frozen(service.pid(offered.name)):
        with rival_for(offered, ["theirs"]):
            pass
        offered.plug()
        service.wait_for_status(lambda status: status.resources[0].total == 2, "the new list")
    offered.prove_healed()


def test_a_rival_that_dies_and_leaves_its_socket_is_not_missed(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    rival = ForeignPlugin(kubelet.plugin_directory, offered.name, offered.healthy)
    with contextlib.closing(rival):
        # gRPC removes only the name that it bound.
        rival.socket = rival.socket.rename(rival.socket.with_name("killed.sock"))
        start_offering(service, offered)
        rival.register()
        rival.wait_for_streams(1)
    offered.plug()
    offered.prove_healed()
