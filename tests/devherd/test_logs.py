"""One flat JSON object per line, whatever writes it and wherever it goes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
from datetime import datetime

import pytest

from tests.rigs.service import DEVHERD, resource
from tests.rigs.terminal import run_on_terminal
from tests.rigs.waiting import wait_until


@contextlib.contextmanager
def as_c_library_of(pid):
    """A file that writes to the process's stderr, behind the back of its logging."""
    with open(f"/proc/{pid}/fd/2", "wb", buffering=0) as stderr:
        yield stderr


def start_with_stdout(kind, service):
    """Returns what copies the output to the service's file, if anything has to."""
    if kind == "file":
        with service.output.open("wb") as plain:  # without O_APPEND
            service.start(stdout=plain, stderr=plain)
        return None
    ends = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
    service.start(stdout=ends[1], stderr=ends[1])
    os.close(ends[1])

    def copy():
        with open(ends[0], "rb", buffering=0) as source, service.output.open("ab", 0) as sink:
            while data := source.read(1000):
                sink.write(data)

    copier = threading.Thread(target=copy)
    copier.start()
    return copier


@pytest.mark.parametrize("kind", ["pipe", "socket", "file"])
def test_every_line_is_one_flat_record(service, kubelet, sticks, kind):
    service.configure(resources=[sticks.rule("a"), sticks.rule("b")])
    copier = start_with_stdout(kind, service)
    service.wait_until_ready()
    a, b = service.pid(resource("a")), service.pid(resource("b"))
    with as_c_library_of(a) as first, as_c_library_of(b) as second:
        first.write(b"E0000 half a ")
        second.write(b"x" * 100_000 + b"\n")
        first.write(b'line \xff\x1b[31m\n{"json": "but not ours"}\nlast words')
    os.kill(a, signal.SIGKILL)
    service.wait_for_log(message="last words")
    service.wait_for_log(message="x" * 100_000)
    assert service.stop() == 0
    if copier:
        copier.join()

    records = service.logs()
    for record in records:
        assert list(record)[:4] == ["time", "level", "process", "message"]
        assert datetime.fromisoformat(record["time"]).utcoffset().total_seconds() == 0
        assert not any(isinstance(value, dict | list) for value in record.values())
    assert [each["message"] for each in service.logs(process="example.com_a", stray=True)] == [
        "E0000 half a line \\xff\x1b[31m",
        '{"json": "but not ours"}',
        "last words",
    ]
    assert {each["process"] for each in records} == {
        "supervisord",
        "discovery",
        "keeper",
        "example.com_a",
        "example.com_b",
    }


def test_each_change_is_logged_with_its_reason_and_nothing_else(service, kubelet, sticks):
    service.configure(resources=[sticks.rule("a")], reconcile_interval="100ms").start()
    service.wait_for_log(message="registered")
    service.wait_for_log(message="plugin added")
    service.wait_until_ready()
    before = len(service.logs())
    # Scans, heartbeats, readings of the kubelet and probes all pass meanwhile.
    wait_until(lambda: service.metric("devherd_scans_total", cause="timer") > 50, "idle turns")
    device_id = sticks.plug("a0")
    kubelet.wait_for_list(resource("a"), [device_id])
    sticks.unplug("a0")
    service.wait_for_log(message="unit is unhealthy")
    assert [(r["message"], r["resource"], r["reason"]) for r in service.logs()[before:]] == [
        ("unit is healthy", resource("a"), "found"),
        ("unit is unhealthy", resource("a"), "the device is gone, or no longer matches"),
    ]


def test_the_log_level_holds_for_every_process(service, kubelet, sticks):
    service.configure(resources=[sticks.rule("a")]).start("--log-level", "error").wait_until_ready()
    service.stop()
    assert service.logs() == []


@pytest.fixture
def running(service, kubelet, sticks):
    sticks.plug("a0")
    service.configure(resources=[sticks.rule("a"), sticks.rule("b")]).start().wait_until_ready()
    wait_until(lambda: len(service.logs(message="registered")) == 2, "both registrations")
    return service


def test_logs_prints_json_to_a_pipe_in_order_of_time(running):
    records = [json.loads(line) for line in running.cli("logs").stdout.splitlines()]
    assert records[0]["message"] == "starting"
    assert [each["time"] for each in records] == sorted(each["time"] for each in records)
    assert sum(each["message"] == "registered" for each in records) == 2


def test_logs_of_a_resource_include_what_the_other_processes_say_of_it(running):
    records = [json.loads(line) for line in running.cli("logs", "a").stdout.splitlines()]
    assert {each["resource"] for each in records} == {resource("a")}
    assert {"supervisord", "discovery", "example.com_a"} <= {each["process"] for each in records}


def test_logs_is_readable_on_a_terminal_and_passes_no_escape_code_on(running):
    with as_c_library_of(running.pid("keeper")) as stderr:
        stderr.write(b"\x1b]0;title\x07\n")
    running.wait_for_log(stray=True)
    environment = {**running.environment, "NO_COLOR": "1"}
    code, screen = run_on_terminal([DEVHERD, "logs"], environment)
    assert code == 0
    assert "INFO    example.com/a: registered cause=start" in screen
    assert "keeper: \\x1b]0;title\\x07" in screen
    assert "\x1b" not in screen


def test_following_loses_no_line_through_rotation_and_ends_with_the_service(running, folder):
    output = folder / "followed"
    with output.open("wb") as file:
        command = [DEVHERD, "logs", "-f", "keeper"]
        follower = subprocess.Popen(command, env=running.environment, stdout=file)

    def numbers():
        records = map(json.loads, output.read_text().split("\n")[:-1])
        return [int(each["message"]) for each in records if each.get("stray")]

    with follower, as_c_library_of(running.pid("keeper")) as stderr:
        try:
            for number in range(8):
                stderr.write(b"%s%d\n" % (b" " * 100_000, number))
                wait_until(lambda n=number: n in numbers(), f"line {number}")
            assert running.runtime.older_log("keeper").exists()
        finally:
            running.stop()
    assert numbers() == list(range(8))
    assert follower.returncode == 0
