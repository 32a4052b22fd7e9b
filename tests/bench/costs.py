"""The memory and CPU of a process with all its descendants."""

import contextlib
import time
from pathlib import Path

from chassis.process.cgroup import MIB
from tests.bench import timings
from tests.rigs.cgroups import Cgroup
from tests.rigs.procfs import children, proportional_mib


def tree_of(pid):
    return [pid, *(each for child in children(pid) for each in tree_of(child))]


def memory_mib(pid, of_process=proportional_mib):
    return sum(map(of_process, tree_of(pid)))


def peak_charge_mib(node, subject):
    """What a container's limit counts, kernel memory included, after ten kubelet restarts."""
    with (
        contextlib.closing(Cgroup(node.folder, "memory")) as cgroup,
        node.fresh_kubelet(),
        subject.running(node, wrapper=cgroup.wrapper),
    ):
        node.ms_until_offering(len(node.partitions), 0)
        timings.kubelet_restarts(node, 10)
        for resource in node.offering():
            timings.allocations(node, 1, resource)
        return int(cgroup.get("memory.max_usage_in_bytes")) / MIB


def cpu_ms(pid):
    """From each process's CPU clock, which keeps the time of threads that have ended."""
    return sum(time.clock_gettime((~each << 3) | 2) for each in tree_of(pid)) * 1000


def machine_ticks():
    """The CPU time that this machine has used, and what a hypervisor has kept from it."""
    user, nice, system, _, _, irq, softirq, stolen = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return user + nice + system + irq + softirq, stolen


def stolen_percent(since):
    used, stolen = (now - then for now, then in zip(machine_ticks(), since, strict=True))
    return round(100 * stolen / max(used + stolen, 1))


def idle_cpu(pid, seconds):
    """In milliseconds a second."""
    before = cpu_ms(pid)
    time.sleep(seconds)
    return (cpu_ms(pid) - before) / seconds
