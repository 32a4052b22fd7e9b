"""What rules' globs match, divided among their evaluations as their devices are."""

from collections.abc import Iterable, Set

from discovery.hardware.devices import Device, FileKind, PathMatch
from discovery.hardware.index import Index
from discovery.hardware.view import Hardware
from discovery.rules.findings import Evaluation
from discovery.rules.rule import Rule

_ByGlob = dict[str, list[PathMatch]]


class GroupedMatches:
    def __init__(self) -> None:
        self._groups: dict[Rule, dict[str, _ByGlob]] = {}
        self._led_to: Index[str, Evaluation] = Index()  # by syspath

    def shown_to(self, evaluation: Evaluation) -> dict[str, tuple[PathMatch, ...]]:
        rule, group = evaluation
        by_glob = self._groups.get(rule, {}).get(group, {})
        return {glob: tuple(by_glob.get(glob, ())) for glob in rule.needs.globs}

    def syspaths_of(self, evaluation: Evaluation) -> tuple[str, ...]:
        return self._led_to.keys_of(evaluation)

    def evaluations_of(self, rule: Rule) -> Iterable[Evaluation]:
        return (Evaluation(rule, group) for group in self._groups.get(rule, ()))

    def update(self, hardware: Hardware, rules: Set[Rule], syspaths: Set[str]) -> set[Evaluation]:
        """For rules whose globs have changed, and devices that have. Returns what is affected."""
        affected = set(self._led_to.under(*syspaths))
        for rule in {*rules, *(each.rule for each in affected)}:
            before, now = self._groups.get(rule, {}), _grouped(rule, hardware)
            self._groups[rule] = now
            for group in (each for each in before | now if before.get(each) != now.get(each)):
                affected.add(evaluation := Evaluation(rule, group))
                matches = (match for each in now.get(group, {}).values() for match in each)
                self._led_to.file(evaluation, (s for match in matches for s in match.syspaths))
        return affected


def _grouped(rule: Rule, hardware: Hardware) -> dict[str, _ByGlob]:
    groups: dict[str, _ByGlob] = {}
    for glob in rule.needs.globs:
        matches = hardware.matches.get(glob, ())
        names = [_group_of(match, rule, hardware) for match in matches]
        is_divided = any(names)
        for match, group in zip(matches, names, strict=True):
            # Apart from its devices, a glob's other files would seem to be all that it matches.
            if not (is_divided and match.kind is FileKind.OTHER):
                groups.setdefault(group, {}).setdefault(glob, []).append(match)
    return groups


def _group_of(match: PathMatch, rule: Rule, hardware: Hardware) -> str:
    if not match.syspath:
        return ""
    # Its device may be removed, or still with udevd.
    return rule.group_of(hardware.devices.get(match.syspath) or Device(match.syspath, "", ""))
