"""Never the wrong device: whether a container may start with what it was once given.

The kubelet replays an Allocate answer at every start, and a runtime reads a claim's CDI file, even
after a reboot. By then the paths may lead to other hardware. Both APIs ask `refusal_of`.
"""

import contextlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from chassis.kubelet.checkpoint import UnreadableCheckpoint, read_allocations
from chassis.kubelet.owners import ById, owners_by_id
from chassis.settings import Settings
from chassis.state.claims import read_claims
from chassis.state.file import UnusableState
from chassis.state.starts import GivenNode, nameable_nodes
from protos.bus_pb2 import KernelNode, Unit

AFRESH = "delete the pod to allocate afresh"


@dataclass(frozen=True)
class StoredAnswer:
    title: str  # of its devices, for messages
    host_paths: Collection[str]
    pods: Collection[str]  # UIDs
    identities: Collection[str] = ()  # what the IDs led to then, if that was recorded with it
    through_cdi: bool = False

    @cached_property
    def targets(self) -> dict[str, str]:
        """Where each host path leads now."""
        return {path: os.path.realpath(path) for path in sorted(self.host_paths)}


def refusal_of(stored: StoredAnswer, units: Sequence[Unit], settings: Settings) -> str:
    """`units` have the answer's IDs now. Empty if the container may start."""
    for unit in units:
        if why := unit.refusal or (stored.through_cdi and unit.cdi_refusal):
            return f"{stored.title} is unhealthy: {why}"
    if not set(stored.identities) <= {each for unit in units for each in unit.identities}:
        return f"{stored.title} is now other hardware; {AFRESH}"
    own = {path: node for unit in units for path, node in unit.kernel_nodes.items()}
    for path, target in stored.targets.items():
        if target not in own:
            return f"{path} no longer leads to {stored.title}; {AFRESH}"
        if not _is_unchanged(target, own[target]):
            return f"{target} has just been replaced and may no longer be {stored.title}"
    contested = [u for u in units if u.overlapping and not {*u.first_holders} & {*stored.pods}]
    owners = _owners(settings) if contested else {}
    for other in (each for unit in contested for each in unit.overlapping):
        of_resource = owners.get(other.resource, {})
        if pods := {pod for each in other.ids for pod in of_resource.get(each, ())} - {
            *stored.pods
        }:
            held = f"pod {min(pods)} holds some of its hardware through {other.resource}"
            return f"{stored.title} cannot be used: {held}; {AFRESH}"
    return ""


def nodes_given_now(units: Sequence[Unit], stored: StoredAnswer | None) -> tuple[GivenNode, ...]:
    """Without a stored answer, through a CDI spec that follows the units."""
    stored = stored or StoredAnswer("", [n.host_path for unit in units for n in unit.nodes], ())
    targets = set(stored.targets.values())
    nodes = nameable_nodes(unit.kernel_nodes for unit in units)
    return tuple(node for node in nodes if node.path in targets)


def _is_unchanged(path: str, seen: KernelNode) -> bool:
    """A node made anew may be other hardware that discovery has not told us of yet."""
    if not seen.inode:
        return True
    try:
        status = os.stat(path)
    except OSError:
        return False
    return status.st_ino == seen.inode and seen.number in (0, status.st_rdev)


def _owners(settings: Settings) -> ById:
    """From the files, since two pods can be admitted before discovery has heard of either."""
    allocations, claims = [], None
    with contextlib.suppress(UnreadableCheckpoint):
        allocations = read_allocations(settings.plugin_directory)
    with contextlib.suppress(UnusableState):
        claims = read_claims(settings.state_dir)
    return owners_by_id(allocations, (claims or {}).values())
