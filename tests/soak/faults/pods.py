"""Faults that a pod comes back from: replugs, losses, and what a reboot leaves."""

import contextlib
import itertools

from tests.rigs import claims
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.soak.faults import fault
from tests.soak.world import EVICTING, THROUGH_CDI, resource_of

_numbers = itertools.count()


@contextlib.contextmanager
def _holder(world, among):
    """Yields a pod that the kubelet and the API server have, and its device."""
    device, pod = world.choose_device(among, plugged=True), f"holder{next(_numbers)}"
    world.wait_for_truth()
    admitted = world.kubelet.admit(pod, name := resource_of(device))
    world.api.core.add_pod(pod, admitted.uid)
    world.api.core.wait_for_watches()
    world.service.cli("status")  # It has discovery ask the kubelet now.
    yield pod, next((each for each in world.sticks if each.id in admitted.ids), device)
    world.kubelet.delete_pod(pod)
    world.api.core.remove_pod(pod)
    world.struck = name


@contextlib.contextmanager
def _renumbered(world, pod, partition):
    strangers = partition.renumber()
    world.api.core.wait_for_event(pod, "DeviceRenumbered")
    yield
    for stranger in strangers:
        stranger.discard()


def _was_told(world, pod, reason):
    return lambda: any(each.startswith(reason) for each in world.api.core.told(pod)[-1:])


@fault("a held device is renumbered; its pod is deleted", goal=20, weight=0.3, alone=True)
def renumbered(world):
    with _holder(world, world.partitions) as (pod, partition):
        yield
        with _renumbered(world, pod, partition):
            yield lambda: pod in world.api.core.removed


@fault("a held device is renumbered; its container restarts", goal=None, weight=2, alone=True)
def restarted(world):
    with _holder(world, world.partitions) as (pod, partition), _renumbered(world, pod, partition):
        world.udevd.settle()
        world.wait_for_truth()
        yield
        assert partition.is_reached_by(world.kubelet.start_container(pod))
        yield _was_told(world, pod, "DeviceBack")
        assert pod not in world.api.core.removed


@fault("a held device stays gone; its pod is evicted", goal=None, weight=1, alone=True)
def lost(world):
    with _holder(world, world.devices_of(resource(EVICTING))) as (pod, stick):
        yield
        stick.unplug()
        yield lambda: world.api.core.removed.get(pod) == "evict"


@fault("a held device's CDI spec is removed", goal=None, weight=2, alone=True)
def spec_removed(world):
    with _holder(world, world.devices_of(resource(THROUGH_CDI))) as (pod, stick):
        yield
        for path in list(world.service.cdi_dir.glob("devherd-*")):
            path.unlink(missing_ok=True)
        yield lambda: world.given_by_cdi(world.kubelet.pods[pod].answer) == [stick.number]


@fault("the kubelet has rejected a pod", goal=1, weight=3)
def rejected(world):
    pod, message = f"rejected{next(_numbers)}", f"no healthy devices of {world.choose_resource()}"
    world.api.core.wait_for_watches()
    yield
    world.api.core.add_pod(pod, phase="Failed", reason="UnexpectedAdmissionError", message=message)
    yield lambda: pod in world.api.core.removed


@fault("a pod waits for the DRA driver", goal=1, weight=3, alone=True)
def waiting(world):
    core, pod = world.api.core, f"waiting{next(_numbers)}"
    claims.allocate(world.api, pod, world.dra.free_device())
    spec = {"resourceClaims": [{"name": "device", "resourceClaimName": pod}]}
    core.wait_for_watches()
    yield
    core.add_pod(pod, spec=spec, phase="Pending", containerStatuses=[])
    yield lambda: "annotations" in core.pods[pod]["metadata"]
    wait_until(_was_told(world, pod, "PodNudged"), "its Event")
    core.remove_pod(pod)
