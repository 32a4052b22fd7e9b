import pytest

from chassis.settings import ISOLATIONS
from tests.rigs.service import Service

# Where plugins that share a process take other paths. The rest would cost CI two minutes more.
_ALWAYS_IN_BOTH = (
    "bus_losses",
    "deaths",
    "kubelet_directory",
    "kubelet_restarts",
    "kubelet_rivals",
)


def pytest_generate_tests(metafunc):
    in_both = metafunc.module.__name__.endswith(_ALWAYS_IN_BOTH)
    modes = ISOLATIONS if in_both or metafunc.config.option.both_isolations else ["resource"]
    metafunc.parametrize("isolation", modes, indirect=True)


@pytest.fixture(autouse=True)
def isolation(request, monkeypatch):
    """Every fault is healed with a process for each resource, and with one for all."""
    monkeypatch.setattr(Service, "isolation", request.param)
    return request.param
