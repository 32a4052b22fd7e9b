"""Nobody reads our output, or somebody else has our port."""

import json
import os
import socket
import subprocess

import pytest

from chassis.names import KEEPER
from protos.deviceplugin_pb2 import AllocateRequest
from tests.rigs.herd import COWS, Herd
from tests.rigs.waiting import wait_until


@pytest.fixture
def herd(service, kubelet, sticks):
    return Herd(service, kubelet, sticks)


def log_much(herd):
    """A megabyte: each allocation logs its IDs."""
    request = AllocateRequest()
    for _ in range(20):
        request.container_requests.add(devices_ids=[herd.sticks.id_of("cow0")] * 200)
    for _ in range(10):
        herd.wait_for_truth(COWS).plugin.Allocate(request, timeout=30)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_unread_lines_are_dropped_whole_and_counted_and_serving_goes_on(herd, service, kind):
    reader, writer = os.pipe() if kind == "pipe" else (s.detach() for s in socket.socketpair())
    with open(reader, "rb") as output:
        with open(writer, "wb"):
            herd.start(stdout=writer)
        pids = service.pids()
        log_much(herd)
        wait_until(lambda: service.metric("devherd_log_lines_dropped_total"), "drops to be counted")
        herd.assert_healed()
        assert service.pids() == pids

        records = map(json.loads, output)
        told = next(each for each in records if "were dropped" in each["message"])
        wait_until(
            lambda: service.metric("devherd_log_lines_dropped_total") == told["count"],
            "the metric to agree with the log",
        )
        service.process.terminate()
        assert list(records)[-1]["message"] == "stopped"


def test_serving_goes_on_when_the_reader_of_stdout_has_gone(herd, service):
    herd.start(stdout=subprocess.PIPE)
    service.process.stdout.close()
    herd.assert_healed()
    wait_until(lambda: service.metric("devherd_log_lines_dropped_total"), "drops to be counted")
    assert service.stop() == 0


def test_devices_are_served_while_the_port_is_taken_and_probes_once_it_is_free(herd, service):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        herd.start("--listen", f"127.0.0.1:{port}")
        service.wait_for_warning(f"127.0.0.1:{port}: Address already in use")
        keeper = service.pid(KEEPER)
        herd.assert_healed()
    assert service.http("/readyz")[0] == 200
    report = service.report(KEEPER)["content"]
    assert (report["port"], report["warnings"]) == (port, [])
    assert service.pid(KEEPER) == keeper
    assert len(service.logs(message="cannot listen for HTTP; will keep trying")) == 1


def test_it_has_started_once_it_is_ready_or_answers_its_own_probes(herd, service, kubelet):
    def exit_codes():
        return [service.cli("status", *more).returncode for more in ([], ["--started"])]

    with socket.create_server(("127.0.0.1", 0)) as older_pod:
        herd.start("--listen", f"127.0.0.1:{older_pod.getsockname()[1]}")
        wait_until(lambda: exit_codes() == [0, 0], "it to be ready without the port")
        kubelet.stop()
        wait_until(lambda: exit_codes() == [1, 1], "it to be neither")
    wait_until(lambda: exit_codes() == [1, 0], "it to have the port, and not be ready")
