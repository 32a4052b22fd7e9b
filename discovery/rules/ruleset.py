"""All the rules of a config, evaluated together."""

import functools
import operator
import pkgutil
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Self

from chassis.names import Api
from chassis.process.memory import Helper, api_helpers
from chassis.settings import Settings
from discovery.config.schema import Config
from discovery.hardware.devices import ANY_WITH_A_NODE, Device
from discovery.hardware.functions import related
from discovery.hardware.index import Index
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.kind import HelperProcess
from discovery.kinds.table import KINDS
from discovery.rules import attributes
from discovery.rules.context import Context, History
from discovery.rules.findings import Evaluation, Findings
from discovery.rules.locating import located
from discovery.rules.matches import GroupedMatches
from discovery.rules.node_selectors import SetAside, ThisNode, as_on, set_aside
from discovery.rules.rule import Candidate, Policy, Result, Rule


class RuleSet:
    def __init__(
        self,
        rules: Sequence[Rule],
        dra_driver: str = "",
        processes: Mapping[Rule, HelperProcess] | None = None,
        defaults: Policy | None = None,
    ) -> None:
        self.with_selectors: Sequence[Rule] = ()  # of the config, whether or not they are for us
        self.set_aside: list[SetAside] = []
        self.defaults = defaults or Policy()  # for what outlasts its rule
        self.rules = rules
        self.dra_driver = dra_driver  # empty unless a rule asks for DRA
        self.processes = processes or {}
        self.followers = {each.helper.role: each.follower for each in self.processes.values()}
        for_claims = attributes.NEEDS if dra_driver else Needs()
        self.needs = functools.reduce(operator.or_, (rule.needs for rule in rules), for_claims)
        if dra_driver or any(rule.policy.uses_cdi for rule in rules):
            self.needs |= Needs(cdi=True)
        if self.families(Api.VOLUME):  # Any disk could take a volume's link.
            self.needs |= attributes.NEEDS | Needs(frozenset({"block"}), udevd=True, volumes=True)
        self.findings = Findings(self.rules)
        self._ranks = {rule: rank for rank, rule in enumerate(self.rules)}
        self._by_need: Index[str, Rule] = Index()  # by subsystem or glob
        for rule in self.rules:
            self._by_need.file(rule, rule.needs.subsystems | rule.needs.globs)
        self._wanted: Index[Evaluation, str] = Index()  # the syspaths that each is shown
        self._matches = GroupedMatches()
        self._paired: dict[Evaluation, frozenset[str]] = {}

    @classmethod
    def of(
        cls,
        config: Config,
        history: History | None = None,
        *,
        allow_host_use: bool | None = None,
        node: ThisNode | None = None,
    ) -> Self:
        """`allow_host_use` is the flag, which stands in for the config's top-level key.

        Without a `node`, every nodeSelector matches.
        """
        by_default = config.allow_host_use if allow_host_use is None else allow_host_use
        context = Context(
            domain=config.domain or "",
            history=history or History(),
            numa_hints=not config.disable_topology_hints,
            defaults=Policy(
                api=Api(config.api),
                allows_host_use=by_default,
                uses_cdi=config.cdi,
                ignores_replug=config.on_replug == "ignore",
                evict_after=config.evict_after or 0.0,
            ),
        )
        used = (kind for kind in KINDS if not config.given_keys.isdisjoint(kind.keys))
        kinds = {
            r: kind for kind in used for r in pkgutil.resolve_name(kind.rules)(config, context)
        }
        with_selectors = [rule for rule in kinds if rule.policy.node_selector]
        if node:
            kinds = {left: kind for rule, kind in kinds.items() if (left := as_on(node, rule))}
        driver = config.driver_name if any(r.policy.api is Api.DRA for r in kinds) else ""
        idle = {rule for rule in kinds if node and rule.was_offered and not node.knows(rule)}
        processes = {r: kind.process for r, kind in kinds.items() if kind.process and r not in idle}
        made = cls(list(kinds), driver, processes, context.defaults)
        if node:
            made.with_selectors = with_selectors
            made.set_aside = made.set_aside_under(node.labels)
        return made

    def set_aside_under(self, labels: Mapping[str, str] | None) -> list[SetAside]:
        return list(filter(None, (set_aside(rule, labels) for rule in self.with_selectors)))

    def families(self, api: Api) -> list[str]:
        """See `Rule.families`."""
        of_each = (family for r in self.rules if r.policy.api is api for family in r.families)
        return list(dict.fromkeys(of_each))

    def helpers(self, settings: Settings) -> list[Helper]:
        of_kinds = dict.fromkeys(each.helper for each in self.processes.values())
        return [*of_kinds, *api_helpers(settings, needs_driver=bool(self.dra_driver))]

    @property
    def reserved(self) -> list[str]:
        """The resources that another plugin serves."""
        return sorted({rule.title for rule in self.rules if rule.only_reserves})

    @property
    def chosen_domain(self) -> tuple[str, str] | None:
        """With the reason, if the config names none."""
        chosen = (rule for rule in self.rules if rule.why_this_domain)
        return next(((r.title.partition("/")[0], r.why_this_domain) for r in chosen), None)

    def evaluate(self, hardware: Hardware, changed: Set[str] | None = None) -> Findings:
        """`changed` holds the globs and syspaths to look at again. None means everything."""
        due = set()
        if changed is None:
            changed = {*hardware.devices, *self._wanted.items, *self.needs.globs}
            due = set(map(Evaluation, self.rules))
            due.update(*map(self._matches.evaluations_of, self.rules))
        due |= self._matches.update(hardware, self._by_need.under(*changed), changed)
        for syspath in changed:
            before, device = self._wanted.keys_of(syspath), hardware.devices.get(syspath)
            self._wanted.file(syspath, self._evaluations_of(device) if device else ())
            due.update(before, self._wanted.keys_of(syspath))
        # USB sets are made of what earlier ones have left.
        in_order = sorted(due, key=lambda evaluation: self._ranks[evaluation.rule])
        views = {False: hardware}
        if any(each.rule.needs.relatives for each in in_order):
            views[True] = replace(hardware, devices=related(hardware.devices))
        self.findings.replace(
            {e: self._results(e, views[e.rule.needs.relatives]) for e in in_order}
        )
        return self.findings

    def _evaluations_of(self, device: Device) -> list[Evaluation]:
        rules = self._by_need.under(device.subsystem, ANY_WITH_A_NODE)
        return [Evaluation(rule, rule.group_of(device)) for rule in rules if rule.wants(device)]

    def _results(self, evaluation: Evaluation, hardware: Hardware) -> list[Result]:
        """A rule is shown only the devices whose change would have it evaluated again."""
        rule = evaluation.rule
        shown = sorted({*self._wanted.under(evaluation), *self._matches.syspaths_of(evaluation)})
        devices = {each: hardware.devices[each] for each in shown if each in hardware.devices}
        self._paired.pop(evaluation, None)
        earlier = (p for e, p in self._paired.items() if self._ranks[e.rule] < self._ranks[rule])
        matches, paired = self._matches.shown_to(evaluation), frozenset[str]().union(*earlier)
        view = replace(hardware, devices=devices, matches=matches, paired=paired)
        results = list(located(rule, rule.evaluate(view), view))
        pairings = (each.unit.pairing for each in results if isinstance(each, Candidate))
        if paired := frozenset().union(*pairings):
            self._paired[evaluation] = paired
        return results
