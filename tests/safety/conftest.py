"""No pod gets hardware that is in use, or other hardware than it was given."""

import pytest

from tests.plugins.conftest import api, node, watcher  # noqa: F401
from tests.rigs.waiting import wait_until


@pytest.fixture
def offered(service):
    """What `devherd check` says of a config: its units, by resource name and first ID."""

    def checked(*arguments, wrapper=(), **config):
        service.configure(**config)
        resources = service.cli_json("check", *arguments, wrapper=wrapper)["resources"]
        return {
            (each["name"].partition("/")[2], unit["ids"][0]): unit
            for each in resources
            for unit in each["units"]
            if unit["ids"]
        }

    return checked


@pytest.fixture
def wait_for_health(service, kubelet):
    """Until the kubelet has so many Healthy IDs of a resource, and some unit gives the reason."""

    def wait(resource, healthy, reason=""):
        def has_it(status):
            units = (u for each in status.resources if each.name == resource for u in each.units)
            return any(reason in unit["problem"] for unit in units)

        def agrees():
            return (devices := kubelet.devices(resource)) and sum(devices.values()) == healthy

        service.wait_for_status(has_it, f"a unit of {resource} with {reason!r}")
        wait_until(agrees, lambda: f"{healthy} Healthy of {resource}: {kubelet.devices(resource)}")

    return wait
