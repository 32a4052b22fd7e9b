"""The memory and CPU of a process with all its descendants."""

import time

from tests.rigs.procfs import children, proportional_mib


def tree_of(pid):
    return [pid, *(each for child in children(pid) for each in tree_of(child))]


def memory_mib(pid):
    return sum(map(proportional_mib, tree_of(pid)))


def cpu_ms(pid):
    """From each process's CPU clock, which keeps the time of threads that have ended."""
    return sum(time.clock_gettime((~each << 3) | 2) for each in tree_of(pid)) * 1000


def idle_cpu(pid, seconds):
    """In milliseconds a second."""
    before = cpu_ms(pid)
    time.sleep(seconds)
    return (cpu_ms(pid) - before) / seconds
