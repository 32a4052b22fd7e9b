"""Faults on the devices' side. A partition's time includes the kernel's and udevd's."""

import contextlib

from chassis.names import DISCOVERY
from devherd.demo.kubelet import Rejected
from tests.rigs import uevents
from tests.rigs.hangs import frozen
from tests.rigs.waiting import wait_until
from tests.soak.faults import fault
from tests.soak.world import resource_of


def _toggling(name, kind, plugged, weight):
    @fault(name, goal=0.01, weight=weight, anytime=True)
    def steps(world):
        device = world.choose_device(getattr(world, kind), plugged=plugged)
        yield
        world.toggle(device)


_toggling("a partition is unplugged", "partitions", True, 70)
_toggling("a partition is replugged", "partitions", False, 70)
_toggling("a path is unplugged", "sticks", True, 70)
_toggling("a path is replugged", "sticks", False, 70)


def _any_partition(world):
    return world.choose_device(world.partitions, plugged=world.chance.random() < 0.5)


def _settled_pair(world):
    """A partition that is plugged and one that is not."""
    spare = world.choose_device(world.partitions, plugged=False)
    partition = world.choose_device([p for p in world.partitions if p is not spare], plugged=True)
    world.wait_for_truth()
    return partition, spare


def _swap_labels(partition, spare):
    label = spare.label
    spare.relabel(partition.label, announce=False)
    partition.relabel(label)


@fault("a device flaps", goal=None, weight=10)
def flap(world):
    device = world.choose_device(world.sticks + world.partitions, plugged=True)
    for _ in range(5):
        world.wait_for_truth()  # Or the changes would be coalesced, and nothing seen to flap.
        world.toggle(device)
    world.wait_for_truth()
    yield
    device.plug()


@fault("a partition is relabelled", goal=1, weight=20)
def relabel(world):
    pair = _settled_pair(world)
    yield
    _swap_labels(*pair)


@fault("held hardware is relabelled; its pod leaves", goal=None, weight=8, alone=True)
def held_hardware(world):
    partition, spare = _settled_pair(world)
    world.kubelet.admit("holder", former := resource_of(partition))
    _swap_labels(partition, spare)
    wait_until(lambda: not any(world.published()[former].values()), f"{former} to be withdrawn")
    with contextlib.suppress(Rejected):
        world.kubelet.admit("second", resource_of(partition))
    assert "second" not in world.kubelet.pods, "two pods hold one partition"
    yield
    world.kubelet.delete_pod("holder")


@fault("other hardware takes a syspath", goal=1, weight=20)
def other_hardware(world):
    old = world.choose_device(world.partitions, plugged=True)
    stream = world.kubelet.manager.connection(resource_of(old))
    lists = len(stream.lists)
    yield
    world.partitions[world.partitions.index(old)] = old.replace(old.label)
    yield lambda: len(stream.lists) > lists or not stream.is_open


@fault("a label's twin comes and goes", goal=None, weight=10, alone=True)
def twin_label(world):
    incumbent = world.choose_device(world.partitions, plugged=True)
    world.wait_for_truth()
    disk = world.chance.choice(world.disks)
    twin = disk.plug(incumbent.label)
    world.service.wait_for_warning(name := resource_of(incumbent).partition("/")[2])
    assert incumbent.is_reached_by(world.kubelet.admit("pod", resource_of(incumbent)).answer)
    world.kubelet.delete_pod("pod")
    yield
    twin.unplug()
    del disk.partitions[twin.number]
    yield lambda: name not in str(world.service.report(DISCOVERY)["content"]["warnings"])


@fault("two disks swap kernel names under a pod", goal=None, weight=4, alone=True)
def swap_kernel_names(world):
    partition = world.choose_device(world.partitions, plugged=True)
    world.wait_for_truth()
    world.kubelet.admit("holder", resource_of(partition))
    yield
    world.disks[0].swap_kernel_names_with(world.disks[1])
    world.udevd.settle()
    with contextlib.suppress(Rejected):
        assert partition.is_reached_by(world.kubelet.start_container("holder")), "the other disk"
    yield lambda: world.published() == world.truth
    assert partition.is_reached_by(world.kubelet.start_container("holder"))
    world.kubelet.delete_pod("holder")


@fault("netlink overflows", goal=1, weight=12)
def overflow(world):
    partition = _any_partition(world)
    with uevents.overflowing(world.service.pid(DISCOVERY), world.udevd):
        world.toggle(partition)
        world.udevd.settle()
        yield


@fault("the event monitors are closed", goal=1, weight=12)
def monitors_closed(world):
    partition, pid = _any_partition(world), world.service.pid(DISCOVERY)
    with frozen(pid):
        for group in uevents.groups_heard_by(pid):
            uevents.close_monitor(pid, group)
        world.toggle(partition)
        yield


@fault("udevd restarts", goal=1, weight=10)
def udevd_restart(world):
    partition = _any_partition(world)
    world.udevd.settle()
    world.udevd.stop()
    yield
    world.udevd.start()
    world.toggle(partition)


@fault("a storm of 10,000 events", goal=None, weight=1, alone=True)
def storm(world):
    noisy = world.choose_device(world.partitions, plugged=True)
    marker = world.choose_device([p for p in world.partitions if p is not noisy], plugged=True)
    world.udevd.settle()
    world.udevd.stop()  # It would take a minute over them.
    yield
    uevents.storm(noisy.syspath, 10_000)
    marker.unplug()
    yield
    world.udevd.start()
