"""`isolation: shared`. The fault tests run in this mode too."""

import json

from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def test_one_process_serves_all_and_restart_renews_one_cycle(service, kubelet, sticks):
    service.configure(resources=[sticks.rule("a"), sticks.rule("b")], isolation="shared").start()
    service.wait_until_ready()
    a, b = (kubelet.wait_for_list(resource(name)) for name in "ab")
    pids = service.pids()
    assert sorted(pids) == ["discovery", "keeper", "plugins"]
    assert run("ps", "-o", "args=", "-p", str(pids["plugins"])).strip() == "devherd: plugins"

    assert "example.com/a: registered again" in service.cli("restart", "a").stdout
    assert kubelet.manager.connection(resource("a")) is not a
    assert (b.is_open, service.pids()) == (True, pids)
    assert [each["pid"] for each in service.cli_json("status")["resources"]] == [
        pids["plugins"]
    ] * 2
    records = map(json.loads, service.cli("logs", "b").stdout.splitlines())
    assert {each.get("resource") for each in records} == {resource("b"), None}

    assert service.cli("restart", "plugins").returncode == 0
    kubelet.wait_for_new_connection(b)
    kubelet.stop()
    service.wait_for_status(lambda status: "waiting for the" in str(status.problems), "the loss")
    assert (
        "no registration to restart: waiting for the kubelet" in service.cli("restart", "a").stderr
    )


def test_resources_come_and_go_within_the_process(service, kubelet, disk):
    disk.plug("db_stays")
    service.configure(partitions=[{"matcher": "db_(.*)"}], forget_after="1ms")
    service.start("--isolation", "shared")
    stays = kubelet.wait_for_list(resource("part-stays"), ["stays"])
    partition = disk.plug("db_goes")
    goes = kubelet.wait_for_list(resource("part-goes"), ["goes"])
    wait_until(lambda: list(service.runtime.path.glob("*goes*")), "its report")
    assert list(kubelet.plugin_directory.glob("*goes*"))
    partition.unplug()
    service.wait_for_log(message="plugin removed", resource=resource("part-goes"))
    wait_until(lambda: not goes.is_open, "its stream to end")
    assert not [*service.runtime.path.glob("*goes*"), *kubelet.plugin_directory.glob("*goes*")]
    partition.plug()
    kubelet.wait_for_list(resource("part-goes"), ["goes"])
    assert stays.is_open
