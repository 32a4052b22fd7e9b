"""Probes, metrics and `devherd status` say how things are."""

import contextlib
import socket

import pytest

from chassis.names import DISCOVERY, KEEPER
from devherd import __version__
from devherd.commands.status import describe
from devherd.demo.kubelet import Rejected
from devherd.keeper.supervisord import Supervisord
from protos.deviceplugin_pb2 import AllocateRequest
from tests.rigs.hangs import freeze
from tests.rigs.herd import COWS, GOATS, Herd, herd_in
from tests.rigs.waiting import wait_until


@pytest.fixture
def herd(service, kubelet, sticks):
    return Herd(service, kubelet, sticks).start()


def wait_for_metric(service, name, value, **labels):
    wait_until(
        lambda: service.metric(name, **labels) == value,
        lambda: f"{name} {labels} to be {value} in\n{service.http('/metrics')[1]}",
    )


def wait_for_unreadiness(service, *lines):
    def is_said():
        code, body = service.http("/readyz")
        return code == 503 and all(f"\n{line}" in body for line in lines)

    wait_until(is_said, lambda: f"{lines} in {service.http('/readyz')}")


def holders(service):
    return {each.name: each.holders for each in service.status().resources}


def test_without_a_kubelet_it_is_alive_but_not_ready_and_says_why(herd, service, kubelet):
    assert service.http("/readyz") == (200, f"ready\n{COWS}: in sync\n{GOATS}: in sync\n")
    assert service.metric("devherd_ready") == 1
    assert service.metric("devherd_in_sync", resource=COWS) == 1

    kubelet.stop()
    wait_for_unreadiness(service, *(f"{name}: waiting for the kubelet" for name in herd.truth))
    assert service.http("/healthz") == service.http("/health?verbose") == (200, "ok\n")
    assert service.http("/readyz", "HEAD") == (503, "")
    assert service.metric("devherd_ready") == service.metric("devherd_in_sync") == 0

    kubelet.start()
    herd.assert_healed()
    assert service.http("/readyz")[0] == 200
    for cause in ("start", "kubelet_restarted"):
        assert service.metric("devherd_registrations_total", resource=COWS, cause=cause) == 1


def test_a_process_that_is_frozen_or_stopped_is_named(herd, service):
    supervisord = Supervisord(service.runtime)
    freeze(service.pid(COWS))
    wait_for_unreadiness(service, f"{COWS}: its plugin is frozen")
    supervisord.call("stopProcess", service.process_of(COWS))
    supervisord.call("stopProcess", DISCOVERY)
    wait_for_unreadiness(
        service, f"{COWS}: its plugin was stopped by hand", "discovery was stopped by hand"
    )
    assert service.http("/healthz")[0] == 200
    supervisord.call("stopProcess", KEEPER)
    service.wait_for_warning("the keeper was stopped by hand")


def test_http_is_read_only_and_idle_clients_do_not_fail_a_probe(herd, service):
    assert service.http("/")[0] == 404
    assert service.http("/readyz", "POST")[0] == 501
    address = ("127.0.0.1", service.report(KEEPER)["content"]["port"])
    with contextlib.ExitStack() as clients:
        idle = [clients.enter_context(socket.create_connection(address)) for _ in range(300)]
        idle[-1].sendall(b"\xff not HTTP\r\n\r\n")
        assert service.http("/healthz")[0] == 200
        assert idle[0].recv(1) == b""


def test_metrics_follow_units_allocations_and_holders(herd, service, kubelet):
    assert service.metric("devherd_build_info", version=__version__) == 1
    assert service.metric("devherd_scans_total", cause="start") == 1
    assert service.metric("devherd_warnings") == len(service.status().warnings)
    kubelet.admit("db", COWS)
    herd.plug(COWS)
    herd.plug(COWS)
    wait_for_metric(service, "devherd_units", 3, resource=COWS, health="healthy")
    assert service.metric("devherd_stale_holders") == 0

    herd.unplug(COWS, "cow0")
    request = AllocateRequest(container_requests=[{"devices_ids": kubelet.pods["db"].ids}])
    assert herd.wait_for_truth(COWS).plugin.Allocate.future(request).exception()
    with pytest.raises(Rejected):
        kubelet.start_container("db")
    wait_for_metric(service, "devherd_units", 1, resource=COWS, health="unhealthy")
    wait_for_metric(service, "devherd_units", 2, resource=COWS, health="healthy")
    wait_for_metric(service, "devherd_refused_starts_total", 1, resource=COWS)
    for result in ("ok", "refused"):
        assert service.metric("devherd_allocations_total", resource=COWS, result=result) == 1
    assert service.metric("devherd_allocations_total", resource=GOATS) == 0
    wait_for_metric(service, "devherd_stale_holders", 1, resource=COWS)
    assert holders(service) == {COWS: ["default/db"], GOATS: []}
    assert service.http("/readyz")[0] == 200  # Bad news that the kubelet has is no lack of sync.

    kubelet.delete_pod("db")
    wait_for_metric(service, "devherd_stale_holders", 0)


def test_a_change_that_only_the_periodic_scan_finds_is_counted_as_drift(service, kubelet, testbed):
    testbed.load("scsi-gpt")
    service.configure(partitions=[{"matcher": "^(.*)_1$"}], reconcile_interval="200ms").start()
    service.wait_until_ready()
    assert service.metric("devherd_drift_total") == 0
    testbed.set_property(testbed.syspath("sda1"), "ID_PART_ENTRY_NAME", "renamed_1")
    wait_for_metric(service, "devherd_drift_total", 1)
    assert service.metric("devherd_scans_total", cause="timer") > 0


def test_without_pod_resources_holders_come_from_the_checkpoint(folder):
    with herd_in(folder, serves_pod_resources=False) as herd:
        service = herd.start().service
        service.wait_for_warning("no pod-resources API")
        assert service.metric("devherd_warnings") >= 1
        pod = herd.kubelet.admit("db", COWS)
        wait_until(lambda: holders(service)[COWS] == [f"pod {pod.uid}"], "the holder")
        herd.assert_healed()
        described = service.cli_json("status")
        assert described["ready"]
        assert [each["kubelet"] for each in described["resources"]] == [None, None]


def test_status_tells_how_the_kubelets_own_list_differs(herd, service, kubelet, sticks):
    status = service.wait_until_ready()
    # Or discovery would see the difference too, and have it mended.
    Supervisord(service.runtime).call("stopProcess", DISCOVERY)
    with kubelet.changed:
        kubelet.manager.devices[COWS] = {"ghost": True}
    cow, described = sticks.id_of("cow0"), describe(status, service.runtime)
    assert not described["ready"]
    assert described["problems"] == [f"{COWS}: the kubelet's list lacks {cow} and also has ghost"]
    assert [each["kubelet"] for each in service.cli_json("status")["resources"]] == [
        {"healthy": 1, "missing": [cow], "extra": ["ghost"]},
        {"healthy": 1, "missing": [], "extra": []},
    ]
