"""Which rule gets hardware that several match: the first."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from discovery.hardware.footprints import Footprint, FootprintIndex, Overlap, overlaps
from discovery.hardware.sharing import Sharing, sharing
from discovery.rules.rule import Candidate
from discovery.rules.unit import Notice


class Predecessor(NamedTuple):
    """An earlier candidate that has some of another's hardware."""

    candidate: Candidate
    overlap: Overlap
    sharing: Sharing


@dataclass(eq=False)
class Contender:
    candidate: Candidate
    rank: tuple[int, str, int]  # The lowest comes first.
    predecessor: Predecessor | None = None

    @property
    def is_outranked(self) -> bool:
        return self.predecessor is not None and self.predecessor.sharing is Sharing.NEVER

    @property
    def judged(self) -> Candidate:
        if self.predecessor is None or not self.is_outranked:
            return self.candidate
        owner = self.predecessor.candidate
        reason = f"'{owner.unit.name}' of {owner.resource} has this hardware, and comes first"
        if owner.waits:
            reason = f"{owner.rule.label} comes first, and waits for the node's labels"
        unit = replace(self.candidate.unit, outranked=reason)
        return replace(self.candidate, unit=unit, is_held_back=owner.waits)

    @property
    def warning(self) -> Notice | None:
        """Borrowed dialects share a node without a word, which their users may not expect."""
        if self.predecessor is None or self.predecessor.sharing is not Sharing.ON_PURPOSE:
            return None
        owner, overlap, _ = self.predecessor
        both = (owner, self.candidate)
        if owner.resource == self.candidate.resource or not overlap.ours.node:
            return None
        if any(each.rule.policy.allows_overlap for each in both) or all(
            e.terms.has_shares for e in both
        ):
            return None
        detail = f"{overlap.ours.node} belongs to {owner.resource} too"
        return Notice("two pods can get one device", detail, self.candidate.resource)

    @property
    def note(self) -> Notice | None:
        """Both look free until a pod comes."""
        if self.predecessor is None or self.predecessor.sharing is not Sharing.BY_TURNS:
            return None
        ours, theirs = self.candidate.resource, self.predecessor.candidate.resource
        detail = f"while a pod has this or {theirs}, the other is Unhealthy (see allowOverlap)"
        return Notice("two resources reach one device", detail, ours) if ours != theirs else None


class Precedence:
    def __init__(self) -> None:
        self._index: FootprintIndex[Contender] = FootprintIndex()

    def replace(self, gone: list[Contender], new: list[Contender]) -> set[Contender]:
        """Judges anew, and returns, those that a chain of overlaps joins to any of these."""
        for each in new:
            self._index.file(each, each.candidate.unit.footprint)
        joined = frontier = {*gone, *new}
        while frontier := self._near(frontier) - joined:
            joined |= frontier
        for each in gone:
            self._index.file(each, Footprint())
        joined.difference_update(gone)
        for each in sorted(joined, key=lambda each: each.rank):
            each.predecessor = self._predecessor_of(each)
        return joined

    def _near(self, contenders: Iterable[Contender]) -> set[Contender]:
        footprints = (each.candidate.unit.footprint for each in contenders)
        return set().union(*map(self._index.near, footprints))

    def _predecessor_of(self, contender: Contender) -> Predecessor | None:
        """The first that it cannot share with, else the first that it overlaps."""
        ours = contender.candidate
        earlier = (each for each in self._near([contender]) if each.rank < contender.rank)
        found = []
        for other in sorted(earlier, key=lambda each: each.rank):
            theirs = other.candidate
            # Among devices that have one ID, the catalog chooses.
            is_namesake = (theirs.resource, theirs.unit.name) == (ours.resource, ours.unit.name)
            is_reserved = theirs.rule.only_reserves or theirs.waits
            if other.is_outranked or (is_namesake and not is_reserved) or _spares(theirs, ours):
                continue
            if met := overlaps(ours.unit.footprint, theirs.unit.footprint):
                how = sharing(ours.terms, theirs.terms, met)
                # We cannot take turns with another plugin.
                if theirs.rule.only_reserves and not ours.rule.policy.allows_overlap:
                    how = Sharing.NEVER
                found.append(Predecessor(theirs, met[0], how))
        if ours.rule.only_reserves:
            return None
        return max(found, key=lambda each: each.sharing, default=None)


def _spares(earlier: Candidate, later: Candidate) -> bool:
    """What the node has offered stays, as the earlier rule may turn out to be for other nodes."""
    was_offered = earlier.rule.was_offered
    return bool(earlier.waits and was_offered and was_offered(later.resource, later.unit))
