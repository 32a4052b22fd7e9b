"""When devherd tells systemd that the kubelet may start."""

import contextlib
import json
import os

import pytest

from chassis.names import DISCOVERY
from chassis.settings import ISOLATIONS
from devherd.launcher import hooks, readiness
from tests.rigs.notifications import NotifySocket
from tests.rigs.service import resource

COWS, GOATS = resource("cow"), resource("goat")
WAITING = "keeping the kubelet waiting"
GAVE_UP = "letting the kubelet start, though pods may fail"


@pytest.fixture
def systemd(service, folder):
    with contextlib.closing(NotifySocket(folder / "notify")) as made:
        service.environment["NOTIFY_SOCKET"] = made.address
        yield made


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_ready_comes_with_no_kubelet_once_every_plugin_has_its_devices(
    service, systemd, sticks, isolation
):
    sticks.plug("cow0"), sticks.plug("goat0")
    service.configure(resources=[sticks.rule("cow"), sticks.rule("goat")], isolation=isolation)
    service.start()
    systemd.wait_for_ready()
    reports = [service.report(name)["content"] for name in (COWS, GOATS)]
    assert all(report["sequence"] and report["watching"] for report in reports)
    assert service.stop() == 0
    assert systemd.take() is None
    assert not service.logs(message=GAVE_UP)


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_ready_waits_for_a_held_device_but_not_for_a_free_one(
    service, systemd, sticks, kubelet, isolation
):
    cow, goat = sticks.plug("cow0"), sticks.plug("goat0")
    service.configure(resources=[sticks.rule("cow"), sticks.rule("goat")], isolation=isolation)
    service.start()
    systemd.wait_for_ready()
    kubelet.wait_for_list(COWS, [cow]), kubelet.wait_for_list(GOATS, [goat])
    kubelet.admit("pod", COWS)
    kubelet.stop(), service.stop()
    sticks.unplug("cow0"), sticks.unplug("goat0")

    service.start()
    service.wait_for_log(message=WAITING, lacking=f"'{cow}' of {COWS}")
    assert systemd.take() is None
    sticks.plug("cow0")
    systemd.wait_for_ready()
    assert not service.logs(message=GAVE_UP)
    kubelet.start()
    assert kubelet.wait_for_list(COWS, [cow]).lists[0].devices[0].health == "Healthy"


def test_ready_does_not_wait_for_the_dra_driver(service, sticks, folder):
    """The API server may be a pod of the kubelet that waits."""
    sticks.plug("cow0")
    with contextlib.closing(NotifySocket(f"@{folder}")) as systemd:
        service.environment["NOTIFY_SOCKET"] = systemd.address
        service.environment["DEVHERD_KUBECONFIG"] = str(folder / "not-written-yet")
        service.configure(resources=[sticks.rule("cow", api="dra")]).start()
        systemd.wait_for_ready()
    assert service.report(DISCOVERY)["content"]["resources"][COWS]["api"] == "dra"
    assert not service.status().ready
    assert not service.logs(message=GAVE_UP)


def test_what_never_comes_does_not_keep_the_node_down(service, systemd, monkeypatch):
    content = {"resources": {}, "undecided": [COWS]}
    monkeypatch.setenv("NOTIFY_SOCKET", systemd.address)
    notifier = readiness.SystemdNotifier(service.runtime)
    assert "NOTIFY_SOCKET" not in os.environ

    monkeypatch.setattr(readiness, "_PATIENCE", 0)
    notifier.notify_if_ready()
    assert systemd.take() is None  # Without a scan there is nothing to offer.
    service.runtime.path.mkdir()
    service.runtime.report(DISCOVERY).write_text(json.dumps({"content": content}))
    notifier.notify_if_ready()
    assert systemd.take() == b"READY=1"
    assert not notifier.is_awaited


def test_supervisord_does_not_doze_while_the_boot_waits(monkeypatch):
    """Nothing wakes it when a report is written."""
    monkeypatch.setattr(hooks.poller.PollPoller, "poll", lambda self, timeout: timeout)
    monkeypatch.setattr(hooks, "until_tick", lambda interval: interval)
    poller = hooks._Poller(None)
    assert poller.poll(1) == 1
    poller.stays_brisk = True
    assert poller.poll(1) < 1
