"""A catalog with a clock, pods and hand-made units."""

from dataclasses import replace

import msgspec

from chassis.names import Api
from discovery.catalog.deciding import Decision, decide
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory
from discovery.catalog.stored import StoredMemory
from discovery.hardware.footprints import Footprint, KernelNode, Part
from discovery.hardware.identity import Identity
from discovery.rules.findings import Findings
from discovery.rules.ids import share_ids
from discovery.rules.rule import Candidate, Policy, Rule
from discovery.rules.unit import Unit

FORGET_AFTER = 3600.0
A, B = "example.com/a", "example.com/b"


def any_rule(label, fixed_resource=None, *, dra=False):
    return Rule(
        label=label,
        title=fixed_resource or "example.com/{name}",
        policy=Policy(api=Api.DRA if dra else Api.DEVICE_PLUGIN),
        evaluate=lambda _: [],
        could_give=None if fixed_resource else lambda _: True,
    )


def after_restart(memory, now):
    data = msgspec.json.encode(StoredMemory.of(memory, {}, 1e9))
    return msgspec.json.decode(data, type=StoredMemory).as_memory(1e9, now)


FIRST, SECOND = any_rule("first"), any_rule("second")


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
        self._found = Findings(rules or (FIRST, SECOND))
        self.decision = Decision(memory or Memory())

    @property
    def rule(self):
        return self._found.rules[0]

    def find(self, *candidates):
        self._found.candidates = {name: [] for name in self._found.fixed}
        for candidate in candidates:
            self._found.candidates.setdefault(candidate.resource, []).append(candidate)
        return self.wait(0.01)

    def wait(self, seconds):
        """Returns the resources that changed, came or went."""
        self.now += seconds
        pods, claims = {}, {}
        for holdings, by_id in ((self.pods, pods), (self.claims, claims)):
            for holder, (resource, device_id) in holdings.items():
                by_id.setdefault(resource, {})[device_id] = {holder}
        holders = Holders(self.now, pods, self.on_offer, claims) if self.knows_holders else None
        was, memory = self.decision.listings, self.decision.memory
        self.decision = decide(self._found, memory, holders, self.now, forget_after=FORGET_AFTER)
        now = self.decision.listings
        return {name for name in {*was, *now} if was.get(name) != now.get(name)}

    def restart(self, rule=None):
        """Perhaps with another rule for every candidate. Follow it with `find` or `wait`."""
        self.decision = Decision(after_restart(self.decision.memory, self.now))
        if rule:
            before, self._found = self._found.candidates, Findings([rule])
            for name, candidates in before.items():
                self._found.candidates[name] = [replace(each, rule=rule) for each in candidates]

    def units(self, resource=A):
        """By ID."""
        units = self.decision.listings[resource].units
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
        return self.decision.listings[resource].stale

    def warnings(self):
        return sorted(notice.message for notice in self.decision.notices)
