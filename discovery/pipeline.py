"""From hardware through the rules and the catalog to listings."""

import math
from collections.abc import Set
from dataclasses import replace

from chassis.names import Api
from chassis.process.memory import UNLIMITED, Budget
from discovery.catalog.deciding import Decision, decide
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory
from discovery.catalog.migration import migrated
from discovery.catalog.room import mib_wanted, plugins_wanted
from discovery.hardware.view import Hardware
from discovery.rules.ruleset import RuleSet
from discovery.rules.unit import Notice

_WAITS = "an entry with a nodeSelector waits for the node's labels"
_WHY_IT_WAITS = "what it offered before stays. They come from the API server; see --cluster"


class Pipeline:
    """For one config. A reload makes a new one with the last decision's memory."""

    def __init__(
        self, rules: RuleSet, memory: Memory, *, forget_after: float, budget: Budget = UNLIMITED
    ) -> None:
        self.budget = budget  # Its owner renews the limit, as a pod can be resized.
        self.rules = rules
        self.decision = Decision(memory)
        self._forget_after = forget_after

    @property
    def notices(self) -> set[Notice]:
        waiting = (each.rule for each in self.rules.set_aside if each.waits)
        of_selectors = {Notice(_WAITS, _WHY_IT_WAITS, rule.title) for rule in waiting}
        return self.rules.findings.review.notices | self.decision.notices | of_selectors

    def sizing(self) -> tuple[Budget, int]:
        """For all that the rules want, with the number of plugins."""
        rules, findings, memory = self.rules, self.rules.findings, self.decision.memory
        # A helper's resource may come only once that runs.
        awaited = rules.processes.keys() & {*findings.undecided, *findings.review.idle_rules}
        plugins = plugins_wanted(findings, memory) + len(awaited)
        budget = replace(self.budget, units_mib=mib_wanted(findings, memory))
        return budget, max(plugins, int(not (rules.dra_driver or rules.families(Api.VOLUME))))

    def turn(
        self, hardware: Hardware, changed: Set[str] | None, holders: Holders | None, now: float
    ) -> Decision:
        """`changed` holds the globs and syspaths to look at again. None means everything."""
        memory, findings = self.decision.memory, self.rules.findings
        if changed is None or changed:
            shown = replace(hardware, pairings=memory.pairings, listed=memory.listed)
            self.rules.evaluate(shown, changed)
            memory = migrated(memory, hardware.devices, findings.candidates, holders)
        elif holders is memory.last.holders and now < (self.decision.wake_at or math.inf):
            return self.decision
        self.decision = decide(
            findings, memory, holders, now, forget_after=self._forget_after, budget=self.budget
        )
        return self.decision
