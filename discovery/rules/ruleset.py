"""All the rules of a config, evaluated together."""

import functools
import operator
from collections.abc import Iterator, Set

from discovery.config.schema import Config
from discovery.config.section import Offered
from discovery.hardware.devices import ANY_WITH_A_NODE, Device
from discovery.index import Index
from discovery.model import Hardware
from discovery.rules import attributes
from discovery.rules.base import Finding, Needs, Rule
from discovery.rules.findings import Evaluation, Findings
from discovery.rules.generic import GenericRule
from discovery.rules.gpus import GpuRule
from discovery.rules.history import History
from discovery.rules.locating import located
from discovery.rules.native import NativeRule
from discovery.rules.network import BandwidthRule
from discovery.rules.numa import NumaRule
from discovery.rules.partitions import BatchRule, PartitionsRule
from discovery.rules.passthrough import PassthroughRules, left_to_virt_handler
from discovery.rules.rdma import RdmaRule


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
        yield from passthrough.of_kubevirt(permitted)
    if config.gpus:
        yield config.gpus, GpuRule(config.gpus, numa_hints=hints)
    for entry in config.resources:
        if entry.is_passthrough:
            yield entry, passthrough.of_native(entry, entry.domain or domain, numa_hints=hints)
        else:
            yield entry, NativeRule(entry, entry.domain or domain, numa_hints=hints)


class RuleSet:
    def __init__(
        self, config: Config, history: History | None = None, *, allow_host_use: bool | None = None
    ) -> None:
        """`allow_host_use` is the flag, which stands in for the config's top-level key."""
        by_default = config.allow_host_use if allow_host_use is None else allow_host_use
        history = history or History()
        self.domain, self.why_this_domain = config.domain or "", ""
        if config.devices and not config.domain:  # Only they may go without one.
            names = [device.name for device in config.devices]
            self.domain, self.why_this_domain = history.default_domain(names)
        self.rules: list[Rule] = []
        for entry, rule in _rules_of(config, self.domain, history):
            rule.through_dra = (entry.api or config.api) == "dra" and not rule.only_reserves
            rule.allows_overlap = entry.allow_overlap
            rule.allows_host_use = (
                by_default if entry.allow_host_use is None else entry.allow_host_use
            )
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
        self.findings = Findings(self.rules)
        self._ranks = {rule: rank for rank, rule in enumerate(self.rules)}
        self._by_need: Index[str, Rule] = Index()  # by subsystem or glob
        for rule in self.rules:
            self._by_need.file(rule, rule.needs.subsystems | rule.needs.globs)
        self._wanted: Index[Evaluation, str] = Index()  # the syspaths that each is shown
        self._led_to: Index[str, Rule] = Index()  # by the syspaths that their paths lead to

    def evaluate(self, hardware: Hardware, changed: Set[str] | None = None) -> Findings:
        """`changed` holds the globs and syspaths to look at again. None means everything."""
        due = set()
        if changed is None:
            changed = {*hardware.devices, *self._wanted.items}
            due = set(map(Evaluation, self.rules))
        due.update(map(Evaluation, self._by_need.under(*changed) | self._led_to.under(*changed)))
        for syspath in changed:
            before, device = self._wanted.keys_of(syspath), hardware.devices.get(syspath)
            self._wanted.file(syspath, self._evaluations_of(device) if device else ())
            due.update(before, self._wanted.keys_of(syspath))
        # USB sets are made of what earlier ones have left.
        in_order = sorted(due, key=lambda evaluation: self._ranks[evaluation.rule])
        self.findings.replace({each: self._results(each, hardware) for each in in_order})
        return self.findings

    def _evaluations_of(self, device: Device) -> list[Evaluation]:
        rules = self._by_need.under(device.subsystem, ANY_WITH_A_NODE)
        return [Evaluation(rule, rule.group_of(device)) for rule in rules if rule.wants(device)]

    def _results(self, evaluation: Evaluation, hardware: Hardware) -> list[Finding]:
        """A rule is shown only the devices whose change would have it evaluated again."""
        rule = evaluation.rule
        matches = (m for glob in rule.needs.globs for m in hardware.matches.get(glob, ()))
        led_to = {syspath for match in matches for syspath in match.syspaths}
        self._led_to.file(rule, led_to)
        shown = sorted({*self._wanted.under(evaluation), *led_to})
        devices = {each: hardware.devices[each] for each in shown if each in hardware.devices}
        view = Hardware(devices, hardware.matches, hardware.host_use, hardware.gpus)
        return list(located(rule, rule.evaluate(view), view))
