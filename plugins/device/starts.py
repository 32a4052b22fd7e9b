"""Never the wrong device: the check before each container start.

The kubelet stores an Allocate answer and replays it at every start, even after a reboot. By then
its host paths may lead to other hardware.
"""

import os
from pathlib import Path

from loguru import logger

from chassis.checkpoint import UnreadableCheckpoint, read_checkpoint
from chassis.files import inode_of
from chassis.text import some_of
from plugins.device.offer import Offer
from plugins.hand_over import Refusal


def check_start(offer: Offer, ids: frozenset[str], plugin_directory: Path) -> None:
    units = offer.units_of(ids)
    own_nodes = {path: inode for unit in units for path, inode in unit.own_nodes.items()}
    device = f"device {some_of(sorted(ids))} of {offer.resource.name}"
    for unit in units:
        if unit.problem and not unit.own_nodes:
            raise Refusal(f"{device} is unhealthy: {unit.problem}")
    paths = _stored_host_paths(offer.resource.name, ids, plugin_directory)
    if paths is None:
        paths = {node.host_path for unit in units for node in unit.nodes}
    for path in sorted(paths):
        node = os.path.realpath(path)
        if node not in own_nodes:
            raise Refusal(f"{path} no longer leads to {device}; delete the pod to allocate afresh")
        # A node made anew may be other hardware that discovery has not told us of yet.
        if own_nodes[node] and own_nodes[node] != inode_of(node):
            raise Refusal(f"{node} has just been replaced and may no longer be {device}")


def _stored_host_paths(resource: str, ids: frozenset[str], directory: Path) -> set[str] | None:
    try:
        checkpoint = read_checkpoint(directory)
    except UnreadableCheckpoint as error:
        logger.warning("cannot read the kubelet's checkpoint; checking presence only", reason=error)
        return None
    answers = [
        allocation.answer
        for allocation in (checkpoint.allocations if checkpoint else ())
        if allocation.resource == resource and allocation.ids == ids
    ]
    return {spec.host_path for answer in answers for spec in answer.devices} if answers else None
