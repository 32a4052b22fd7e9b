"""Reading what this node offered before."""

from collections.abc import Set
from pathlib import Path

from chassis.kubelet.checkpoint import Checkpoint, UnreadableCheckpoint, read_checkpoint
from discovery.rules.context import History


def read_history(plugin_directory: Path, remembered: Set[str]) -> History:
    try:
        checkpoint = read_checkpoint(plugin_directory) or Checkpoint([], {})
    except UnreadableCheckpoint:
        return History(remembered=remembered)
    held: dict[str, set[str]] = {}
    for allocation in checkpoint.allocations:
        held.setdefault(allocation.resource, set()).update(allocation.ids)
    # Where pods hold IDs, those are the ones to keep, whatever was listed last.
    return History({**checkpoint.healthy, **held}, held.keys(), remembered)
