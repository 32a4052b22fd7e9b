"""What all the rules have found, kept up to date one evaluation at a time."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chassis.text import some_of
from discovery.hardware.index import Index
from discovery.rules.collisions import collisions
from discovery.rules.precedence import Contender, Precedence
from discovery.rules.rule import Candidate, Poll, Result, Rule, Undecided
from discovery.rules.unit import Notice

_KUBEVIRTS_OWN = "devices.kubevirt.io/"


class Evaluation(NamedTuple):
    rule: Rule
    group: str = ""  # of its devices; see `Rule.group_of`


class Review(NamedTuple):
    notices: set[Notice]  # Each means that something is wrong, and counts for the alert.
    notes: set[Notice]  # Good to know, so `check` and `explain` show them.
    idle_rules: list[Rule]  # those that give no unit
    # Each with the earlier candidate that has its hardware. That is by design, so no notice.
    overruled: list[tuple[Candidate, Candidate]]
    contested_paths: dict[str, set[str]]


class Findings:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = tuple(rules)
        self.rules_for = functools.lru_cache(maxsize=1024)(
            lambda resource: [rule for rule in rules if rule.covers(resource)]
        )
        self._ranks = {rule: rank for rank, rule in enumerate(rules)}
        self.fixed = {rule.fixed_resource for rule in rules if rule.fixed_resource}
        # By resource, in the order of the rules. Some are not to be listed. A list is replaced,
        # never changed, so whoever keeps one can tell at once whether it still holds.
        self.candidates: dict[str, list[Candidate]] = {name: [] for name in self.fixed}
        self._results: dict[Evaluation, list[Result]] = {}
        self._contenders_of: dict[Evaluation, list[Contender]] = {}
        self._precedence = Precedence()
        self._by_resource: Index[str, Contender] = Index()
        self._polled: dict[Evaluation, set[str]] = {}
        self._undecided: set[Evaluation] = set()

    @property
    def polled(self) -> set[str]:
        """Syspaths."""
        return set().union(*self._polled.values())

    @property
    def undecided(self) -> list[Rule]:
        return sorted({each.rule for each in self._undecided}, key=self._ranks.__getitem__)

    def replace(self, results: Mapping[Evaluation, list[Result]]) -> None:
        """The results of all other evaluations stand."""
        gone: list[Contender] = []
        new: list[Contender] = []
        for evaluation, found in results.items():
            if found != self._results.get(evaluation, []):
                gone += self._contenders_of.get(evaluation, ())
                new += self._take_in(evaluation, found)
        for contender in gone:
            self._by_resource.file(contender, ())
        for contender in (judged := self._precedence.replace(gone, new)):
            self._by_resource.file(contender, [contender.candidate.resource])
        for resource in {contender.candidate.resource for contender in (*gone, *judged)}:
            contenders = sorted(
                self._by_resource.under(resource), key=lambda contender: contender.rank
            )
            if contenders or resource in self.fixed:
                self.candidates[resource] = [contender.judged for contender in contenders]
            else:
                self.candidates.pop(resource, None)

    def _take_in(self, evaluation: Evaluation, found: list[Result]) -> list[Contender]:
        vars(self).pop("review", None)
        rule = evaluation.rule
        self._polled.pop(evaluation, None)
        self._undecided.discard(evaluation)
        if not found:
            del self._results[evaluation], self._contenders_of[evaluation]
            return []
        if not rule.only_reserves:
            if polled := {each.syspath for each in found if isinstance(each, Poll)}:
                self._polled[evaluation] = polled
            if any(isinstance(each, Undecided) for each in found):
                self._undecided.add(evaluation)
        self._results[evaluation] = found
        self._contenders_of[evaluation] = [
            Contender(
                each,
                (
                    -1 if rule.only_reserves else self._ranks[rule],
                    each.order or evaluation.group,
                    position,
                ),
            )
            for position, each in enumerate(found)
            if isinstance(each, Candidate)
        ]
        return self._contenders_of[evaluation]

    @functools.cached_property
    def review(self) -> Review:
        """What only the operator is told. It takes in everything, so it waits until asked for."""
        contenders = sorted(
            itertools.chain(*self._contenders_of.values()), key=lambda contender: contender.rank
        )
        overruled = [
            (c.judged, c.predecessor.candidate)
            for c in contenders
            if c.predecessor and c.is_outranked
        ]
        notices = {notice for contender in contenders if (notice := contender.warning)}
        for evaluation, found in self._results.items():
            if not evaluation.rule.only_reserves:
                notices.update(each for each in found if isinstance(each, Notice))
        offered = [each for each in itertools.chain(*self.candidates.values()) if each.is_listed]
        units = Counter(
            candidate.rule
            for candidate in offered
            if candidate.unit.ids and not candidate.unit.outranked
        )
        owners: dict[Rule, set[str]] = {}
        for loser, owner in overruled:
            if not (loser.is_held_back or loser.waits):
                owners.setdefault(loser.rule, set()).add(owner.resource)
        rules = [rule for rule in self._ranks if not rule.only_reserves]
        for rule in rules:
            notices.update(_notices_of(rule, units[rule], sorted(owners.get(rule, ()))))
        collided = collisions(offered)
        active = {*self.undecided, *(contender.candidate.rule for contender in contenders)}
        return Review(
            notices,
            {*collided.notes, *_notes_on(rules), *filter(None, (each.note for each in contenders))},
            [rule for rule in rules if rule not in active and not rule.was_offered],
            overruled,
            collided.contested_paths,
        )


def _notes_on(rules: list[Rule]) -> Iterator[Notice]:
    """A plugin that does meet virt-handler's reports that itself."""
    for rule in rules:
        if rule.title.startswith(_KUBEVIRTS_OWN):
            detail = "virt-handler registers kvm, tun and vhost-net under this domain itself"
            yield Notice("a name may clash with KubeVirt's", detail, rule.title)


def _notices_of(rule: Rule, units: int, owners: list[str]) -> Iterator[Notice]:
    if owners and not units:
        yield Notice("earlier rules have all its devices", some_of(owners), rule.title)
    if units < rule.expected_units:
        detail = f"expected {rule.expected_units}, found {units}"
        yield Notice("a device is missing", detail, rule.title)
