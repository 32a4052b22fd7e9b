"""Fixtures for the tests that run inside the real cluster."""

import contextlib

import pytest

from tests.rigs.kubernetes import KUBELET_ROOT, Cluster
from tests.rigs.nodes import RealNode
from tests.rigs.service import Service


@pytest.fixture
def cluster():
    """Left with its kubelet running and no pods."""
    made = Cluster()
    yield made
    made.start_kubelet()
    made.delete_pods()


@pytest.fixture
def service(cluster, folder):
    with contextlib.closing(Service(folder / "devherd", KUBELET_ROOT)) as made:
        yield made


@pytest.fixture
def node(cluster):
    with contextlib.closing(RealNode(cluster)) as made:
        yield made
