"""The plugin needs nothing that macOS or Windows lacks. Here, Linux stands in for them."""

import importlib.metadata
import sys

import pytest
from packaging.requirements import Requirement

from tests.rigs.fleet_objects import offered, status, unit

UNIX_ONLY = ["fcntl", "grp", "pwd", "pty", "readline", "resource", "syslog", "termios", "tty"]
WITHOUT_THEM = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))  # None makes an import fail.
import devherd.fleet.completion
from devherd.fleet.cli import main
sys.exit(main())
"""


def installed_on(platform):
    requirements = map(Requirement, importlib.metadata.requires("devherd"))
    there = {"sys_platform": platform, "extra": ""}
    return {each.name for each in requirements if not each.marker or each.marker.evaluate(there)}


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_pip_installs_only_portable_packages(platform):
    assert installed_on(platform) == {"argcomplete", "msgspec"}


def test_the_plugin_works_with_only_those_and_no_unix_module(server, laptop):
    kept = {"devherd", *installed_on("win32")}
    packages = importlib.metadata.packages_distributions()
    absent = [name for name, owners in packages.items() if kept.isdisjoint(owners)]
    assert {"grpc", "pyudev", "supervisor"} <= set(absent)
    server.add_node("one", status(offered("zigbee", unit("a"))))
    command = [sys.executable, "-c", WITHOUT_THEM, " ".join(absent + UNIX_ONLY)]
    done = laptop.run("get", command=command)
    assert (done.returncode, done.stderr) == (0, "")
    assert "example.com/zigbee" in done.stdout
