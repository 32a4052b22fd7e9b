"""The kubelet restarts, is late, or loses a socket."""

import contextlib
import socket

import pytest

from tests.rigs import kubelet_faults as faults
from tests.rigs.footprint import footprint
from tests.rigs.healing import Offered, start_offering
from tests.rigs.kubelet import Kubelet
from tests.rigs.waiting import wait_until

FAULTS = {
    "restart": lambda kubelet, name: kubelet.restart(),
    "only kubelet.sock is recreated": lambda kubelet, name: faults.recreate_kubelet_socket(kubelet),
    "our socket is removed": faults.remove_plugin_socket,
    "our socket is renamed": faults.rename_plugin_socket,
    "the stream ends": faults.end_stream,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_same_process_registers_again_on_a_fresh_socket(service, kubelet, sticks, fault):
    offered = Offered(kubelet, sticks)
    old = start_offering(service, offered)
    pid = service.pid(offered.name)
    FAULTS[fault](kubelet, offered.name)
    kubelet.wait_for_new_connection(old)
    new = offered.prove_healed()
    assert list(kubelet.plugin_directory.glob("devherd-*")) == [
        kubelet.plugin_directory / new.endpoint
    ]
    assert new.endpoint != old.endpoint
    assert not old.is_open
    # Discovery's audit would heal it too, but seconds later.
    assert service.wait_for_log(message="registration lost")["cause"] != "displaced"
    assert service.pid(offered.name) == pid
    service.wait_until_ready()


def test_a_change_while_the_kubelet_is_down_is_in_the_first_list(service, kubelet, sticks):
    offered = Offered(kubelet, sticks, plugged=2)
    start_offering(service, offered)
    sequence = service.report(offered.name)["content"]["sequence"]
    kubelet.stop()
    offered.unplug()
    wait_until(
        lambda: service.report(offered.name)["content"]["sequence"] > sequence, "the new state"
    )
    status, body = service.http("/readyz")
    assert (status, offered.name in body) == (503, True)
    assert service.http("/healthz")[0] == 200
    kubelet.start()
    assert len(offered.wait_until_listed().lists) == 1
    offered.prove_healed()


@pytest.mark.parametrize("why", ["No such file or directory", "Connection refused"])
def test_it_waits_for_a_kubelet_that_is_absent_or_stale_at_the_start(service, kubelet, sticks, why):
    kubelet.stop()
    if why.startswith("No such"):
        faults.rename_root(kubelet)
    offered = Offered(kubelet, sticks)
    service.configure(resources=[offered.rule]).start()
    assert why in service.wait_for_log(message="waiting for the kubelet")["reason"]
    service.wait_for_status(lambda status: why in str(status.problems), "the reason")
    pid = service.pid(offered.name)
    kubelet.start()
    offered.prove_healed()
    assert service.pid(offered.name) == pid
    assert len(service.logs(message="waiting for the kubelet")) == 1


def test_it_notices_a_socket_that_starts_to_accept_without_an_event(service, kubelet, sticks):
    kubelet.stop()
    path = kubelet.plugin_directory / "kubelet.sock"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as late:
        late.bind(str(path))
        offered = Offered(kubelet, sticks)
        service.configure(resources=[offered.rule]).start()
        service.wait_for_log(message="waiting for the kubelet")
        late.listen()
        wait_until(lambda: list(path.parent.glob("devherd-*")), "the plugin to serve")
    kubelet.start()
    offered.prove_healed()


def test_a_kubelet_replaced_during_register_is_not_missed(service, kubelet, sticks):
    """The old one never answers and never hangs up, so only the directory tells."""
    successor = Kubelet(kubelet.root)
    offered = Offered(successor, sticks)
    with faults.hanging(kubelet, offered.name) as calls, contextlib.ExitStack() as stack:
        service.configure(resources=[offered.rule]).start()
        wait_until(lambda: calls, "Register")
        stack.callback(successor.stop)
        successor.start()
        offered.prove_healed()
        first, *_ = service.logs(message="registration failed")
        assert first["cause"] in ("kubelet_restarted", "socket_removed")


def test_a_starting_kubelet_that_lists_only_some_pods_frees_no_device(service, kubelet, sticks):
    """Static pods are listed before those from the API server."""
    offered = Offered(kubelet, sticks, plugged=2)
    start_offering(service, offered)
    kubelet.admit("static", offered.name)
    late = kubelet.admit("late", offered.name)
    kubelet.unlisted_pods.add("late")
    service.stop()
    kubelet.restart()
    service.start()
    status = service.wait_for_status(
        lambda status: any(each.holders for each in status.resources), "the holders"
    )
    assert status.resources[0].holders == ["default/static", f"pod {late.uid}"]


def test_200_restarts_leave_nothing_behind(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    pids = service.pids()

    def restart(times):
        for _ in range(times):
            kubelet.restart()
            offered.wait_until_listed()
        offered.prove_healed()
        service.wait_until_ready()

    def usage(name):
        return footprint(service.pid(name)) | {"tasks": service.tasks(name)}

    restart(10)
    before = {name: usage(name) for name in (offered.name, "discovery")}
    restart(200)
    # gRPC's pool of threads breathes, and a call may be under way. A leak would show as 200.
    slack = {"descriptors": 5, "sockets": 3, "threads": 8, "tasks": 4, "watches": 0}
    slack["memory_kib"] = 4096

    def growth():
        return {
            (name, kind): now - before[name][kind]
            for name in before
            for kind, now in usage(name).items()
            if now > before[name][kind] + slack[kind]
        }

    wait_until(lambda: not growth(), lambda: f"no growth; there is {growth()}")
    assert service.pids() == pids
    assert len(list(kubelet.plugin_directory.glob("devherd-*"))) == 1
