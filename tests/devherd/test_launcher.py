"""`devherd run`: one test at least for each hook into supervisord."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from chassis.names import process_name
from devherd.keeper.supervisord import SUPERVISOR_CONF, Supervisord
from tests.rigs import procfs
from tests.rigs.machine import run
from tests.rigs.service import BIN, DEVHERD, resource
from tests.rigs.waiting import wait_until

ZERO = {"name": "zero", "match": {"path": "/dev/zero"}}
NULL = {"name": "null", "match": {"path": "/dev/null"}}


@pytest.fixture
def running(service, kubelet):
    service.configure(resources=[ZERO, NULL]).start().wait_until_ready()
    return service


def supervisorctl(service, *arguments):
    return run(BIN / "supervisorctl", "-c", SUPERVISOR_CONF, *arguments, env=service.environment)


def test_a_forked_child_keeps_no_descriptor_of_supervisords(running):
    parents = set(procfs.descriptors(running.process.pid).values())
    assert str(running.runtime.lock("supervisord")) in parents
    for pid in running.pids().values():
        # All epoll and eventfd objects read alike here, but supervisord has none.
        own = {target for number, target in procfs.descriptors(pid).items() if number > 2}
        assert not own & parents


def test_a_forked_child_keeps_no_signal_handler_of_supervisords(running):
    supervisords = {signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD, signal.SIGUSR2}
    assert supervisords <= procfs.signals(running.process.pid, "SigCgt")
    pid = running.pid(resource("zero"))
    assert procfs.signals(pid, "SigCgt") == {signal.SIGINT, signal.SIGTERM}
    assert procfs.signals(pid, "SigBlk") == {signal.SIGHUP}


def test_a_forked_child_keeps_no_wakeup_descriptor():
    """asyncio soon sets one of its own, so this looks before the role has started."""
    code = """
