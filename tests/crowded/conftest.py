import pytest

from tests.plugins.conftest import api, node, watcher  # noqa: F401


@pytest.fixture
def memory(new_cgroup):
    return new_cgroup("memory")


@pytest.fixture
def start_at_figure(service, memory):
    """Starts the service under the limit that `check` prints. Nothing may be killed."""

    def start():
        memory.limit_memory(service.cli_json("check")["memory_mib"])
        return service.start(wrapper=memory.wrapper)

    yield start
    assert not memory.oom_kills()
    assert not service.logs(message="process exited")
