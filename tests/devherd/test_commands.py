"""The commands, as an operator types them."""

import json
import os
import re
import signal

import pytest

from devherd import __version__
from devherd.keeper.supervisord import Supervisord
from tests.rigs.service import DEVHERD, resource
from tests.rigs.terminal import run_on_terminal
from tests.rigs.waiting import wait_until

ZERO = {"name": "zero", "match": {"path": "/dev/zero"}, "shares": 3, "containerPath": "/dev/nought"}
NONE = {"name": "none", "match": {"path": "/dev/no-such-*"}}


@pytest.fixture
def running(service, kubelet):
    service.configure(resources=[ZERO, NONE]).start().wait_until_ready()
    return service


def test_version_and_help(service):
    assert service.cli("--version").stdout == f"devherd {__version__}\n"
    assert "devherd check --config config.yaml" in service.cli("--help").stdout
    assert "DEVHERD_STATE_DIR" in service.cli("run", "--help").stdout


@pytest.mark.parametrize("command", [["status"], ["logs"], ["logs", "-f"], ["restart", "x"]])
def test_without_the_service_a_command_says_so_in_one_line(service, command):
    done = service.cli(*command)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr == f"devherd: devherd is not running (runtime directory {service.runtime})\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["stauts"], "did you mean 'status'?"),
        (["restart"], "required: NAME"),
        (["check", "--confg", "x"], "unrecognized arguments: --confg"),
        (["check", "--config", "/no/such.yaml"], "/no/such.yaml: No such file or directory"),
        (["check", "--config", "/tmp"], "/tmp: Is a directory"),
        (["check", "--config", "env:UNSET"], "the variable UNSET is not set"),
        (["run", "--listen", "8080"], "write [HOST]:PORT"),
        (["run", "--listen", ":99999"], "write [HOST]:PORT"),
        (["run", "--log-level", "loud"], "use one of debug, info"),
        (["run", "--runtime-dir", "/tmp/a b"], "without spaces"),
        (["run", "--runtime-dir", "/tmp/" + "x" * 100], "too long for a socket path"),
        (["run", "--plugin-directory", "/tmp/" + "x" * 100], "too long for a socket path"),
        (["explain", ""], "the name is empty"),
        (["check", "--device", "{name: \udcff}"], "an argument is not UTF-8: {name: \\xff}"),
        (["process"], "is for supervisord"),
    ],
)
def test_a_mistake_exits_2_with_one_line(service, arguments, said):
    done = service.configure(resources=[ZERO]).cli(*arguments)
    assert done.returncode == 2
    assert said in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_runtime_directory_that_cannot_be_made_is_named(service):
    done = service.configure(resources=[ZERO]).cli("run", "--runtime-dir", "/proc/devherd")
    assert done.returncode == 1
    assert "cannot use the runtime directory /proc/devherd" in json.loads(done.stderr)["message"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_bad_config_exits_2_with_every_error_and_starts_nothing(service, command):
    service.config.write_text("domain: Example\nresources:\n- {name: a, mach: {path: /dev/a}}\n")
    done = service.cli(command)
    assert done.returncode == 2
    first, second = done.stderr.splitlines()
    assert f"{service.config}:1:9: domain is 'Example'" in first
    assert f"{service.config}:3:13: unknown key 'mach'" in second
    assert not service.runtime.path.exists()


def test_check_shows_what_would_be_offered_and_changes_nothing(service):
    service.configure(resources=[ZERO, NONE])
    text = service.cli("check").stdout
    assert "example.com/none: nothing matches" in text
    assert re.search(r"zero \(\+2\) +Healthy +/dev/zero +/dev/nought", text)
    assert service.cli_json("check")["resources"][1] == {
        "name": "example.com/zero",
        "rule": "resources 'zero'",
        "api": "device-plugin",
        "healthy": 3,
        "total": 3,
        "units": [
            {
                "name": "zero",
                "ids": ["zero", "zero#1", "zero#2"],
                "healthy": True,
                "reason": None,
                "numa_node": None,
                "nodes": [
                    {"host_path": "/dev/zero", "container_path": "/dev/nought", "permissions": "rw"}
                ],
                "mounts": [],
                "cdi_devices": [],
                "annotations": {},
                "env": {"EXAMPLE_COM_ZERO_PATHS": "/dev/nought"},
                "dra": None,
                "volume": None,
            }
        ],
    }
    assert list(service.config.parent.iterdir()) == [service.config]


def test_status_shows_each_resource_and_its_exit_code_tells_readiness(running, kubelet):
    kubelet.admit("web", resource("zero"))
    running.wait_for_status(lambda status: status.resources[1].holders, "the holder")
    done = running.cli("status")
    pid = running.pid(resource("zero"))
    assert done.returncode == 0
    assert re.search(rf"example.com/zero +3/3 +3 +yes +{pid} +0 +default/web", done.stdout)
    kubelet.stop()
    running.wait_for_status(lambda status: "waiting" in status.resources[1].out_of_sync, "the loss")
    done = running.cli("status")
    assert done.returncode == 1
    assert "not in sync: example.com/zero: waiting for the kubelet" in done.stdout


def test_tables_fit_the_terminal_and_respect_no_color(running):
    _, coloured = run_on_terminal([DEVHERD, "status"], {**running.environment, "NO_COLOR": ""})
    _, plain = run_on_terminal([DEVHERD, "status"], {**running.environment, "NO_COLOR": "1"}, 60)
    assert "\x1b[32myes" in coloured
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= 60


@pytest.mark.parametrize("name", ["example.com/zero", "zero", "example.com_zero"])
def test_restart_replaces_exactly_one_process(running, kubelet, name):
    before = running.pids()
    restarted, other = (kubelet.manager.connection(resource(each)) for each in ("zero", "none"))
    done = running.cli("restart", name)
    after = running.pids()
    old, new = before.pop("example.com_zero"), after.pop("example.com_zero")
    assert done.stdout == f"restarted example.com/zero: pid {old} -> {new}\n"
    assert (new != old, after) == (True, before)
    kubelet.wait_for_new_connection(restarted)
    assert other.is_open
    assert len(other.lists) == 1


def test_restart_replaces_a_frozen_process_and_starts_a_stopped_one(running):
    frozen = running.pid("keeper")
    os.kill(frozen, signal.SIGSTOP)
    assert running.cli("restart", "keeper").returncode == 0
    assert running.pid("keeper") not in (None, frozen)
    Supervisord(running.runtime).call("stopProcess", "example.com_zero")
    assert "was stopped by hand" in running.cli("status").stdout
    assert running.cli("restart", "zero").returncode == 0
    wait_until(lambda: running.status().ready, "readiness")


def test_an_unknown_name_gets_a_suggestion(running):
    done = running.cli("restart", "zeor")
    assert done.returncode == 2
    assert "no resource or process is called 'zeor'; did you mean" in done.stderr
