"""Fixtures that run the DRA driver against the real kubelet and API server."""

import contextlib

import pytest

from tests.cluster.dra.partitions import CDI_DIR, SERIAL_RULE
from tests.rigs.driver_account import DriverAccount
from tests.rigs.kubernetes import KUBELET_ROOT, NODE
from tests.rigs.real_claims import Claims
from tests.rigs.service import Service


@pytest.fixture
def claims(cluster):
    made = Claims(cluster)
    if not made.version:
        pytest.skip("DRA needs Kubernetes 1.32")
    with contextlib.closing(made):
        yield made


@pytest.fixture
def account(cluster, folder):
    """Every test also checks that the driver needs no more rights, and sends nothing invalid."""
    made = DriverAccount(cluster, folder)
    yield made
    assert made.refusals() == []


@pytest.fixture
def new_service(cluster, claims, account, udevd, new_disk, folder):
    """Instances share their state, as those of one node do. They end before the disks go."""
    udevd.add_rule(SERIAL_RULE)
    with contextlib.ExitStack() as services:

        def make(name):
            made = services.enter_context(contextlib.closing(Service(folder / name, KUBELET_ROOT)))
            made.state_dir = folder / "state"
            made.environment.update(
                DEVHERD_STATE_DIR=str(made.state_dir),
                DEVHERD_CDI_DIR=str(CDI_DIR),
                DEVHERD_KUBECONFIG=str(account.kubeconfig),
                DEVHERD_NODE_NAME=NODE,
            )
            return made

        yield make
        cluster.start_kubelet()
        claims.release_all()
    assert list(CDI_DIR.glob("*")) == []


@pytest.fixture
def service(new_service):
    return new_service("devherd")
