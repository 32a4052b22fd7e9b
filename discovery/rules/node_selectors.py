"""Which rules are for this node."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from discovery.hardware.view import Hardware
from discovery.rules.rule import Finding, Proposal, Rule

_UNKNOWN = "the node's labels are not known yet, so it offers only what it has offered before"


@dataclass(frozen=True)
class ThisNode:
    labels: Mapping[str, str] | None = None  # None if they are unknown
    # The names and IDs of the units that it has offered, by resource.
    offered: Mapping[str, Set[str]] = field(default_factory=dict)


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
    if not aside.waits or not any(map(rule.covers, node.offered)):
        return None

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        for each in rule.evaluate(hardware):
            if not isinstance(each, Proposal) or each.unit.is_among(
                node.offered.get(each.resource, set())
            ):
                yield each

    return replace(rule, evaluate=evaluate, expected_units=0, further_demands=aside.reason)
