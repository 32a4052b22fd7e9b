"""All the rules of a config, evaluated together."""

import functools
import operator
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from discovery.config.schema import Config
from discovery.model import Hardware, Notice
from discovery.rules.base import Candidate, Needs, Rule
from discovery.rules.native import NativeRule
from discovery.rules.partitions import PartitionsRule


def rules_of(config: Config) -> Iterator[Rule]:
    """Borrowed rules come first: they offer what their own tools would, whatever else matches."""
    domain = config.domain or ""  # If it is missing, every entry has its own.
    for partitions in config.partitions:
        yield PartitionsRule(partitions.matcher, partitions.domain or domain)
    for entry in config.resources:
        yield NativeRule(entry, entry.domain or domain)


@dataclass
class Findings:
    candidates: dict[str, list[Candidate]] = field(default_factory=dict)  # by resource
    notices: set[Notice] = field(default_factory=set)


class RuleSet:
    def __init__(self, config: Config) -> None:
        self.rules = list(rules_of(config))
        self.needs = functools.reduce(operator.or_, (rule.needs for rule in self.rules), Needs())
        self._results: dict[Rule, list[Candidate | Notice]] = {}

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
                elif _claim_nodes(result, owners, findings.notices):
                    findings.candidates.setdefault(result.resource, []).append(result)
        return findings


def _claim_nodes(candidate: Candidate, owners: dict[str, Candidate], notices: set[Notice]) -> bool:
    for node in candidate.unit.own_nodes:
        owner = owners.get(node, candidate)
        if owner.resource == candidate.resource:
            continue
        detail = f"{node} belongs to {owner.resource}"
        if candidate.rule.yields_to_others:
            notices.add(Notice("an earlier rule has taken a device", detail, candidate.resource))
            return False
        notices.add(Notice("two pods can get one device", f"{detail} too", candidate.resource))
    for node in candidate.unit.own_nodes:
        owners.setdefault(node, candidate)
    return True
