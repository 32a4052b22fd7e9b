"""What takes minutes in the service, run in this process with its delays cut short."""

import asyncio
import contextlib

import pytest

from chassis.settings import Settings
from chassis.state.claims import (
    ClaimedDevice,
    PreparedClaim,
    StoredClaims,
    claims_file,
    read_claims,
)
from plugins.dra import preparing, registration
from plugins.dra.driver import Driver
from plugins.dra.shared import Shared
from tests.rigs import claims
from tests.rigs.api_objects import NODE
from tests.rigs.claims import DRIVER
from tests.rigs.waiting import wait_until


@pytest.fixture
def settings(folder, api):
    flags = {"state_dir": "state", "cdi_dir": "cdi", "kubelet_root": "kubelet"}
    (folder / "state").mkdir()
    paths = {option: str(folder / name) for option, name in flags.items()}
    return Settings.resolve({**paths, "kubeconfig": str(api.kubeconfig), "node_name": NODE})


def run_driver_until(settings, condition, what):
    async def main():
        shared = Shared(settings)
        api = shared.api
        driver = Driver(DRIVER, shared)
        async with contextlib.aclosing(api.client), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(driver.run())
            await asyncio.to_thread(wait_until, lambda: condition(driver), what)
            running.cancel()

    asyncio.run(main())


def test_only_a_claim_that_has_long_ended_is_dropped(settings, api, watcher, monkeypatch):
    monkeypatch.setattr(preparing, "_AUDIT_EVERY", 0.01)
    alive = claims.allocate(api, "alive", "one")
    [result] = api.claims["default", "alive"]["status"]["allocation"]["devices"]["results"]
    device = ClaimedDevice(result["request"], "one", "example.com/gone", "one", ())
    stored = [
        PreparedClaim(DRIVER, uid, "default", name, (device,))
        for uid, name in ((alive.uid, "alive"), ("a-former-uid", "alive"), ("other", "deleted"))
    ]
    claims_file(settings.state_dir).write(StoredClaims(stored))

    def long_after(driver):
        return api.count("get", name="alive") > 20 and len(read_claims(settings.state_dir)) <= 1

    run_driver_until(settings, long_after, "two claims to be dropped")
    assert list(read_claims(settings.state_dir)) == [(DRIVER, alive.uid)]


def test_a_socket_that_the_kubelet_never_greets_is_made_anew(settings, monkeypatch):
    monkeypatch.setattr(registration, "_HANDSHAKE_PATIENCE", 0)
    endpoints = set()

    def has_tried_again(driver):
        endpoints.add(driver.registration.endpoint)
        return len(endpoints - {""}) > 1 and "has not found our socket" in driver.out_of_sync

    run_driver_until(settings, has_tried_again, "a second socket")
    assert not list(settings.plugin_registry.iterdir())


def test_a_kubelet_that_would_deadlock_is_never_left_idle(settings, api, watcher, monkeypatch):
    monkeypatch.setattr(registration, "_LONGEST_IDLE", 0.5)
    api.node["status"]["nodeInfo"]["kubeletVersion"] = "v1.34.1+k3s1"
    causes = {}

    def has_registered_afresh(driver):
        causes.update(driver.registration.counts)
        return "idle" in causes

    run_driver_until(settings, has_registered_afresh, "a new registration")
    assert causes.keys() <= {"start", "idle"}
