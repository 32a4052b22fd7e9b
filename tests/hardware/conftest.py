"""Fixtures for the tests that run inside the QEMU guest.

Starting the process tree is slow here, so each module has one, running on the module's `CONFIG`.
udevd runs beside it unless the module says `WITH_UDEVD = False`.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.rigs.guest_hardware import Hardware, Monitor
from tests.rigs.kubelet import Kubelet
from tests.rigs.service import Service
from tests.rigs.udevd import Udevd

SITE = Path(__file__).parents[1] / "rigs" / "guest" / "site"


@pytest.fixture(scope="session", autouse=True)
def monitor():
    """It refuses to work outside the guest, which keeps every test off a real machine."""
    with contextlib.closing(Monitor()) as made:
        yield made


@pytest.fixture(scope="module")
def udevd():
    with contextlib.closing(Udevd()) as made:
        made.start()
        yield made


@pytest.fixture(scope="module")
def kubelet():
    with tempfile.TemporaryDirectory(prefix="dh", dir="/run") as folder:
        stand_in = Kubelet(Path(folder, "kubelet"))
        stand_in.start()
        yield stand_in
        stand_in.stop()


@pytest.fixture(scope="module", autouse=True)
def service(request, monitor, kubelet):
    if getattr(request.module, "WITH_UDEVD", True):
        request.getfixturevalue("udevd")
    with contextlib.closing(Service(kubelet.root.with_name("devherd"), kubelet.root)) as made:
        made.environment["PYTHONPATH"] = str(SITE)
        try:
            made.configure(**request.module.CONFIG).start().wait_until_ready()
            yield made
        finally:
            shutil.copy(made.output, monitor.folder / "log" / f"{request.path.stem}.log")


@pytest.fixture
def hardware(monitor, kubelet):
    """Left with nothing plugged, and no pods."""
    with contextlib.closing(Hardware(monitor)) as made:
        yield made
        for pod in list(kubelet.pods):
            kubelet.delete_pod(pod)
