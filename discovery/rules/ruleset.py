"""All the rules of a config, evaluated together."""

import functools
import itertools
import operator
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from chassis.text import some_of
from discovery.config.schema import Config
from discovery.config.section import Offered
from discovery.model import Hardware, Notice
from discovery.rules import attributes
from discovery.rules.base import Candidate, Finding, Needs, Poll, Rule, Undecided
from discovery.rules.claims import Claims
from discovery.rules.collisions import collisions
from discovery.rules.generic import GenericRule
from discovery.rules.gpus import GpuRule
from discovery.rules.history import History
from discovery.rules.native import NativeRule
from discovery.rules.network import BandwidthRule
from discovery.rules.numa import NumaRule
from discovery.rules.partitions import BatchRule, PartitionsRule
from discovery.rules.passthrough import PassthroughRules, left_to_virt_handler
from discovery.rules.rdma import RdmaRule

_KUBEVIRTS_OWN = "devices.kubevirt.io/"


def _rules_of(config: Config, domain: str, history: History) -> Iterator[tuple[Offered, Rule]]:
    """Borrowed rules come first: they offer what their own tools would, whatever else matches."""
    hints = not config.disable_topology_hints
    for each in config.partitions:
        yield each, PartitionsRule(each.matcher, each.domain or domain, numa_hints=hints)
    for batch in config.batch_partitions:
        yield batch, BatchRule(batch, batch.domain or domain)
    for bandwidth in config.network_bandwidth:
        yield bandwidth, BandwidthRule(bandwidth, bandwidth.domain or domain)
    for rdma in config.network_rdma:
        yield rdma, RdmaRule(rdma, rdma.domain or domain)
    for numa in config.numa_affinity:
        yield numa, NumaRule(numa, numa.domain or domain)
    for device in config.devices:
        known = history.known.get(f"{domain}/{device.name}", set())
        yield device, GenericRule(device, domain, known)
    passthrough = PassthroughRules(history)
    if permitted := config.host_devices:
        yield from ((permitted, rule) for rule in passthrough.of_kubevirt(permitted))
    if config.gpus:
        yield config.gpus, GpuRule(config.gpus, numa_hints=hints)
    for entry in config.resources:
        if entry.is_passthrough:
            yield entry, passthrough.of_native(entry, entry.domain or domain, numa_hints=hints)
        else:
            yield entry, NativeRule(entry, entry.domain or domain, numa_hints=hints)


@dataclass
class Findings:
    candidates: dict[str, list[Candidate]] = field(default_factory=dict)  # by resource
    notices: set[Notice] = field(default_factory=set)
    polled: set[str] = field(default_factory=set)  # syspaths
    idle_rules: list[Rule] = field(default_factory=list)  # those that give no unit
    undecided: list[Rule] = field(default_factory=list)
    # Each with the earlier candidate that has its hardware. By design, so no notice.
    overruled: list[tuple[Candidate, Candidate]] = field(default_factory=list)


class RuleSet:
    def __init__(self, config: Config, history: History | None = None) -> None:
        history = history or History()
        self.domain, self.why_this_domain = config.domain or "", ""
        if config.devices and not config.domain:  # Only they may go without one.
            names = [device.name for device in config.devices]
            self.domain, self.why_this_domain = history.default_domain(names)
        self.rules: list[Rule] = []
        for entry, rule in _rules_of(config, self.domain, history):
            rule.through_dra = (entry.api or config.api) == "dra" and not rule.only_reserves
            self.rules.append(rule)
        self.needs = functools.reduce(operator.or_, (rule.needs for rule in self.rules), Needs())
        self.dra_driver = ""  # Stays empty unless a rule asks for DRA.
        if any(rule.through_dra for rule in self.rules):
            self.dra_driver = config.driver_name
            self.needs |= attributes.NEEDS
        self.left_to_virt_handler = (
            left_to_virt_handler(config.host_devices) if config.host_devices else []
        )
        self.need_udevd = any(rule.needs_udevd for rule in self.rules)
        self._results: dict[Rule, list[Finding]] = {}

    def evaluate(self, hardware: Hardware, changed: Set[str] | None = None) -> Findings:
        """`changed` holds the globs and subsystems to look at again. None means everything."""
        findings, claims = Findings(), Claims()
        for rule in self.rules:
            if changed is None or rule.needs.is_touched_by(changed):
                results = rule.evaluate(hardware)
                if rule.through_dra:
                    results = attributes.with_attributes(results, hardware)
                self._results[rule] = list(results)
            if not rule.only_reserves:
                _take_in(rule, self._results[rule], claims, findings)
                continue
            for result in self._results[rule]:
                if isinstance(result, Candidate):
                    claims.add(result)
        if any(rule.yields_to_others for rule in self.rules):
            findings.notices.update(collisions(itertools.chain(*findings.candidates.values())))
        return findings


def _take_in(rule: Rule, results: list[Finding], claims: Claims, findings: Findings) -> None:
    if rule.fixed_resource:
        findings.candidates.setdefault(rule.fixed_resource, [])
    units = 0
    for result in results:
        if isinstance(result, Notice):
            findings.notices.add(result)
        elif isinstance(result, Poll):
            findings.polled.add(result.syspath)
        elif isinstance(result, Undecided):
            findings.undecided.append(rule)
        elif _claim(result, claims, findings):
            findings.candidates.setdefault(result.resource, []).append(result)
            units += bool(result.unit.ids)
    if not any(isinstance(each, Candidate | Undecided) for each in results):
        findings.idle_rules.append(rule)
    findings.notices.update(_notices_of(rule, units, findings))


def _notices_of(rule: Rule, units: int, findings: Findings) -> list[Notice]:
    notices = []
    if rule.title.startswith(_KUBEVIRTS_OWN):
        detail = "virt-handler registers kvm, tun and vhost-net under this domain itself"
        notices.append(Notice("a name may clash with KubeVirt's", detail, rule.title))
    owners = sorted({owner.resource for loser, owner in findings.overruled if loser.rule is rule})
    if owners and not units:
        notices.append(Notice("earlier rules have all its devices", some_of(owners), rule.title))
    if units < rule.expected_units:
        detail = f"expected {rule.expected_units}, found {units}"
        notices.append(Notice("a device is missing", detail, rule.title))
    return notices


def _claim(candidate: Candidate, claims: Claims, findings: Findings) -> bool:
    if rival := claims.rival_of(candidate):
        owner, what = rival
        if candidate.rule.yields_to_others:
            findings.overruled.append((candidate, owner))
            return False
        if 1 in (len(owner.unit.ids), len(candidate.unit.ids)):  # Else both mean to share it.
            detail = f"{what} belongs to {owner.resource} too"
            findings.notices.add(Notice("two pods can get one device", detail, candidate.resource))
    claims.add(candidate)
    return True
