"""Which rules are for this node."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from discovery.hardware.view import Hardware
from discovery.rules.rule import Finding, Policy, Proposal, Rule
from discovery.rules.unit import Unit

_UNKNOWN = "the node's labels are not known yet, so it offers only what it has offered before"


@dataclass(frozen=True)
class ThisNode:
    labels: Mapping[str, str] | None = None  # None if they are unknown
    # What it has offered, by resource: the number of IDs by the name of each unit that we
    # remember, and the IDs that the kubelet knows.
    remembered: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    known: Mapping[str, Set[str]] = field(default_factory=dict)

    @cached_property
    def offered(self) -> dict[str, Set[str]]:
        """Names or IDs, by resource."""
        return {**self.known, **{name: each.keys() for name, each in self.remembered.items()}}

    def knows(self, rule: Rule) -> bool:
        return any(map(rule.covers, self.offered))

    def has_offered(self, resource: str, unit: Unit) -> bool:
        return self._ids_offered(resource, unit) > 0

    def as_offered(self, proposal: Proposal) -> Proposal:
        """With no more shares than it had."""
        unit = proposal.unit
        if not (count := self._ids_offered(proposal.resource, unit)):
            # A USB set that is not offered leaves its devices to the sets that are.
            return replace(proposal, unit=replace(unit, pairing=frozenset()))
        aliases = {"as_sibling": unit.as_sibling, "as_twin": unit.as_twin}
        cut: dict[str, Any] = {k: a and replace(a, ids=a.ids[:count]) for k, a in aliases.items()}
        return replace(proposal, unit=replace(unit, ids=unit.ids[:count], **cut))

    def _ids_offered(self, resource: str, unit: Unit) -> int:
        counts, known = self.remembered.get(resource, {}), self.known.get(resource, set())
        names = (each.name for each in (unit, unit.as_sibling, unit.as_twin) if each)
        count = max(counts.get(name, 0) for name in names)
        return count or len(list(takewhile(known.__contains__, unit.ids)))


class SetAside(NamedTuple):
    rule: Rule
    reason: str
    waits: bool  # for the labels. Otherwise it is for other nodes.


def set_aside(rule: Rule, labels: Mapping[str, str] | None) -> SetAside | None:
    """None if the rule is for a node with these labels."""
    if labels is None:
        return SetAside(rule, _UNKNOWN, waits=True) if rule.policy.node_selector else None
    unmet = [
        f"{key} is '{labels[key]}', not '{wanted}'" if key in labels else f"it has no label {key}"
        for key, wanted in rule.policy.node_selector
        if labels.get(key) != wanted
    ]
    reason = f"its nodeSelector does not match this node: {'; '.join(unmet)}"
    return SetAside(rule, reason, waits=False) if unmet else None


def as_on(node: ThisNode, rule: Rule) -> Rule | None:
    """What is left of the rule there."""
    if (aside := set_aside(rule, node.labels)) is None or (aside.waits and rule.only_reserves):
        return rule
    if not aside.waits:
        return None
    is_new = not node.knows(rule)

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        for each in rule.evaluate(hardware):
            if isinstance(each, Proposal):
                yield node.as_offered(each)
            elif not is_new:
                yield each

    # It may turn out to be for other nodes, so it lifts no check meanwhile.
    policy = rule.policy._replace(allows_host_use=False, allows_overlap=False)
    waiting = replace(
        rule,
        evaluate=evaluate,
        policy=policy,
        was_offered=node.has_offered,
        expected_units=0,
        further_demands=aside.reason,
    )
    if not is_new:
        return waiting
    # Nor does it start a plugin, a helper or the driver.
    policy = Policy(node_selector=policy.node_selector)
    return replace(waiting, policy=policy, could_give=lambda _: False)
