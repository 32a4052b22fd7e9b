"""Each kind of process stops turning. The watchdog takes 10 s, so the cases run side by side."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chassis.names import DISCOVERY, KEEPER
from chassis.process import watchdog
from tests.rigs import machine
from tests.rigs.hangs import freeze, jam_loop, slow_down_reads, state_of
from tests.rigs.herd import COWS, GOATS, herd_in
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def children_are_killed_and_respawned(folder, hang):
    with herd_in(folder) as herd:
        service = herd.start().service
        goats, bystander = herd.wait_for_truth(GOATS), service.pid(GOATS)
        pids = {name: service.pid(name) for name in (COWS, DISCOVERY, KEEPER)}
        for pid in pids.values():
            hang(pid)
        herd.unplug(COWS, "cow0")
        service.wait_for_status(lambda status: not status.ready, "the hang to be admitted")
        for name, pid in pids.items():
            service.wait_for_new_pid(name, pid)
            service.wait_for_log(message="process exited", pid=pid, reason="terminated by SIGKILL")
        herd.assert_healed()
        assert service.http("/readyz")[0] == 200
        assert goats.is_open or bystander == pids[COWS]


def supervisord_takes_the_tree_with_it(folder, hang):
    """Whatever started it starts it again."""
    with herd_in(folder) as herd:
        service = herd.start().service
        children = service.pids().values()
        hang(service.process.pid)
        herd.plug(COWS)
        herd.wait_for_truth(COWS)
        wait_until(lambda: all(state_of(pid) == "Z" for pid in children), "the tree to die")
        assert service.process.wait() == -signal.SIGKILL
        herd.start().assert_healed()


def as_pid_1_supervisord_fails_the_liveness_probe(folder, hang):
    """The kernel keeps even SIGKILL from it, so the kubelet has to do the killing."""
    with herd_in(folder) as herd:
        service = herd.service
        wrapper = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        herd.start(wrapper=wrapper, stderr=subprocess.DEVNULL)
        unshare = service.process.pid
        supervisord = int(Path(f"/proc/{unshare}/task/{unshare}/children").read_text())
        try:
            hang(supervisord)
            code, body = service.http("/healthz")
            assert (code, "does not answer" in body) == (503, True)
        finally:
            os.kill(supervisord, signal.SIGKILL)


def a_spinning_process_is_killed(folder, _):
    spin = (
        "import pathlib, sys, chassis.process.watchdog as w, chassis.settings as s\n"
        "w.TIMEOUT = 1\nw.Pulse(s.RuntimeDirectory(pathlib.Path(sys.argv[1])))\nwhile 1: 0"
    )
    folder.mkdir()
    done = subprocess.run([sys.executable, "-c", spin, folder], check=False, timeout=60)
    assert done.returncode == -signal.SIGKILL


def test_a_stopped_or_stuck_process_of_any_kind_is_replaced(folder):
    cases = [
        (children_are_killed_and_respawned, freeze),
        (children_are_killed_and_respawned, jam_loop),
        (supervisord_takes_the_tree_with_it, freeze),
        (supervisord_takes_the_tree_with_it, jam_loop),
        (a_spinning_process_is_killed, None),
    ]
    if machine.is_private:
        cases.append((as_pid_1_supervisord_fails_the_liveness_probe, jam_loop))
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = [pool.submit(case, folder / str(n), hang) for n, (case, hang) in enumerate(cases)]
    if failures := [run.exception() for run in runs if run.exception()]:
        raise ExceptionGroup("hangs that were not healed", failures)


def test_a_scan_longer_than_the_watchdogs_patience_is_no_hang(service, kubelet, disk, udevd):
    slow = [disk.plug(f"other{number}") for number in range(watchdog.TIMEOUT + 2)]
    slow.append(disk.plug("db_1"))
    udevd.settle()
    records = [f"/run/udev/data/b{(each.syspath / 'dev').read_text().strip()}" for each in slow]
    slow_down_reads(records, 1, service.configure(partitions=[{"matcher": "db_(.*)"}]).start)
    assert len(kubelet.wait_for_list(resource("part-1"), ["1"]).lists) == 1
    assert not service.logs(message="process exited")
