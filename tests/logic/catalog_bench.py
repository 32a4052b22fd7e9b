"""A catalog with a clock, pods and hand-made units."""

from dataclasses import replace

from discovery.catalog.catalog import Catalog
from discovery.catalog.entries import Memory
from discovery.catalog.holders import Holders
from discovery.hardware.footprints import Footprint, KernelNode, Part
from discovery.hardware.identity import Identity
from discovery.model import Unit
from discovery.rules.base import Candidate, Rule
from discovery.rules.ids import share_ids
from discovery.store import decode, encode

FORGET_AFTER = 3600.0
A, B = "example.com/a", "example.com/b"


class AnyRule(Rule):
    def __init__(self, label, fixed_resource=None):
        self.label, self.fixed_resource = label, fixed_resource
        self.title = fixed_resource or "example.com/{name}"

    def evaluate(self, hardware):
        return []

    def covers(self, resource):
        return self.fixed_resource in (None, resource)


FIRST, SECOND = AnyRule("first"), AnyRule("second")


def reaching(hardware, node=None, place=""):
    node = f"/dev/{node or hardware}"
    return Footprint((Part(Identity(hardware, place), node=node),), {node: KernelNode(1)})


def unit(name, hardware=None, *, shares=1, resource=A, rule=FIRST, node=None, place="", **fields):
    made = Unit(name, share_ids(name, shares), footprint=reaching(hardware or name, node, place))
    return Candidate(resource, rule, replace(made, **fields))


class Bench:
    def __init__(self, *rules, memory=None):
        self.now = 1000.0
        self.pods = {}  # the resource and the ID, by pod
        self.claims = {}  # likewise
        self.on_offer = {}
        self.knows_holders = True
        self._rules = rules or (FIRST, SECOND)
        self._candidates = {}
        self.catalog = Catalog(self._rules, memory or Memory(), forget_after=FORGET_AFTER)

    def find(self, *candidates):
        before = self._candidates
        self._candidates = {r.fixed_resource: [] for r in self._rules if r.fixed_resource}
        for candidate in candidates:
            self._candidates.setdefault(candidate.resource, []).append(candidate)
        names = {*before, *self._candidates}
        return self.wait(0.01, {n for n in names if before.get(n) != self._candidates.get(n)})

    def wait(self, seconds, touched=frozenset()):
        self.now += seconds
        pods, claims = {}, {}
        for holdings, by_id in ((self.pods, pods), (self.claims, claims)):
            for holder, (resource, device_id) in holdings.items():
                by_id.setdefault(resource, {})[device_id] = {holder}
        holders = Holders(self.now, pods, self.on_offer, claims) if self.knows_holders else None
        return self.catalog.update(self._candidates, holders, self.now, touched=touched)

    def restart(self):
        """Follow it with `find` or `wait`."""
        memory = decode(encode(self.catalog.memory, 1e9), 1e9, self.now)
        self.catalog = Catalog(self._rules, memory, forget_after=FORGET_AFTER)

    def units(self, resource=A):
        """By ID."""
        units = self.catalog.listings[resource].units
        by_id = {device_id: each for each in units for device_id in each.ids}
        assert len(by_id) == sum(len(each.ids) for each in units), "an ID is listed twice"
        return by_id

    def health(self, resource=A):
        return {device_id: not each.problem for device_id, each in self.units(resource).items()}

    def nodes(self, device_id, resource=A):
        """Those that a holder of the ID may start on."""
        unit = self.units(resource)[device_id]
        return [] if unit.refusal else list(unit.footprint.nodes)

    def stale(self, resource=A):
        return self.catalog.listings[resource].stale

    def warnings(self):
        return sorted(notice.message for notice in self.catalog.notices)
