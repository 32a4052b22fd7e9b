"""Each kind of process is killed. The launcher's tests kill supervisord itself."""

import os
import signal

import pytest

from chassis.names import DISCOVERY, KEEPER, PLUGINS
from tests.rigs.hangs import freeze
from tests.rigs.herd import COWS, Herd
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


@pytest.fixture
def herd(service, kubelet, sticks):
    return Herd(service, kubelet, sticks).start()


def test_each_killed_child_is_respawned_and_the_others_are_untouched(herd, service, kubelet):
    for victim in (COWS, DISCOVERY, KEEPER):
        pids, pid = service.pids(), service.pid(victim)
        streams = {name: herd.wait_for_truth(name) for name in herd.truth}
        struck = [name for name in streams if service.pid(name) == pid]
        os.kill(pid, signal.SIGKILL)
        new_pid = service.wait_for_new_pid(victim, pid)
        for name in struck:
            kubelet.wait_for_new_connection(streams.pop(name))
        herd.assert_healed()

        process = service.process_of(victim)
        assert service.pids() == {**pids, process: new_pid}
        assert all(stream.is_open for stream in streams.values())
        assert service.wait_for_log(message="process exited", pid=pid)["respawn_in"] == 0
        wait_until(
            lambda p=process: service.metric("devherd_respawns_total", process=p) == 1, "the count"
        )
    assert len(list(kubelet.plugin_directory.glob("devherd-*"))) == len(herd.truth)


def test_a_plugin_respawned_without_discovery_waits_rather_than_list_nothing(
    herd, service, kubelet
):
    freeze(discovery := service.pid(DISCOVERY))
    os.kill(killed := service.pid(COWS), signal.SIGKILL)
    waiting = f"{COWS}: waiting for discovery"
    if service.isolation == "shared":  # It does not even know which resources there are.
        pid = service.wait_for_new_pid(COWS, killed)
        wait_until(lambda: service.report(PLUGINS).get("pid") == pid, "the new process")
    else:
        service.wait_for_status(lambda status: waiting in status.problems, "the new plugin")
    assert kubelet.devices(COWS) is None
    os.kill(discovery, signal.SIGKILL)
    assert len(herd.wait_for_truth(COWS).lists) == 1
    herd.assert_healed()


def test_a_new_keeper_does_what_fell_due_while_there_was_none(service, kubelet, disk):
    goes = disk.plug("db_goes")
    service.configure(partitions=[{"matcher": "db_(.*)"}], forget_after="1ms").start()
    kubelet.wait_for_list(resource("part-goes"), ["goes"])
    assert list(service.runtime.path.rglob("*goes*"))
    freeze(keeper := service.pid(KEEPER))
    goes.unplug()
    disk.plug("db_comes")
    service.wait_for_log(message="resource withdrawn")
    os.kill(keeper, signal.SIGKILL)
    kubelet.wait_for_list(resource("part-comes"), ["comes"])
    assert kubelet.admit("db", resource("part-comes")).answer.devices
    wait_until(lambda: not list(service.runtime.path.rglob("*goes*")), "the old one to be removed")
