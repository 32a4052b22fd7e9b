"""Finding the kubelet through its plugin watcher, again and again."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from protos.drahealth_pb2 import HEALTHY
from tests.rigs.claims import DRIVER
from tests.rigs.dra_node import DRA, DraNode
from tests.rigs.kubelet import Kubelet
from tests.rigs.plugin_watcher import PluginWatcher, get_info
from tests.rigs.service import Service
from tests.rigs.waiting import wait_until


def assert_serves(node, device):
    """From just two sockets."""
    node.service.wait_until_ready()
    wait_until(lambda: len(node.watcher.sockets()) == 2, node.watcher.sockets)
    wait_until(lambda: len(node.watcher.drivers) == 1, "one registration")
    claim = node.claim("proof", device)
    assert node.container(node.prepare(claim))
    node.unprepare(claim)
    node.driver.health.wait_for(device, HEALTHY)


def test_all_that_is_advertised_is_served_and_nothing_holds_up_get_info(node, cows, api):
    driver = node.driver
    assert (driver.info.type, driver.info.name) == ("DRAPlugin", DRIVER)
    assert list(driver.info.supported_versions) == [
        "v1.DRAPlugin",
        "v1beta1.DRAPlugin",
        "v1.DRAResourceHealth",
        "v1alpha1.DRAResourceHealth",
    ]
    for version in ("v1", "v1beta1"):
        claim = node.claim(version, cows[0])
        assert node.container(driver.prepare(claim, version=version)[claim.uid])
        assert not driver.unprepare(claim, version=version)[claim.uid].error
    for version in ("v1", "v1alpha1"):
        driver.watch_health(version).wait_for(cows[0], HEALTHY)

    claims = [node.claim(f"slow{number}", cow) for number, cow in enumerate(cows)]
    with ThreadPoolExecutor() as threads, api.hanging("resourceclaims") as held:
        calls = [threads.submit(node.prepare, claim) for claim in claims]
        wait_until(lambda: held, "a claim to be asked for")
        assert get_info(driver.socket) == driver.info
        assert not any(call.done() for call in calls)
    assert all(node.container(call.result()) for call in calls)


def test_a_refusal_is_told_and_tried_again_on_new_sockets(node, watcher, service, sticks):
    unit = sticks.plug("cow0")
    watcher.refusal = "no such version"
    node.configure(sticks.rule("cow")).start()
    wait_until(lambda: len(set(watcher.refused)) >= 3, "three attempts")
    assert not watcher.refused[0].exists()
    service.wait_for_status(lambda status: "no such version" in str(status.problems), "the reason")
    assert service.http("/readyz")[0] == 503
    assert "no such version" in str(service.logs(process=DRA, driverName=DRIVER))
    delays = [each["retry_in"] for each in service.logs(process=DRA, cause="refused")]
    assert delays[0] < delays[1]
    watcher.refusal = ""
    assert_serves(node, node.wait_for_units(unit)[unit])


def test_whatever_is_lost_on_the_kubelets_side_comes_back(node, cows, watcher, service, kubelet):
    pid = service.pid(DRA)
    for strike in (
        lambda driver: driver.socket.unlink(),
        lambda driver: Path(driver.endpoint).unlink(),
        lambda driver: shutil.rmtree(watcher.directory, ignore_errors=True),
        lambda driver: watcher.directory.rename(kubelet.root / "aside"),
    ):
        strike(old := node.driver)
        watcher.wait_for_driver(other_than=[old])
        assert_serves(node, cows[0])

    node.driver.reconnect()
    assert_serves(node, cows[0])

    watcher.close()
    kubelet.stop()
    service.wait_for_status(lambda status: not status.ready, "the kubelet to be missed")
    node.restart_kubelet()
    assert_serves(node, cows[0])
    assert service.pid(DRA) == pid


def test_a_long_kubelet_root_gets_the_same_short_name_each_time(folder, api, sticks):
    unit, name = sticks.plug("cow0"), f"{'long' * 12}.example.com"
    kubelet = Kubelet(folder / ("k" * 30))
    with contextlib.ExitStack() as stack:
        kubelet.start()
        stack.callback(kubelet.stop)
        watcher = stack.enter_context(contextlib.closing(PluginWatcher(kubelet.root)))
        watcher.start()
        service = stack.enter_context(contextlib.closing(Service(folder / "devherd", kubelet.root)))
        node = DraNode(service, kubelet, watcher, api).start(sticks.rule("cow"), dra_driver=name)
        first, second = node.driver, node.kill_driver()
        assert second.info.name == name
        assert name not in second.socket.name
        assert first.socket.name.split("-")[:-2] == second.socket.name.split("-")[:-2]
        wait_until(lambda: len(watcher.sockets()) == 2, "the dead one's sockets to be removed")
        assert unit in str(api.slices)


def test_there_is_a_driver_only_while_a_rule_or_a_claim_needs_it(node, api, service, sticks):
    unit = sticks.plug("cow0")
    node.start(sticks.rule("cow"), api="device-plugin")
    assert (service.pid(DRA), api.calls, node.watcher.sockets()) == (None, [], set())

    node.configure(sticks.rule("cow"))
    node.prepare(claim := node.claim("last", node.wait_for_units(unit)[unit]))
    node.configure(sticks.rule("goat"), api="device-plugin")
    wait_until(lambda: not node.pool(), "the device to be withdrawn")
    node.unprepare(claim)
    wait_until(lambda: not service.pid(DRA), "the driver to go")
    assert not node.watcher.sockets()
