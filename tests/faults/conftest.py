import pytest

from chassis.settings import ISOLATIONS
from tests.rigs.service import Service


@pytest.fixture(autouse=True, params=ISOLATIONS)
def isolation(request, monkeypatch):
    """Every fault is healed with a process for each resource, and with one for all."""
    monkeypatch.setattr(Service, "isolation", request.param)
    return request.param
