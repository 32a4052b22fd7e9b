"""All that is known about a pod and the nodes, and the verdict that is drawn from it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from chassis.text import some_of, suggestion
from devherd.fleet.answers import IdleRule, Resource, Status
from devherd.fleet.kubectl import Object


@dataclass
class Case:
    """A kind of object is None if the user may not read it. Objects are by name."""

    pod: Object
    nodes: dict[str, Object]
    statuses: dict[str, list[Status]]  # by node, one for each release that answered
    silent: set[str] = field(default_factory=set)  # nodes with a release that did not
    events: list[Object] = field(default_factory=list)
    claims: dict[str, Object] | None = None  # ResourceClaims, by namespace/name
    device_classes: dict[str, Object] | None = None
    volume_claims: dict[str, Object] | None = None  # of the pod's namespace
    volumes: dict[str, Object] | None = None
    storage_classes: dict[str, Object] | None = None
    neighbours: dict[str, list[Object]] = field(default_factory=dict)  # some nodes' live pods

    def resources_on(self, node: str) -> list[Resource]:
        return [each for status in self.statuses.get(node, ()) for each in status.resources]

    @cached_property
    def known_names(self) -> set[str]:
        """Of resources on any node. A rule with no device gives its placeholders as they are."""
        statuses = [each for on_node in self.statuses.values() for each in on_node]
        idle = (r for s in statuses for r in s.rules_matching_nothing + s.rules_for_other_nodes)
        offered = {each.name for status in statuses for each in status.resources}
        return offered | {each.resource for each in idle if each.resource}


@dataclass
class Verdict:
    asks: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)  # that hold on any node
    notes: list[str] = field(default_factory=list)
    # By node: what keeps the pod from its devices there, and what keeps it off the node itself.
    shortages: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    exclusions: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # By resource, the nodes on which its rule finds no device.
    unmatched: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    is_about_devherd: bool = False  # The pod asks for something that devherd offers.
    is_wanting: bool = False  # A cause is found.


def overlaps(name: str, other: str) -> bool:
    """Whether they can mean one resource. Either may have a `*` or a placeholder."""
    return _covers(name, other) or _covers(other, name)


def _covers(pattern: str, name: str) -> bool:
    parts = re.split(r"\{[^}]*\}|\*", pattern)
    return bool(re.fullmatch(".+".join(map(re.escape, parts)), name))


def idle_rules(
    case: Case, node: str, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[IdleRule, bool]]:
    """The node's rules that would give such a resource, and whether each applies to the node."""
    statuses = case.statuses.get(node, ())
    for status in statuses:
        yield from ((r, True) for r in status.rules_matching_nothing if is_wanted(r.resource or ""))
    # One name can have a rule for this node, and others for other nodes.
    if not any(is_wanted(each.name) for each in case.resources_on(node)):
        for status in statuses:
            others = status.rules_for_other_nodes
            yield from ((each, False) for each in others if is_wanted(each.resource or ""))


def advice(name: str, known: set[str]) -> str:
    """Names under one domain are much alike, so what follows it is compared first."""
    by_ending = {each.rpartition("/")[2]: each for each in sorted(known)}
    if meant := suggestion(name.rpartition("/")[2], by_ending):
        return f"; did you mean {by_ending[meant]}?"
    return f"; there are {some_of(sorted(known), 8)}" if known else ""
