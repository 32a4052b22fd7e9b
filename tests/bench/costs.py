"""The memory and CPU of a process with all its descendants."""

import contextlib
import time

from chassis.memory import MIB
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


def idle_cpu(pid, seconds):
    """In milliseconds a second."""
    before = cpu_ms(pid)
    time.sleep(seconds)
    return (cpu_ms(pid) - before) / seconds
