"""What a kind needs, beside its own keys, to make its rules."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from chassis.names import Api
from discovery.config.section import Offered
from discovery.rules.rule import Policy


@dataclass(frozen=True)
class History:
    """What this node offered before we started, perhaps through another plugin."""

    known: Mapping[str, Set[str]] = field(default_factory=dict)  # the kubelet's IDs, by resource
    held: Set[str] = frozenset()  # resources
    remembered: Set[str] = frozenset()  # the resources in our own state file


@dataclass(frozen=True)
class Context:
    domain: str
    history: History
    numa_hints: bool
    defaults: Policy  # from the top level and the flags

    def policy(self, entry: Offered) -> Policy:
        top = self.defaults
        return Policy(
            Api(entry.api or top.api),
            top.allows_host_use if entry.allow_host_use is None else entry.allow_host_use,
            entry.allow_overlap,
            top.uses_cdi if entry.cdi is None else entry.cdi,
            top.ignores_replug if entry.on_replug is None else entry.on_replug == "ignore",
            top.evict_after if entry.evict_after is None else entry.evict_after,
            tuple(entry.node_selector.items()),
        )
