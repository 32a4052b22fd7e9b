"""Times in milliseconds, taken at the kubelet's end."""

import itertools
import os
import signal
import time

import pyudev

from chassis.names import PLUGINS, process_name
from chassis.settings import RuntimeDirectory
from devherd.keeper.supervisord import Supervisord
from protos import deviceplugin_pb2 as api
from tests.bench.node import rest, unplug
from tests.bench.subjects import RUNTIME

# A device that leaves three times in 3 s is held back, which is not what we are timing.
_PER_PARTITION = 1.6
# Plugins back off from a kubelet that does not last a second, and supervisord from many kills.
_KUBELET_LIFE = 0.3
_BETWEEN_KILLS = 0.6


def _replugs(node, partitions, samples, ms_until):
    unplugs, replugs = [], []
    for partition in itertools.islice(itertools.cycle(partitions), samples):
        rest(max(_PER_PARTITION / len(partitions) - 0.15, 0.15))
        since = time.monotonic()
        unplug(partition)
        unplugs.append(ms_until("remove", since))
        node.udevd.settle()
        rest()
        since = time.monotonic()
        partition.plug()
        replugs.append(ms_until("add", since))
        node.udevd.settle()
    return unplugs, replugs


def udevds_announcements(node, samples):
    """With no plugin running."""
    monitor = pyudev.Monitor.from_netlink(pyudev.Context())
    monitor.filter_by("block")
    monitor.start()
    heard = []

    def on_event(device):
        if device.sys_name.startswith(f"{node.disk.node.name}p"):
            heard.append(time.monotonic())

    def ms_until(action, since):
        while not heard or heard[-1] < since:
            time.sleep(0.02)
        return (heard[-1] - since) * 1000

    # A thread, like the kubelet's reader: the call that unplugs may return after the event.
    observer = pyudev.MonitorObserver(monitor, callback=on_event)
    observer.start()
    try:
        return _replugs(node, node.partitions * 8, samples, ms_until)
    finally:
        observer.stop()


def replugs(node, samples, partitions=None):
    whole = len(node.offering())

    def ms_until(action, since):
        return node.ms_until_offering(whole - (action == "remove"), since)

    return _replugs(node, partitions or node.partitions, samples, ms_until)


def kubelet_restarts(node, samples):
    """From when the new kubelet, which has been down for a moment, starts to make its socket."""
    whole, times = len(node.offering()), []
    for _ in range(samples):
        rest(_KUBELET_LIFE)
        node.kubelet.stop()
        rest(_KUBELET_LIFE + whole * 0.005)
        node.kubelet.start()
        times.append(node.ms_until_offering(whole, node.kubelet.serving_since))
    return times


def allocations(node, samples, resource=None):
    connection = node.offering()[resource or min(node.offering())]
    device_id = node.kubelet.manager.healthy(connection.resource)[0]
    request = api.AllocateRequest(container_requests=[{"devices_ids": [device_id]}])
    times = []
    for _ in range(samples):
        rest(0.002)
        since = time.monotonic()
        connection.plugin.Allocate(request, timeout=30)
        times.append((time.monotonic() - since) * 1000)
    return times


def kills(node, samples):
    """Until every resource of the killed process is listed again."""
    whole, times = len(node.offering()), []
    for resource in itertools.islice(itertools.cycle(sorted(node.offering())), samples):
        rest(_BETWEEN_KILLS)
        programs = Supervisord(RuntimeDirectory(RUNTIME)).programs()
        pid = (programs.get(PLUGINS) or programs[process_name(resource)]).pid
        assert pid
        lost = node.offering() if PLUGINS in programs else {resource: node.offering()[resource]}
        rest()
        since = time.monotonic()
        os.kill(pid, signal.SIGKILL)

        def is_back(lost=lost):
            return not any(each.is_open for each in lost.values()) and len(node.offering()) == whole

        times.append(node.ms_until(is_back, since))
    return times
