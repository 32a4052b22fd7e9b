import contextlib

import pytest

from tests.rigs.nodes import StandInNode


@pytest.fixture
def node(kubelet):
    with contextlib.closing(StandInNode(kubelet)) as made:
        yield made
