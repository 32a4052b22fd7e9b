import contextlib

import pytest

from tests.rigs.api_server import ApiServer
from tests.rigs.dra_node import DraNode
from tests.rigs.plugin_watcher import PluginWatcher


@pytest.fixture
def api(folder):
    with contextlib.closing(ApiServer(folder)) as made:
        yield made
    assert not made.invalid


@pytest.fixture
def watcher(kubelet):
    with contextlib.closing(PluginWatcher(kubelet.root)) as made:
        made.start()
        yield made


@pytest.fixture
def node(api, watcher, kubelet, service):
    """Not started yet. The tree stops first, while the others still answer."""
    return DraNode(service, kubelet, watcher, api)
