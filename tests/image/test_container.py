"""One release, seen from inside its container."""

import json
import os

import pytest

from tests.image.checks import check_has, start_pod, status, wait_for_healthy
from tests.rigs.helm import NAMESPACE
from tests.rigs.immortal import PROBE
from tests.rigs.kubernetes import CommandError
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.terminal import run_on_terminal
from tests.rigs.waiting import wait_until

UNCOMPILED = """
import importlib.util, os, sys
import devherd.cli, devherd.keeper.main, discovery.main, plugins.device.host, plugins.dra.host
files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
for file in files:
    if file.endswith(".py") and not os.path.exists(importlib.util.cache_from_source(file)):
        print(file)
"""


def pids(release):
    return {each["name"]: each["pid"] for each in status(release)["processes"]}


def test_supervisord_is_process_1(installed):
    assert installed.exec("supervisorctl", "pid") == "1\n"


def test_it_has_no_privilege_and_reads_no_log(installed):
    fields = installed.exec("grep", "-E", "^(CapBnd|NoNewPrivs|Seccomp):", "/proc/1/status")
    assert fields.split() == ["CapBnd:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]
    with pytest.raises(CommandError, match="Read-only file system"):
        installed.exec("touch", "/opt/devherd/new")
    assert "devherd" in installed.exec("ls", "/var/log/containers")
    with pytest.raises(CommandError, match="No such file"):
        installed.exec("sh", "-c", "cat /var/log/containers/devherd*")


def test_its_python_makes_loaded_objects_immortal(installed):
    assert installed.exec("python3", "-c", PROBE).split() == ["True", "False"]


def test_it_has_no_build_tools(installed):
    search = "for tool in cc gcc g++ ld make hatchling sh; do command -v $tool; done"
    assert installed.exec("sh", "-c", search).split() == ["/usr/bin/sh"]


def test_every_module_that_it_loads_has_bytecode(installed):
    assert installed.exec("python", "-c", UNCOMPILED) == ""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--version", "devherd 0.1.0"),
        ("check", "The config is valid"),
        ("check --against-kubelet", "the same"),
        ("clear-fault", "No GPU has a fault"),
        ("demo", "Everything is cleaned up"),
        ("devices /dev/zero", "/dev/zero"),
        ("explain zero", "/dev/zero"),
        ("logs", '"registered"'),
        ("reload", "no resource has changed"),
        ("schema", '"properties"'),
        ("status", "4/4"),
    ],
)
def test_a_command_needs_no_options(installed, command, expected):
    assert expected in installed.exec("devherd", *command.split())


def test_a_command_can_have_a_terminal(installed):
    command = ["kubectl", "-n", NAMESPACE, "exec", "-it", "ds/devherd", "--", "devherd", "status"]
    code, screen = run_on_terminal(command, os.environ)
    assert code == 0, screen
    assert "\x1b[32m4/4" in screen or "\x1b[32myes" in screen


def test_supervisorctl_needs_no_options(installed):
    before = pids(installed)
    rows = [line.split()[:2] for line in installed.exec("supervisorctl", "status").splitlines()]
    assert dict(rows) == dict.fromkeys(before, "RUNNING")
    plugin = wait_for_healthy(installed, "zero", 4)["process"]
    assert '"registered"' in installed.exec("supervisorctl", "tail", "-20000", plugin)
    installed.exec("supervisorctl", "restart", plugin)
    assert wait_for_healthy(installed, "zero", 4)["pid"] != before[plugin]


def test_restart_replaces_one_plugin_and_no_other_process(installed):
    before = pids(installed)
    installed.exec("devherd", "restart", resource("zero"))
    plugin = wait_for_healthy(installed, "zero", 4)["process"]
    assert [name for name, pid in pids(installed).items() if pid != before[name]] == [plugin]


def test_a_disk_plugged_later_reaches_a_pod_but_not_devherd(cluster, installed, disk):
    partition = disk.plug("disk_a")
    wait_for_healthy(installed, "disk", 1)
    shown = status(installed)
    assert (shown["events"], shown["warnings"]) == ("udevd", [])
    with pytest.raises(CommandError, match="Operation not permitted"):
        installed.exec("head", "-c1", partition.node)

    start_pod(cluster, "user", "disk")
    check_has(cluster, "user", partition)
    wait_until(lambda: "default/user" in str(status(installed)), "the holder to be shown")
    cluster.delete_pod("user")
    partition.unplug()
    wait_for_healthy(installed, "disk", 0)


def test_a_disk_that_the_node_mounts_is_withheld(installed, disk, udevd, folder):
    partition, point = disk.plug("spare_a"), folder / "mounted"
    point.mkdir()
    udevd.settle()
    run("mkfs.ext4", "-q", partition.node)
    wait_for_healthy(installed, "spare", 1)
    run("mount", partition.node, point)
    try:
        (unit,) = wait_for_healthy(installed, "spare", 0)["units"]
    finally:
        run("umount", point)
    # sysfs shows an ext4 mount too, but only the node's mount table says where.
    assert f"mounted at {point}" in unit["reason"]
    wait_for_healthy(installed, "spare", 1)


# Last, so that it covers all that the others have caused.
def test_every_line_of_the_log_is_json(installed):
    records = [json.loads(line) for line in installed.logs().splitlines()]
    assert {"starting", "registered"} <= {record["message"] for record in records}
