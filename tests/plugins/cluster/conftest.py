import pytest

from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


@pytest.fixture
def core(node):
    """The API server's pods and Events. Whatever the test starts has the cluster process."""
    return node.api.core


@pytest.fixture
def run_pod(kubelet, core):
    """Gives a pod a device of the resource, at the kubelet and at the API server."""

    def run(pod, name, **options):
        wait_until(lambda: kubelet.manager.healthy(resource(name)), f"a Healthy {name}")
        return core.add_pod(pod, kubelet.admit(pod, resource(name)).uid, **options)

    return run
