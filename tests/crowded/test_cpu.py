"""Short of CPU, or without any for a while, it is late and gets there."""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chassis.names import DISCOVERY
from chassis.process import watchdog
from tests.rigs import crowds, kubelet_faults
from tests.rigs.cgroups import Cgroup
from tests.rigs.hangs import freeze
from tests.rigs.herd import COWS, Herd, herd_in
from tests.rigs.procfs import children
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

# How long a fault lasts. It is the fault's own length, not a wait for some outcome.
LONGER_THAN_THE_WATCHDOG_WAITS = watchdog.TIMEOUT + 6


@pytest.mark.parametrize(
    ("isolation", "count", "millicores"), [("shared", 128, 150), ("resource", 16, 100)]
)
def test_it_converges_and_warns(service, kubelet, new_cgroup, isolation, count, millicores):
    (cpu := new_cgroup("cpu")).limit_cpu(millicores)
    service.configure(devices=crowds.resources(count), isolation=isolation)
    service.start(wrapper=cpu.wrapper)
    crowds.wait_for_lists(kubelet, count, timeout=200)
    for _ in range(2):
        kubelet.restart()
        assert service.http("/healthz")[0] == 200
        crowds.wait_for_lists(kubelet, count, timeout=200)
    service.wait_until_ready()
    service.wait_for_log(message="devherd is short of CPU")
    assert not service.logs(message="process exited")
    cpu.limit_cpu(None)
    service.wait_for_status(lambda status: "CPU" not in str(status.warnings), "it to clear")


def test_a_resource_that_is_not_registered_is_not_published_again(service, kubelet, sticks):
    herd = Herd(service, kubelet, sticks).start("--log-level", "debug")

    def readings():
        return len(service.logs(method="PodResourcesLister/List", message="call answered"))

    def sequence():
        return service.report(DISCOVERY)["content"]["resources"][COWS]["sequence"]

    with kubelet_faults.refusing(kubelet, COWS):
        before = sequence()
        kubelet_faults.end_stream(kubelet, COWS)
        service.wait_for_status(lambda status: not status.ready, "the loss")
        enough = readings() + 3
        wait_until(lambda: readings() >= enough, "three readings")
        assert sequence() == before
    herd.assert_healed()


def test_resources_that_pods_hold_register_first(service, kubelet):
    service.configure(devices=crowds.resources(64), isolation="shared").start().wait_until_ready()
    kubelet.admit("holder", held := resource("r9"))  # the last by name
    service.stop()
    kubelet.restart()
    service.start().wait_until_ready()
    assert held in [each.resource for each in kubelet.manager.connections[:32]]


@contextlib.contextmanager
def _in_freezer(herd, folder):
    with contextlib.closing(Cgroup(folder, "freezer")) as freezer:
        herd.start(wrapper=freezer.wrapper)
        try:
            yield freezer.frozen
        finally:
            herd.service.stop()


@contextlib.contextmanager
def _under_sigstop(herd, folder):
    @contextlib.contextmanager
    def stopped():
        tree = [herd.service.process.pid, *children(herd.service.process.pid)]
        for pid in tree:
            freeze(pid)
        try:
            yield
        finally:
            for pid in tree:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    herd.start()
    yield stopped


def _put_last_in_line(pid, behind):
    """A beat takes so little that a fair share, or a CPU to itself, would be enough for it."""
    threads = [int(each) for each in os.listdir(f"/proc/{pid}/task")]
    for each in (*threads, *behind):
        os.sched_setaffinity(each, {max(os.sched_getaffinity(0))})
    for each in threads:
        os.sched_setscheduler(each, os.SCHED_IDLE, os.sched_param(0))


@contextlib.contextmanager
def _with_a_starved_plugin(herd, folder):
    """Greedy neighbours take what little CPU its cgroup has."""

    @contextlib.contextmanager
    def starved():
        pid = herd.service.pid(COWS)
        pulse = herd.service.runtime.pulse(pid)
        greedy = [
            subprocess.Popen(["sh", "-c", "read _; while :; do :; done"], stdin=subprocess.PIPE)
            for _ in range(32)
        ]
        try:
            for each in (pid, *(each.pid for each in greedy)):
                cpu.set("cgroup.procs", each)
            _put_last_in_line(pid, behind=[each.pid for each in greedy])
            cpu.set("cpu.cfs_period_us", 1_000_000)
            cpu.limit_cpu(1)
            for each in greedy:
                each.stdin.close()
            yield
            wait_until(
                lambda: time.time() - pulse.stat().st_mtime > LONGER_THAN_THE_WATCHDOG_WAITS,
                "a long silence",
                120,
            )
        finally:
            for each in greedy:
                each.kill()
            cpu.limit_cpu(None)
            for each in greedy:
                each.wait()

    with contextlib.closing(Cgroup(folder, "cpu")) as cpu:
        herd.start()
        try:
            yield starved
        finally:
            herd.service.stop()


def test_the_watchdog_spares_a_frozen_tree_and_a_starved_process(new_cgroup, folder):
    def outlasts(setting):
        own = folder / setting.__name__[1:6]
        with herd_in(own) as herd, setting(herd, own) as fault:
            pids = herd.service.pids()
            with fault():
                herd.plug(COWS)
                time.sleep(LONGER_THAN_THE_WATCHDOG_WAITS)
            herd.assert_healed()
            assert herd.service.http("/healthz")[0] == 200
            assert herd.service.pids() == pids

    new_cgroup("freezer")  # Leaves the test out where there is none.
    with ThreadPoolExecutor() as pool:
        list(pool.map(outlasts, (_in_freezer, _under_sigstop, _with_a_starved_plugin)))
