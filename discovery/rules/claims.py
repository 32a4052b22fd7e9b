"""Never to two owners: which rule gets a device that several match."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from discovery.index import Index
from discovery.model import Notice
from discovery.rules.base import Candidate

_USB_DEVICE = re.compile(r"/\d+-[\d.]+$")


class Rival(NamedTuple):
    """An earlier candidate that has some of another's hardware, and a name for that."""

    owner: Candidate
    what: str


@dataclass(eq=False)
class Claim:
    candidate: Candidate
    rank: tuple[int, str, int]  # The lowest comes first.
    rival: Rival | None = None

    @property
    def is_overruled(self) -> bool:
        return self.rival is not None and self.candidate.rule.yields_to_others

    @property
    def warning(self) -> Notice | None:
        if self.rival is None or self.is_overruled:
            return None
        owner, what = self.rival
        if 1 not in (len(owner.unit.ids), len(self.candidate.unit.ids)):  # Both mean to share it.
            return None
        detail = f"{what} belongs to {owner.resource} too"
        return Notice("two pods can get one device", detail, self.candidate.resource)


class Claims:
    """Claims overlap on a node, and also where one device lies below another.

    A disk's node writes to its partitions, and a USB device's bus node can reset its tty.
    """

    def __init__(self) -> None:
        self._at: Index[str, Claim] = Index()  # by node or syspath
        self._below: Index[str, Claim] = Index()  # by syspath

    def replace(self, gone: list[Claim], new: list[Claim]) -> set[Claim]:
        """Judges anew, and returns, the claims that a chain of overlaps joins to any of these."""
        for claim in new:
            candidate, syspaths = claim.candidate, claim.candidate.unit.syspaths
            self._at.file(claim, (*_exclusive_nodes(candidate), *syspaths))
            self._below.file(claim, (above for each in syspaths for above in ancestors(each)))
        joined = frontier = {*gone, *new}
        while frontier := self._overlapping(frontier) - joined:
            joined |= frontier
        for claim in gone:
            self._at.file(claim, ())
            self._below.file(claim, ())
        joined.difference_update(gone)
        judge(joined)
        return joined

    def _overlapping(self, claims: set[Claim]) -> set[Claim]:
        own = {key for claim in claims for key in self._at.keys_of(claim)}
        above = {key for claim in claims for key in self._below.keys_of(claim)}
        return {*self._at.under(*own, *above), *self._below.under(*own)}


def judge(claims: Iterable[Claim]) -> None:
    """Gives each its rival. No other claim may overlap any of them."""
    owners = _Owners()
    for claim in sorted(claims, key=lambda claim: claim.rank):
        candidate = claim.candidate
        claim.rival = None if candidate.rule.only_reserves else owners.rival_of(candidate)
        if not claim.is_overruled:
            owners.add(candidate)


class _Owners:
    def __init__(self) -> None:
        self._owners: dict[str, Candidate] = {}  # by node or syspath
        self._owners_below: dict[str, Candidate] = {}  # by syspath

    def rival_of(self, candidate: Candidate) -> Rival | None:
        for node in _exclusive_nodes(candidate):
            # Within a resource, the catalog settles who has a node.
            if (owner := self._owners.get(node)) and owner.resource != candidate.resource:
                return Rival(owner, node)
        for syspath in sorted(candidate.unit.syspaths) if candidate.rule.yields_to_others else ():
            owners = (self._owners.get(each) for each in (syspath, *ancestors(syspath)))
            if owner := next(filter(None, owners), self._owners_below.get(syspath)):
                return Rival(owner, posixpath.basename(syspath))
        return None

    def add(self, candidate: Candidate) -> None:
        for key in (*_exclusive_nodes(candidate), *candidate.unit.syspaths):
            self._owners.setdefault(key, candidate)
        for syspath in candidate.unit.syspaths:
            for ancestor in ancestors(syspath):
                if self._owners_below.setdefault(ancestor, candidate) is not candidate:
                    break


def _exclusive_nodes(candidate: Candidate) -> list[str]:
    return [node for node in candidate.unit.own_nodes if node not in candidate.unit.common_nodes]


def ancestors(syspath: str) -> Iterator[str]:
    """Up to the nearest USB device: whoever has a hub does not have what is plugged into it."""
    while syspath.count("/") > 3 and not _USB_DEVICE.search(syspath):
        syspath = syspath.rpartition("/")[0]
        yield syspath
