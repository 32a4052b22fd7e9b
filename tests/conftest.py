"""Fixtures for every tier. As root, the whole run is in private namespaces."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import chassis  # noqa: F401  (sets gRPC's variables before anything imports it)
from tests.rigs import machine
from tests.rigs.cgroups import Cgroup, own_v1_cgroup
from tests.rigs.disks import Disk
from tests.rigs.kubelet import Kubelet
from tests.rigs.links import Links
from tests.rigs.service import Service
from tests.rigs.sticks import Sticks
from tests.rigs.testbed import Testbed
from tests.rigs.udevd import PROGRAM, Udevd

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--both-isolations", action="store_true", help="for every fault test")


def pytest_configure(config):
    # Under xdist each worker has namespaces of its own, and the controller needs none.
    if hasattr(config, "workerinput") or not getattr(config.option, "numprocesses", None):
        machine.enter()


def pytest_terminal_summary(terminalreporter):
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])]
    for reason in sorted(set(reasons)):
        text = f"LEFT OUT ({reasons.count(reason)} tests): {reason.removeprefix('Skipped: ')}"
        terminalreporter.write_line(text, yellow=True)


def leave_out(tier, why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the {tier} tier: {why}")


@pytest.fixture
def root():
    """For tests that mount, make devices or start udevd."""
    if not machine.is_private:
        leave_out("kernel", f"it needs root and namespaces ({machine.why_not_private})")


@pytest.fixture
def folder():
    """pytest's own temporary paths are too long for sockets."""
    with tempfile.TemporaryDirectory(prefix="dh", dir="/tmp") as path:
        yield Path(path)


@pytest.fixture
def kubelet(folder):
    stand_in = Kubelet(folder / "kubelet")
    stand_in.start()
    yield stand_in
    stand_in.stop()


@pytest.fixture
def service(folder):
    """Not started yet. It is pointed at the `kubelet` fixture's directories."""
    with contextlib.closing(Service(folder / "devherd", folder / "kubelet")) as made:
        yield made


@pytest.fixture
def new_cgroup(root, folder, service):
    """Given a controller. `service` is stopped before they go."""
    with contextlib.ExitStack() as cgroups:

        def make(controller):
            if own_v1_cgroup(controller) is None:
                leave_out("limits", "it needs cgroup v1")
            return cgroups.enter_context(contextlib.closing(Cgroup(folder, controller)))

        yield make
        if service.process is not None:
            service.stop()


@pytest.fixture
def sticks(folder):
    with contextlib.closing(Sticks(folder / "dev")) as made:
        yield made


@pytest.fixture
def udevd(root):
    if not os.path.exists(PROGRAM):
        leave_out("kernel", "it needs the package udev")
    with contextlib.closing(Udevd()) as made:
        made.start()
        yield made


@pytest.fixture
def new_disk(udevd, folder):
    with contextlib.ExitStack() as disks:

        def make():
            image = folder / f"disk{len(list(folder.glob('disk*')))}.img"
            return disks.enter_context(contextlib.closing(Disk(image)))

        yield make


@pytest.fixture
def disk(new_disk):
    return new_disk()


@pytest.fixture
def testbed(service):
    """Recorded hardware, which `service` and its commands see in place of the machine's."""
    if not shutil.which("umockdev-run"):
        leave_out("recordings", "it needs the package umockdev")
    if not machine.is_private and os.path.exists("/run/udev"):
        leave_out("recordings", "it needs root to hide this machine's own udev records")
    if machine.is_private:  # Our own namespace's. umockdev aborts once that many events are unread.
        Path("/proc/sys/net/unix/max_dgram_qlen").write_text("1000")
    with contextlib.closing(Testbed()) as made:
        service.environment.update(made.environment)
        yield made
        if service.process is not None:
            service.stop()


@pytest.fixture
def links(root):
    with contextlib.closing(Links()) as made:
        yield made
