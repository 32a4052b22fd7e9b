"""Choosing among rules that give one resource name, and devices that give one unit name.

The incumbent stays. With no incumbent any choice could be the wrong disk, so none is made.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace

from chassis.text import some_of
from discovery.catalog.entries import Roster
from discovery.model import Notice, Unit
from discovery.rules.base import Candidate


@dataclass
class Choice:
    rule: str
    units: list[Unit] = field(default_factory=list)
    notices: set[Notice] = field(default_factory=set)


def choose(
    resource: str, candidates: list[Candidate], roster: Roster, held: Mapping[str, Set[str]]
) -> Choice:
    """`held` has, by unit name, the hardware that a pod may still hold under that name."""
    by_rule: dict[str, list[Unit]] = {}
    for candidate in candidates:
        by_rule.setdefault(candidate.rule.label, []).append(candidate.unit)
    if not by_rule:
        return Choice(roster.rule)
    rules = list(by_rule)
    choice = Choice(roster.rule if roster.rule in rules else rules[0])
    units = by_rule[choice.rule]
    # Overlapping rules that agree on every unit are no clash.
    if any(others != units for others in by_rule.values()):
        clash = " and ".join(rules)
        choice.notices.add(Notice("two rules give one resource name", clash, resource))
        if roster.rule not in rules:
            names = {unit.name: unit for each in by_rule.values() for unit in each}
            choice.rule = ""
            choice.units = [_withheld(u, f"{clash} both give it") for u in names.values()]
            return choice
    for name, rivals in _by_name(_with_twins_apart(units, roster)).items():
        if len(rivals) == 1:
            choice.units.append(rivals[0])
            continue
        nodes = some_of(sorted(node for rival in rivals for node in rival.own_nodes))
        choice.notices.add(Notice("two devices have one ID", f"'{name}' is {nodes}", resource))
        last = roster.entries[name].unit if name in roster.entries else None
        incumbent = _incumbent(rivals, held.get(name, frozenset()), last)
        choice.units.append(incumbent or _withheld(rivals[0], f"{nodes} all have this ID"))
    return choice


def _by_name(units: list[Unit]) -> dict[str, list[Unit]]:
    groups: dict[str, list[Unit]] = {}
    for unit in units:
        if unit not in (group := groups.setdefault(unit.name, [])):
            group.append(unit)
    return groups


def _with_twins_apart(units: list[Unit], roster: Roster) -> list[Unit]:
    """Of devices with one serial, each keeps the name that it had, and new ones go by port."""
    named = []
    for name, group in _by_name(units).items():
        last_place = roster.entries[name].unit.place if name in roster.entries else None
        heirs = [unit for unit in group if unit.place == last_place] or [
            unit for unit in group if unit.place not in roster.entries
        ]
        for unit in group:
            twin = unit.as_twin or unit
            if heirs != [unit]:
                named.append(twin)
            else:  # A link made of the serial leads to whichever twin came last.
                named.append(replace(unit, nodes=twin.nodes) if len(group) > 1 else unit)
    return named


def _incumbent(rivals: list[Unit], held: Set[str], last: Unit | None) -> Unit | None:
    held_ones = [rival for rival in rivals if rival.hardware & held]
    same = held_ones or [rival for rival in rivals if last and rival.hardware == last.hardware]
    if len(same) > 1 and last:  # Clones share every key, but the first has kept its node.
        same = [rival for rival in same if rival.own_nodes == last.own_nodes]
    return same[0] if len(same) == 1 else None


def _withheld(unit: Unit, problem: str) -> Unit:
    return replace(Unit(unit.name, unit.ids), problem=problem)
