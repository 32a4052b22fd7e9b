"""Reading what this node offered before."""

from collections.abc import Iterable
from pathlib import Path

from chassis.checkpoint import UnreadableCheckpoint, read_checkpoint
from discovery.rules.history import History


def read_history(plugin_directory: Path, remembered: Iterable[str]) -> History:
    try:
        checkpoint = read_checkpoint(plugin_directory)
    except UnreadableCheckpoint:
        checkpoint = None
    if checkpoint is None:
        return History(remembered=set(remembered))
    held: dict[str, set[str]] = {}
    for allocation in checkpoint.allocations:
        held.setdefault(allocation.resource, set()).update(allocation.ids)
    # Where pods hold IDs, those are the ones to keep, whatever was listed last.
    return History({**checkpoint.healthy, **held}, held.keys(), set(remembered))
