"""Reading what this node offered before."""

from collections.abc import Set
from pathlib import Path

from chassis.kubelet.checkpoint import UnreadableCheckpoint, read_allocations, read_healthy
from discovery.rules.context import History


def read_history(plugin_directory: Path, remembered: Set[str]) -> History:
    try:
        allocations, healthy = read_allocations(plugin_directory), read_healthy(plugin_directory)
    except UnreadableCheckpoint:
        return History(remembered=remembered)
    held: dict[str, set[str]] = {}
    for allocation in allocations:
        held.setdefault(allocation.resource, set()).update(allocation.ids)
    # Where pods hold IDs, those are the ones to keep, whatever was listed last.
    return History({**(healthy or {}), **held}, held.keys(), remembered)
