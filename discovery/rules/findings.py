"""What all the rules have found, kept up to date one evaluation at a time."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chassis.text import some_of
from discovery.index import Index
from discovery.model import Notice
from discovery.rules.base import Candidate, Finding, Poll, Rule, Undecided
from discovery.rules.claims import Claim, Claims
from discovery.rules.collisions import collisions

_KUBEVIRTS_OWN = "devices.kubevirt.io/"


class Evaluation(NamedTuple):
    rule: Rule
    group: str = ""  # of its devices; see `Rule.group_of`


class _Review(NamedTuple):
    notices: set[Notice]
    idle_rules: list[Rule]
    overruled: list[tuple[Candidate, Candidate]]


class Findings:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._ranks = {rule: rank for rank, rule in enumerate(rules)}
        self._fixed = {rule.fixed_resource for rule in rules if rule.fixed_resource}
        # By resource, in the order of the rules.
        self.candidates: dict[str, list[Candidate]] = {name: [] for name in self._fixed}
        self.changed: set[str] = set()  # resources whose candidates may have; the owner clears it
        self.has_new_polls = False  # Likewise.
        self._results: dict[Evaluation, list[Finding]] = {}
        self._claims_of: dict[Evaluation, list[Claim]] = {}
        self._claims = Claims()
        self._by_resource: Index[str, Claim] = Index()
        self._polled: dict[Evaluation, set[str]] = {}
        self._undecided: set[Evaluation] = set()

    @property
    def polled(self) -> set[str]:
        """Syspaths."""
        return set().union(*self._polled.values())

    @property
    def undecided(self) -> list[Rule]:
        return sorted({each.rule for each in self._undecided}, key=self._ranks.__getitem__)

    @property
    def notices(self) -> set[Notice]:
        return self._review.notices

    @property
    def idle_rules(self) -> list[Rule]:
        """Those that give no unit."""
        return self._review.idle_rules

    @property
    def overruled(self) -> list[tuple[Candidate, Candidate]]:
        """Each with the earlier candidate that has its hardware. By design, so no notice."""
        return self._review.overruled

    def replace(self, results: Mapping[Evaluation, list[Finding]]) -> None:
        """The results of all other evaluations stand."""
        gone: list[Claim] = []
        new: list[Claim] = []
        for evaluation, found in results.items():
            if found != self._results.get(evaluation, []):
                gone += self._claims_of.get(evaluation, ())
                new += self._take_in(evaluation, found)
        for claim in gone:
            self._by_resource.file(claim, ())
        for claim in (judged := self._claims.replace(gone, new)):
            is_offered = not (claim.is_overruled or claim.candidate.rule.only_reserves)
            self._by_resource.file(claim, [claim.candidate.resource] if is_offered else ())
        for resource in {claim.candidate.resource for claim in (*gone, *judged)}:
            self.changed.add(resource)
            claims = sorted(self._by_resource.under(resource), key=lambda claim: claim.rank)
            if claims or resource in self._fixed:
                self.candidates[resource] = [claim.candidate for claim in claims]
            else:
                self.candidates.pop(resource, None)

    def _take_in(self, evaluation: Evaluation, found: list[Finding]) -> list[Claim]:
        vars(self).pop("_review", None)
        rule, polled_before = evaluation.rule, self._polled.pop(evaluation, set())
        self._undecided.discard(evaluation)
        if not found:
            del self._results[evaluation], self._claims_of[evaluation]
            return []
        if not rule.only_reserves:
            if polled := {each.syspath for each in found if isinstance(each, Poll)}:
                self._polled[evaluation] = polled
                self.has_new_polls |= not polled <= polled_before
            if any(isinstance(each, Undecided) for each in found):
                self._undecided.add(evaluation)
        self._results[evaluation] = found
        self._claims_of[evaluation] = [
            Claim(each, (self._ranks[rule], each.order or evaluation.group, position))
            for position, each in enumerate(found)
            if isinstance(each, Candidate)
        ]
        return self._claims_of[evaluation]

    @functools.cached_property
    def _review(self) -> _Review:
        """What only the operator is told. It takes in everything, so it waits until asked for."""
        claims = sorted(itertools.chain(*self._claims_of.values()), key=lambda claim: claim.rank)
        overruled = [(c.candidate, c.rival.owner) for c in claims if c.rival and c.is_overruled]
        notices = {notice for claim in claims if (notice := claim.warning)}
        for evaluation, found in self._results.items():
            if not evaluation.rule.only_reserves:
                notices.update(each for each in found if isinstance(each, Notice))
        offered = list(itertools.chain(*self.candidates.values()))
        units = Counter(candidate.rule for candidate in offered if candidate.unit.ids)
        owners: dict[Rule, set[str]] = {}
        for loser, owner in overruled:
            owners.setdefault(loser.rule, set()).add(owner.resource)
        rules = [rule for rule in self._ranks if not rule.only_reserves]
        for rule in rules:
            notices.update(_notices_of(rule, units[rule], sorted(owners.get(rule, ()))))
        if any(rule.yields_to_others for rule in self._ranks):
            notices.update(collisions(offered))
        active = {*self.undecided, *(claim.candidate.rule for claim in claims)}
        return _Review(notices, [rule for rule in rules if rule not in active], overruled)


def _notices_of(rule: Rule, units: int, owners: list[str]) -> Iterator[Notice]:
    if rule.title.startswith(_KUBEVIRTS_OWN):
        detail = "virt-handler registers kvm, tun and vhost-net under this domain itself"
        yield Notice("a name may clash with KubeVirt's", detail, rule.title)
    if owners and not units:
        yield Notice("earlier rules have all its devices", some_of(owners), rule.title)
    if units < rule.expected_units:
        detail = f"expected {rule.expected_units}, found {units}"
        yield Notice("a device is missing", detail, rule.title)
