"""The real tree on this machine's GPUs. Nothing here changes a setting or provokes a fault.

Run with --confcutdir: the other tiers' conftest would hide the GPUs' nodes in a private /dev.
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

import chassis  # noqa: F401  (sets gRPC's variables before anything imports it)
from tests.plugins.conftest import api, node, watcher  # noqa: F401  (fixtures)
from tests.rigs.kubelet import Kubelet
from tests.rigs.service import Service


class Card(NamedTuple):
    uuid: str
    minor: int
    is_split: bool


@pytest.fixture(scope="session")
def cards():
    """As nvidia-smi has them."""
    try:
        told = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.exit(f"no NVIDIA GPU here, so nothing was tested ({error})", returncode=1)
    found = [
        Card(
            gpu.findtext("uuid"),
            int(gpu.findtext("minor_number")),
            gpu.findtext("mig_mode/current_mig") == "Enabled",
        )
        for gpu in ElementTree.fromstring(told).findall("gpu")
    ]
    if not found:
        pytest.exit("nvidia-smi lists no GPU, so nothing was tested", returncode=1)
    return found


@pytest.fixture
def folder(cards):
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
    with contextlib.closing(Service(folder / "devherd", folder / "kubelet")) as made:
        yield made
