"""udev-manager's `numaAffinity`: a resource that gives a pod nothing but a NUMA hint."""

from discovery.config.udev_manager import NumaAffinity
from discovery.model import Attributes, Hardware, Unit
from discovery.rules.base import Candidate, Rule


class NumaRule(Rule):
    guard_starts = False

    def __init__(self, entry: NumaAffinity, domain: str) -> None:
        self.label = f"numaAffinity '{entry.name}'"
        self.fixed_resource = self.title = f"{domain}/numa-{entry.name}"
        ids = tuple(str(seat) for seat in range(entry.count))
        attributes = Attributes(numa_node=entry.numa_node)
        unit = Unit(entry.name, ids, numa_node=entry.numa_node, attributes=attributes)
        self._candidate = Candidate(self.title, self, unit)

    def evaluate(self, hardware: Hardware) -> list[Candidate]:
        return [self._candidate]
