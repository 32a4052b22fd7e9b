"""Messages from discovery are lost, wait for a stalled subscriber, or start anew."""

import contextlib
import os
import signal

import pytest

from chassis.bus import CATALOG_TOPIC, QUEUE_LENGTH
from chassis.kubelet.api import HEALTHY
from chassis.names import DISCOVERY, KEEPER, PLUGINS
from tests.rigs.hangs import freeze
from tests.rigs.herd import COWS, GOATS, Herd
from tests.rigs.lossy_bus import LossyBus
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

GAP = "gap on the bus; asking for a replay"


@pytest.fixture
def herd(service, kubelet, sticks):
    return Herd(service, kubelet, sticks).start()


@pytest.fixture
def bus(herd, service):
    with contextlib.closing(LossyBus(service)) as made:
        made.capture(COWS)
        yield made


def was_always_healthy(connection):
    return all({d.health for d in each.devices} == {HEALTHY} for each in connection.lists)


def wait_for_gaps(service, topic, count):
    wait_until(
        lambda: service.metric("devherd_bus_gaps_total", topic=topic) == count,
        f"{count} gaps to be counted",
    )


def test_a_lost_message_is_made_up_for_even_if_it_was_the_last(herd, service, bus):
    cows, goats = herd.wait_for_truth(COWS), herd.wait_for_truth(GOATS)
    bus.lose(COWS)
    herd.plug(COWS)
    bus.wait_until_lost(COWS)
    herd.plug(COWS)
    herd.wait_for_truth(COWS)
    wait_for_gaps(service, COWS, 1)

    bus.lose(COWS, 2)  # The last message, and its first replay too.
    herd.plug(COWS)
    bus.wait_until_lost(COWS)
    assert herd.wait_for_truth(COWS) is cows
    wait_for_gaps(service, COWS, 2)

    assert len(service.logs(message=GAP, resource=COWS, reason="messages were lost")) == 2
    assert was_always_healthy(cows)
    assert (goats.is_open, len(goats.lists)) == (True, 1)
    assert service.metric("devherd_bus_gaps_total", topic=GOATS) == 0
    herd.assert_healed()


def test_a_plugin_that_hears_nothing_keeps_serving_and_says_it_is_stale(
    herd, service, kubelet, bus
):
    cows = herd.wait_for_truth(COWS)
    bus.cut(COWS)
    stale = f"{COWS}: discovery is silent; serving the last known state"
    service.wait_for_status(lambda status: status.problems == [stale], "staleness")
    assert kubelet.admit("pod", COWS).answer.devices
    assert (cows.is_open, len(cows.lists)) == (True, 1)
    herd.plug(COWS)
    bus.mend(COWS)
    herd.assert_healed()


def test_a_plugin_that_fell_behind_is_not_taken_for_displaced(herd, service, bus):
    cows, readings = herd.wait_for_truth(COWS), []
    bus.cut(COWS)
    herd.plug(COWS)
    service.wait_for_status(lambda status: not status.ready, "the lag to be admitted")
    herd.kubelet.before_list = readings.append
    wait_until(lambda: len(readings) >= 2, "discovery to see the kubelet's list lag twice")
    assert not service.status().ready
    bus.mend(COWS)
    herd.assert_healed()
    assert cows.is_open


def test_a_resource_is_served_although_the_news_of_it_was_lost(service, kubelet, disk):
    disk.plug("db_0")
    service.configure(partitions=[{"matcher": "db_(.*)"}]).start()
    kubelet.wait_for_list(resource("part-0"), ["0"])
    with contextlib.closing(LossyBus(service)) as bus:
        bus.capture(PLUGINS if service.isolation == "shared" else KEEPER, CATALOG_TOPIC)
        bus.lose(CATALOG_TOPIC)
        disk.plug("db_1")
        kubelet.wait_for_list(resource("part-1"), ["1"])
        wait_for_gaps(service, CATALOG_TOPIC, 1)
        disk.plug("db_2")
        kubelet.wait_for_list(resource("part-2"), ["2"])
        assert kubelet.admit("db", resource("part-1")).answer.devices


def test_a_stalled_subscriber_overflows_only_its_own_queue(service, kubelet, sticks):
    herd = Herd(service, kubelet, sticks)
    # Messages so large that the kernel's buffer takes only a few.
    service.configure(resources=[sticks.rule("cow", shares=1000), sticks.rule("goat")]).start()
    service.wait_until_ready()
    cows, goats = kubelet.manager.connection(COWS), herd.wait_for_truth(GOATS)

    def units():
        return service.report(DISCOVERY)["content"]["resources"][COWS]["units"]

    freeze(pid := service.pid(COWS))
    for _ in range(2 * QUEUE_LENGTH):
        herd.plug(COWS)
        wait_until(lambda: len(units()) == len(herd.truth[COWS]), "the change to be published")
    herd.plug(GOATS)
    if service.pid(GOATS) != pid:
        herd.wait_for_truth(GOATS)
    os.kill(pid, signal.SIGCONT)

    assert kubelet.wait_for_list(COWS, [i for unit in units() for i in unit["ids"]]) is cows
    service.wait_for_log(message=GAP, resource=COWS)
    assert was_always_healthy(cows)
    assert herd.wait_for_truth(GOATS) is goats
    assert not service.logs(message=GAP, resource=GOATS)
    herd.unplug(COWS, "cow0")
    wait_until(lambda: not all(kubelet.devices(COWS).values()), "the next change")
    assert kubelet.admit("pod", COWS).answer.devices


def test_the_kubelet_hears_nothing_of_discoverys_restart_but_what_changed_meanwhile(herd, service):
    herd.unplug(GOATS, "goat0")  # Only the state file will know of it.
    cows, goats = herd.wait_for_truth(COWS), herd.wait_for_truth(GOATS)
    state = service.state_dir / "catalog.json"
    wait_until(
        lambda: state.exists() and state.read_text().count('"gone_since":null') == 1, "the save"
    )
    lists = len(goats.lists)
    freeze(pid := service.pid(DISCOVERY))
    herd.plug(COWS)
    os.kill(pid, signal.SIGKILL)

    herd.wait_for_truth(COWS)
    for topic in (COWS, GOATS, CATALOG_TOPIC):
        wait_for_gaps(service, topic, 1)
    service.wait_for_log(message=GAP, resource=GOATS, reason="discovery restarted")
    service.wait_until_ready()
    assert cows.is_open
    assert was_always_healthy(cows)
    assert (goats.is_open, len(goats.lists)) == (True, lists)
    herd.assert_healed()
