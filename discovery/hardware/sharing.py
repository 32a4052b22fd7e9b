"""Whether two units that overlap may both be in pods' hands."""

import enum
from typing import NamedTuple

from discovery.hardware.footprints import Overlap


class Terms(NamedTuple):
    """What the config says of sharing a unit."""

    rule: str = ""  # its label
    # A borrowed dialect whose own tool lets several entries have one node. Else empty.
    dialect: str = ""
    has_shares: bool = False
    allows_overlap: bool = False


class Sharing(enum.IntEnum):
    ON_PURPOSE = 0  # Also if they do not overlap.
    # Both are on offer until a pod holds one. A directory would otherwise keep every node in it
    # from all other rules, and a GPU its audio function from the same virtual machine.
    BY_TURNS = 1
    NEVER = 2  # The earlier rule has the hardware.


def sharing(ours: Terms, theirs: Terms, found: list[Overlap]) -> Sharing:
    """Between two units of the config in force."""
    if _has_opted_in(ours, theirs):
        return Sharing.ON_PURPOSE
    return max((_of(ours, theirs, overlap) for overlap in found), default=Sharing.ON_PURPOSE)


def tolerates(holders: Terms, newcomers: Terms, found: list[Overlap]) -> bool:
    """Whether the holders of a unit that is no longer on offer have agreed to such a newcomer."""
    return _has_opted_in(holders, newcomers) or all(
        _both_share(holders, newcomers, overlap) for overlap in found
    )


def _of(ours: Terms, theirs: Terms, overlap: Overlap) -> Sharing:
    is_one_node = overlap.is_same and overlap.ours.node == overlap.theirs.node
    if ours.dialect and ours.dialect == theirs.dialect and is_one_node:
        return Sharing.ON_PURPOSE
    if not overlap.is_direct:
        return Sharing.ON_PURPOSE if _both_share(ours, theirs, overlap) else Sharing.BY_TURNS
    are_borrowed = ours.dialect and theirs.dialect and ours.dialect != theirs.dialect
    if are_borrowed and _both_share(ours, theirs, overlap):
        return Sharing.ON_PURPOSE
    return Sharing.NEVER


def _has_opted_in(ours: Terms, theirs: Terms) -> bool:
    return ours.rule != theirs.rule and (ours.allows_overlap or theirs.allows_overlap)


def _both_share(ours: Terms, theirs: Terms, overlap: Overlap) -> bool:
    """Those who share a disk have not agreed to a stranger on one of its partitions."""
    return ours.has_shares and theirs.has_shares and (overlap.is_same or not overlap.is_direct)
