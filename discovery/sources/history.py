"""Reading what this node offered before."""

from collections.abc import Mapping
from pathlib import Path

from chassis.checkpoint import UnreadableCheckpoint, read_checkpoint
from discovery.catalog.entries import Roster
from discovery.rules.history import History


def read_history(plugin_directory: Path, rosters: Mapping[str, Roster]) -> History:
    remembered = {
        resource: [
            entry.unit.pairing
            for entry in sorted(roster.entries.values(), key=lambda e: e.gone_since is not None)
            if entry.unit.pairing
        ]
        for resource, roster in rosters.items()
    }
    try:
        checkpoint = read_checkpoint(plugin_directory)
    except UnreadableCheckpoint:
        checkpoint = None
    if checkpoint is None:
        return History(remembered=remembered)
    held: dict[str, set[str]] = {}
    for allocation in checkpoint.allocations:
        held.setdefault(allocation.resource, set()).update(allocation.ids)
    # Where pods hold IDs, those are the ones to keep, whatever was listed last.
    return History({**checkpoint.healthy, **held}, held.keys(), remembered)
