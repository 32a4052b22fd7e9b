"""All the rules of a config, evaluated together."""

import functools
import operator
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from discovery.config.schema import Config
from discovery.model import Hardware, Notice
from discovery.rules.base import Candidate, Finding, Needs, Poll, Rule
from discovery.rules.generic import GenericRule
from discovery.rules.history import History
from discovery.rules.native import NativeRule
from discovery.rules.network import BandwidthRule
from discovery.rules.numa import NumaRule
from discovery.rules.partitions import BatchRule, PartitionsRule
from discovery.rules.rdma import RdmaRule


def _rules_of(config: Config, domain: str, history: History) -> Iterator[Rule]:
    """Borrowed rules come first: they offer what their own tools would, whatever else matches."""
    hints = not config.disable_topology_hints
    for partitions in config.partitions:
        yield PartitionsRule(partitions.matcher, partitions.domain or domain, numa_hints=hints)
    for batch in config.batch_partitions:
        yield BatchRule(batch, batch.domain or domain)
    for bandwidth in config.network_bandwidth:
        yield BandwidthRule(bandwidth, bandwidth.domain or domain)
    for rdma in config.network_rdma:
        yield RdmaRule(rdma, rdma.domain or domain)
    for numa in config.numa_affinity:
        yield NumaRule(numa, numa.domain or domain)
    for device in config.devices:
        yield GenericRule(device, domain, history.known.get(f"{domain}/{device.name}", set()))
    for entry in config.resources:
        yield NativeRule(entry, entry.domain or domain)


@dataclass
class Findings:
    candidates: dict[str, list[Candidate]] = field(default_factory=dict)  # by resource
    notices: set[Notice] = field(default_factory=set)
    polled: set[str] = field(default_factory=set)  # syspaths


class RuleSet:
    def __init__(self, config: Config, history: History | None = None) -> None:
        history = history or History()
        self.domain, self.why_this_domain = config.domain or "", ""
        if config.devices and not config.domain:  # Only they may go without one.
            names = [device.name for device in config.devices]
            self.domain, self.why_this_domain = history.default_domain(names)
        self.rules = list(_rules_of(config, self.domain, history))
        self.needs = functools.reduce(operator.or_, (rule.needs for rule in self.rules), Needs())
        self.need_udevd = any(rule.needs_udevd for rule in self.rules)
        self._results: dict[Rule, list[Finding]] = {}

    def evaluate(self, hardware: Hardware, changed: Set[str] | None = None) -> Findings:
        """`changed` holds the globs and subsystems to look at again. None means everything."""
        findings = Findings()
        owners: dict[str, Candidate] = {}
        for rule in self.rules:
            needs = rule.needs
            if changed is None or needs.globs or not changed.isdisjoint(needs.subsystems):
                self._results[rule] = list(rule.evaluate(hardware))
            if rule.fixed_resource:
                findings.candidates.setdefault(rule.fixed_resource, [])
            for result in self._results[rule]:
                if isinstance(result, Notice):
                    findings.notices.add(result)
                elif isinstance(result, Poll):
                    findings.polled.add(result.syspath)
                elif _claim_nodes(result, owners, findings.notices):
                    findings.candidates.setdefault(result.resource, []).append(result)
        return findings


def _claim_nodes(candidate: Candidate, owners: dict[str, Candidate], notices: set[Notice]) -> bool:
    nodes = [node for node in candidate.unit.own_nodes if node not in candidate.unit.common_nodes]
    for node in nodes:
        owner = owners.get(node, candidate)
        if owner.resource == candidate.resource:
            continue
        detail = f"{node} belongs to {owner.resource}"
        if candidate.rule.yields_to_others:
            notices.add(Notice("an earlier rule has taken a device", detail, candidate.resource))
            return False
        if 1 in (len(owner.unit.ids), len(candidate.unit.ids)):  # Else both mean to share it.
            notices.add(Notice("two pods can get one device", f"{detail} too", candidate.resource))
    for node in nodes:
        owners.setdefault(node, candidate)
    return True