import os, signal
from devherd.launcher import child
signal.set_wakeup_fd(os.pipe2(os.O_NONBLOCK)[1])
child.shed_supervisord(keeping=0, at=3)
os._exit(0 if signal.set_wakeup_fd(-1) == -1 else 9)
"""
    run(BIN / "python", "-c", code)


def test_children_are_forked_not_executed_and_are_recognisable_in_ps(running):
    def title(pid):
        return run("ps", "-ww", "-o", "args=", "-p", str(pid)).strip()

    assert title(running.process.pid) == "devherd: supervisord"
    assert sorted(map(title, running.pids().values())) == [
        "devherd: discovery",
        "devherd: keeper",
        "devherd: plugin example.com/null",
        "devherd: plugin example.com/zero",
    ]

    def address_of_grpc(pid):  # exec would choose another at random
        with open(f"/proc/{pid}/maps") as maps:
            return next(line.split("-")[0] for line in maps if "cygrpc" in line)

    assert address_of_grpc(running.pid(resource("zero"))) == address_of_grpc(running.process.pid)


def test_no_process_takes_huge_pages(running):
    for pid in (running.process.pid, *running.pids().values()):
        assert "THP_enabled:\t0" in Path(f"/proc/{pid}/status").read_text()


def test_a_killed_child_is_respawned_with_no_delay(running):
    for _ in range(3):
        pid = running.pid(resource("zero"))
        os.kill(pid, signal.SIGKILL)
        running.wait_for_new_pid(resource("zero"), pid)
    exits = running.logs(message="process exited", resource=resource("zero"))
    assert [(each["reason"], each["respawn_in"]) for each in exits] == [
        ("terminated by SIGKILL", 0)
    ] * 3


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_template_that_fails_is_replaced_and_leaves_no_stray(running, kubelet, fault):
    def templates():
        children = procfs.children(running.process.pid)
        return set(filter(procfs.is_alive, children)) - set(running.pids().values())

    [template] = templates()
    pid, others = running.pid(resource("zero")), running.pid(resource("null"))
    connection = kubelet.wait_for_list(resource("zero"), ["zero"])
    os.kill(template, fault)
    os.kill(pid, signal.SIGKILL)
    kubelet.wait_for_new_connection(connection)
    running.wait_until_ready()
    assert running.pid(resource("null")) == others
    [successor] = templates()
    assert successor != template
    assert not running.logs(level="error")


def test_a_crashing_child_backs_off_and_is_never_given_up_on(service, kubelet):
    service.environment["CONFIG"] = service.configure(resources=[ZERO]).config.read_text()
    running = service.start("--config", "env:CONFIG")
    running.wait_until_ready()
    saved = running.runtime.saved_config
    good = saved.read_text()
    saved.write_text("broken: [")
    os.kill(running.pid("discovery"), signal.SIGKILL)

    def delays():
        exits = running.logs(message="process exited", program="discovery", reason="exit status 2")
        return [each["respawn_in"] for each in exits]

    wait_until(lambda: len(delays()) >= 5, "more crashes than supervisord's own three")
    assert delays()[0] == 0
    assert delays()[:5] == sorted(set(delays()[:5]))
    saved.write_text(good)
    running.wait_until_ready()


def test_sigterm_stops_32_plugins_at_once_exits_0_and_leaves_no_socket(
    service, kubelet, sticks, folder
):
    rules = [sticks.rule(f"r{number}") for number in range(32)]
    service.configure(resources=rules).start()
    assert len(service.wait_until_ready().resources) == 32
    pids = service.pids()
    # A frozen child holds up nobody else, and is killed in the end.
    frozen = process_name(resource("r9"))
    os.kill(pids[frozen], signal.SIGSTOP)
    assert service.stop() == 0
    stops = service.logs(message="process stopped")
    assert (stops[-1]["program"], stops[-1]["reason"]) == (frozen, "terminated by SIGKILL")
    assert len(stops) == 34
    assert not any(map(procfs.is_alive, pids.values()))
    sockets = [path.name for path in folder.rglob("*") if path.is_socket()]
    assert sockets == ["kubelet.sock"] * 2
    assert service.logs()[-1]["message"] == "stopped"


def test_no_child_outlives_a_killed_supervisord_and_the_next_start_works(running, kubelet):
    pids = procfs.children(running.process.pid)
    os.kill(running.pid("keeper"), signal.SIGSTOP)
    running.process.kill()
    running.process.wait()
    wait_until(lambda: not any(map(procfs.is_alive, pids)), "the children to die", timeout=5)
    running.start().wait_until_ready()
    assert len(list(kubelet.plugin_directory.glob("devherd-*"))) == 2


def test_a_second_instance_is_refused_by_name(running):
    pids = running.pids()
    second = running.cli("run")
    assert second.returncode == 1
    message = json.loads(second.stderr)["message"]
    assert f"(pid {running.process.pid}) is already running in {running.runtime}" in message
    assert running.pids() == pids
    assert running.status().ready


def test_the_runtime_directory_is_private(service, kubelet):
    service.runtime.path.mkdir(mode=0o755)
    service.configure(resources=[ZERO]).start().wait_until_ready()
    assert service.runtime.path.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("source", ["stdin", "env:MY_CONFIG"])
def test_a_config_that_can_be_read_only_once_reaches_a_respawned_child(service, kubelet, source):
    service.environment["MY_CONFIG"] = service.configure(resources=[ZERO]).config.read_text()
    with service.config.open() as stdin:
        service.config.unlink()
        service.start("--config", source, stdin=stdin).wait_until_ready()
    assert service.cli("restart", "discovery").returncode == 0
    assert [each.name for each in service.wait_until_ready().resources] == [resource("zero")]


def test_nothing_is_imported_from_the_working_directory(service, kubelet, folder):
    for name in ("discovery", "plugins", "grpc", "json"):
        (folder / f"{name}.py").write_text("raise SystemExit('imported from here')")
    service.configure(resources=[ZERO]).start(cwd=folder).wait_until_ready()
    kubelet.wait_for_list(resource("zero"), ["zero"])


def check_supervisorctl(service, kubelet):
    program = process_name(resource("zero"))
    connection = kubelet.wait_for_list(resource("zero"), ["zero"])
    programs = Supervisord(service.runtime).programs
    wait_until(lambda: {each.state for each in programs().values()} == {"RUNNING"}, "all to run")
    assert [line.split()[0] for line in supervisorctl(service, "status").splitlines()] == [
        "discovery",
        "example.com_null",
        program,
        "keeper",
    ]
    assert supervisorctl(service, "restart", program) == f"{program}: stopped\n{program}: started\n"
    kubelet.wait_for_new_connection(connection)
    wait_until(
        lambda: supervisorctl(service, "tail", program).count('"message": "registered"') == 2,
        "both registrations in the program's log",
    )


def test_supervisorctl_works(running, kubelet):
    check_supervisorctl(running, kubelet)


@contextlib.contextmanager
def plain_supervisord(service):
    service.configure(resources=[ZERO, NULL]).runtime.path.mkdir()
    service.environment["PATH"] = f"{BIN}:{os.environ['PATH']}"
    command = [BIN / "supervisord", "-c", SUPERVISOR_CONF]
    with subprocess.Popen(command, env=service.environment, stdout=subprocess.DEVNULL) as plain:
        try:
            yield
        finally:
            plain.kill()


def test_plain_supervisord_works(service, kubelet):
    with plain_supervisord(service):
        service.wait_until_ready()
        check_supervisorctl(service, kubelet)
        assert kubelet.admit("pod", resource("zero")).ids == ["zero"]
        assert service.cli("run").returncode == 1
        assert "registered" in service.cli("logs", "zero").stdout
        pids = service.pids().values()
    wait_until(lambda: not any(map(procfs.is_alive, pids)), "the children to die", timeout=5)


def test_a_signal_during_start_up_exits_cleanly(service):
    with subprocess.Popen(
        [DEVHERD, "run", "--config", "stdin"], env=service.environment, stdin=subprocess.PIPE
    ) as starting:
        wait_until(lambda: signal.SIGTERM in procfs.signals(starting.pid, "SigCgt"), "a handler")
        starting.terminate()
        assert starting.wait() == 0


def test_sighup_while_discovery_starts_is_a_reload(running):
    """It is sent as soon as there is a process, before any handler can be."""
    supervisord = Supervisord(running.runtime)
    for _ in range(3):
        supervisord.call("stopProcess", "discovery")
        supervisord.call("startProcess", "discovery", False)
        os.kill(pid := running.pid("discovery"), signal.SIGHUP)

        def reloads(pid=pid):
            report = running.report("discovery")
            return report["pid"] == pid and report["content"]["reloads"]

        assert wait_until(reloads, "the reload") == {"ok": 1}
    assert not running.logs(message="process exited")


def test_under_plain_supervisord_a_stopped_process_is_replaced(service, kubelet):
    with plain_supervisord(service):
        service.wait_until_ready()
        pids = {name: service.pid(name) for name in ("keeper", "discovery", resource("zero"))}
        for pid in pids.values():
            os.kill(pid, signal.SIGSTOP)
        for name, pid in pids.items():
            service.wait_for_new_pid(name, pid)
