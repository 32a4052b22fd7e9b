"""Using disks as the host would, and waiting for what devherd makes of that."""

import contextlib
import os
from pathlib import Path

from tests.rigs.guest_hardware import settle
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


@contextlib.contextmanager
def mounted(node):
    point = Path("/run/mounted", os.path.basename(node))
    point.mkdir(parents=True, exist_ok=True)
    run("mkfs.ext4", "-qF", node)
    settle()  # A mount has no event, and the one from mkfs would hide that.
    run("mount", node, point)
    try:
        yield f"the host has {point.name} mounted at {point}"
    finally:
        run("umount", point)


def node_of(image, label="data"):
    wait_until(lambda: os.path.exists(image.link(label)), "the partition's link")
    return os.path.realpath(image.link(label))


def wait_for_problems(service, kubelet, name, wanted):
    """Until the kubelet and the status agree on all of the resource's units.

    `wanted` has a part of each one's problem by ID. "" means Healthy.
    """
    name = resource(name)

    def has_them(status):
        units = [unit for each in status.resources if each.name == name for unit in each.units]
        problems = {unit["name"]: unit["problem"] for unit in units}
        return problems.keys() == wanted.keys() and all(
            part in problems[unit] if part else not problems[unit] for unit, part in wanted.items()
        )

    wait_until(
        lambda: kubelet.devices(name) == {unit: not part for unit, part in wanted.items()},
        lambda: f"{wanted}; {name} is {kubelet.devices(name)}; the status is {service.status()}",
    )
    service.wait_for_status(has_them, f"{name} to have the problems {wanted}")


def wait_for_problem(service, kubelet, name, problem):
    """Likewise for a resource with one unit."""
    (unit,) = wait_for_ids(kubelet, name, 1)
    wait_for_problems(service, kubelet, name, {unit: problem})


def wait_for_ids(kubelet, name, count):
    name = resource(name)
    return wait_until(
        lambda: len(ids := sorted(kubelet.devices(name) or ())) == count and ids,
        lambda: f"{count} IDs of {name}; it is {kubelet.devices(name)}",
    )
