import contextlib

import pytest

from tests.conftest import leave_out
from tests.rigs.fleet_server import FleetServer
from tests.rigs.laptop import Laptop, rig_kubectl


@pytest.fixture(scope="session")
def kubectl():
    return rig_kubectl() or leave_out("fleet", "it needs kubectl, which `make rigs` installs")


@pytest.fixture
def server():
    with contextlib.closing(FleetServer()) as made:
        yield made


@pytest.fixture
def laptop(tmp_path, kubectl, server):
    return Laptop(tmp_path, kubectl, main=server)
