"""The state directory is removed, or writes to it do not end."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from chassis.names import DISCOVERY
from tests.faults.test_kubelet_directory import in_namespace
from tests.plugins.conftest import api, node, watcher  # noqa: F401
from tests.rigs.folders import remove_folder
from tests.rigs.hangs import freeze, frozen
from tests.rigs.herd import COWS, Herd
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

FILES = {"catalog.json", "config.json"}
BLOCKED = "writing to the state directory is slow or blocked"


def wait_for_files(service, names=FILES):
    wait_until(lambda: all((service.state_dir / each).exists() for each in names), f"{names}")


@pytest.fixture
def relabelled(service, kubelet, disk):
    """A pod holds a partition as part-old, which is now part-new."""
    partition = disk.plug("db_old")
    service.configure(partitions=[{"matcher": "db_(.*)"}]).start()
    kubelet.wait_for_list(resource("part-old"), ["old"])
    kubelet.admit("holder", resource("part-old"))
    partition.relabel("db_new")
    kubelet.wait_for_list(resource("part-new"), unhealthy=["new"])
    wait_for_files(service)


def assert_withheld_until_the_holder_goes(service, kubelet, old_pid):
    service.wait_for_new_pid(DISCOVERY, old_pid)
    service.wait_until_ready()
    lists = (each.lists for each in kubelet.manager.connections if "new" in each.resource)
    assert {d.health for each in lists for sent in each for d in sent.devices} == {"Unhealthy"}
    kubelet.delete_pod("holder")
    kubelet.wait_for_list(resource("part-new"), ["new"])


def test_a_removed_directory_is_written_again_with_a_warning(relabelled, service, kubelet):
    shutil.rmtree(service.state_dir, ignore_errors=True)
    service.wait_for_warning("a state file was removed")
    wait_for_files(service)
    assert b"part-old" in (service.state_dir / "catalog.json").read_bytes()
    os.kill(pid := service.pid(DISCOVERY), signal.SIGKILL)
    assert_withheld_until_the_holder_goes(service, kubelet, pid)


def test_if_the_state_is_lost_all_the_same_a_holder_is_traced(relabelled, service, kubelet):
    freeze(pid := service.pid(DISCOVERY))
    for each in (service.state_dir, service.runtime.state_copies):
        remove_folder(each)
    os.kill(pid, signal.SIGKILL)
    assert_withheld_until_the_holder_goes(service, kubelet, pid)


@pytest.mark.parametrize("loss", ["all files", "all files and processes", "the catalog for good"])
def test_a_claimed_partition_stays_withheld(node, service, disk, loss):  # noqa: F811
    def problems():
        status = service.wait_until_ready()
        return [u["problem"] for r in status.resources if "new" in r.name for u in r.units]

    partition = disk.plug("db_old")
    node.start(partitions=[{"matcher": "db_(.*)"}])
    node.prepare(claim := node.claim("holder", node.wait_for_units("old")["old"]))
    partition.relabel("db_new")
    wait_until(lambda: "claim default/holder holds" in str(problems()), "the relabelling")
    catalog = service.state_dir / "catalog.json"
    wait_until(lambda: catalog.exists() and b"part-new" in catalog.read_bytes(), "the state")

    driver, discovery = service.pid("dra"), service.pid(DISCOVERY)
    with frozen(driver):  # Or it would write its file again at once.
        if loss == "the catalog for good":
            freeze(discovery)
            for each in (service.state_dir, service.runtime.state_copies):
                (each / "catalog.json").unlink()
        else:
            shutil.rmtree(service.state_dir, ignore_errors=True)
            service.cli("status")  # Discovery reads the holders for it.
        for pid in {"all files": [], "all files and processes": [driver, discovery]}.get(
            loss, [discovery]
        ):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda pid=pid: pid not in service.pids().values(), "its end")
    wait_for_files(service, {*FILES, "claims.json"})
    assert "claim default/holder holds" in str(problems())
    assert not service.logs(message="unit is healthy", unit="new")
    node.unprepare(claim)
    node.wait_for_units("new")


def test_a_mounted_directory_that_the_host_removes_is_restored_by_a_restart(
    node,  # noqa: F811
    service,
    sticks,
    folder,
):
    (point := folder / "mount point").mkdir()
    service.environment["DEVHERD_STATE_DIR"] = str(point)
    on_host = service.state_dir
    container = in_namespace(f"mkdir -p {on_host}; mount --bind {on_host} '{point}'")
    unit = sticks.plug("cow0")
    node.configure(sticks.rule("cow")).start(wrapper=container).wait_until_ready()
    node.prepare(node.claim("holder", node.wait_for_units(unit)[unit]))
    wait_for_files(service, {*FILES, "claims.json"})

    wait_until(lambda: shutil.rmtree(on_host, ignore_errors=True) or not on_host.exists(), "it")
    assert service.process.wait(30) == 1
    assert service.logs()[-1]["message"] == "exiting so that the state directory is mounted afresh"
    service.start(wrapper=container)
    restored = service.wait_for_log(message="the state was removed; written again")["files"]
    assert set(restored.split(",")) == {*FILES, "claims.json"}
    service.wait_for_status(lambda s: s.driver and s.driver["claims"] == 1 and s.ready, "the claim")

    service.stop()
    remove_folder(on_host)
    service.start(wrapper=container)
    service.wait_for_status(lambda s: s.driver and not s.driver["claims"] and s.ready, "no claim")


@contextlib.contextmanager
def _locked(directory):
    """As by an overlapping instance that hangs."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def test_while_writes_block_it_warns_and_serves_and_the_newest_config_wins(
    service, kubelet, sticks
):
    def stored():
        return json.loads((service.state_dir / "config.json").read_bytes())["text"]

    herd = Herd(service, kubelet, sticks).start()
    wait_for_files(service)
    rules = [sticks.rule("cow"), sticks.rule("goat")]
    with _locked(service.state_dir):
        for minutes in range(1, 9):
            service.configure(resources=rules, forget_after=f"{minutes}m")
            assert service.cli("reload").returncode == 0
        herd.unplug(COWS, "cow0")
        for name in FILES:
            service.wait_for_warning(f"{BLOCKED}: {service.state_dir / name}")
        herd.assert_healed()
        assert service.cli("explain", "cow").returncode == 0
    service.wait_for_status(lambda status: BLOCKED not in str(status.warnings), "it to clear")
    wait_until(lambda: stored() == service.config.read_text(), "the newest config")
    service.stop()
    assert stored() == service.config.read_text()


def test_a_frozen_file_system_holds_up_only_the_prepare(node, service, sticks, disk):  # noqa: F811
    run("mkfs.ext4", "-qF", disk.node)
    service.state_dir.mkdir()
    run("mount", disk.node, service.state_dir)
    with contextlib.ExitStack() as undo:
        undo.callback(run, "umount", "--lazy", service.state_dir)
        undo.callback(service.stop)
        units = [sticks.plug("cow0"), sticks.plug("cow1")]
        names = node.start(sticks.rule("cow")).wait_for_units(*units)
        node.prepare(node.claim("first", names[units[0]]))
        claim, pids = node.claim("second", names[units[1]]), service.pids()
        with ThreadPoolExecutor() as pool:
            run("fsfreeze", "--freeze", service.state_dir)
            try:
                preparing = pool.submit(node.prepare, claim)
                service.wait_for_warning(f"{BLOCKED}: {service.state_dir / 'claims.json'}")
                node.wait_for_units(*units, sticks.plug("cow2"))
            finally:
                run("fsfreeze", "--unfreeze", service.state_dir)
        assert node.container(preparing.result())
        assert service.pids() == pids
