"""Never to two owners: which rule gets a device that several match."""

import posixpath
import re
from collections.abc import Iterator

from discovery.rules.base import Candidate

_USB_DEVICE = re.compile(r"/\d+-[\d.]+$")


class Claims:
    """Claims overlap on a node, and also where one device lies below another.

    A disk's node writes to its partitions, and a USB device's bus node can reset its tty.
    """

    def __init__(self) -> None:
        self._owners: dict[str, Candidate] = {}  # by node or syspath
        self._owners_below: dict[str, Candidate] = {}  # by syspath

    def rival_of(self, candidate: Candidate) -> tuple[Candidate, str] | None:
        """An earlier candidate that has some of this one's hardware, and a name for that."""
        for node in _exclusive_nodes(candidate):
            # Within a resource, the catalog settles who has a node.
            if (owner := self._owners.get(node)) and owner.resource != candidate.resource:
                return owner, node
        for syspath in sorted(candidate.unit.syspaths) if candidate.rule.yields_to_others else ():
            owners = (self._owners.get(each) for each in (syspath, *ancestors(syspath)))
            if owner := next(filter(None, owners), self._owners_below.get(syspath)):
                return owner, posixpath.basename(syspath)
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
