"""Choosing among rules that give one resource name, and devices that give one unit name.

The incumbent stays. With no incumbent any choice could be the wrong disk, so none is made.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace

from chassis.text import some_of
from discovery.catalog.known import KnownResource
from discovery.hardware.footprints import Footprint, overlaps
from discovery.hardware.identity import Identity
from discovery.rules.rule import Candidate
from discovery.rules.unit import Alias, Notice, Unit


@dataclass
class Choice:
    rule: str
    units: list[Unit] = field(default_factory=list)
    notices: set[Notice] = field(default_factory=set)


def choose(
    resource: str,
    candidates: list[Candidate],
    known: KnownResource,
    held: Mapping[str, Set[Identity]],
) -> Choice:
    """`held` has, by unit name, the hardware that a pod may still hold under that name."""
    by_rule: dict[str, list[Unit]] = {}
    for candidate in candidates:
        by_rule.setdefault(candidate.rule.label, []).append(candidate.unit)
    if not by_rule:
        return Choice(known.rule)
    rules = list(by_rule)
    choice = Choice(known.rule if known.rule in rules else rules[0])
    units = by_rule[choice.rule]
    # Overlapping rules that agree on every unit are no clash.
    if any(others != units for others in by_rule.values()):
        clash = " and ".join(rules)
        choice.notices.add(Notice("two rules give one resource name", clash, resource))
        if known.rule not in rules:
            names = {unit.name: unit for each in by_rule.values() for unit in each}
            choice.rule = ""
            choice.units = [_withheld(u, f"{clash} both give it") for u in names.values()]
            return choice
    for name, namesakes in _by_name(_named_apart(units, known)).items():
        if len(namesakes) == 1:
            choice.units.append(namesakes[0])
            continue
        nodes = some_of(sorted(node for unit in namesakes for node in unit.footprint.nodes))
        choice.notices.add(Notice("two devices have one ID", f"'{name}' is {nodes}", resource))
        last = known.units[name].unit if name in known.units else None
        incumbent = _incumbent(namesakes, held.get(name, frozenset()), last)
        choice.units.append(incumbent or _withheld(namesakes[0], f"{nodes} all have this ID"))
    return choice


def _by_name(units: list[Unit]) -> dict[str, list[Unit]]:
    groups: dict[str, list[Unit]] = {}
    for unit in units:
        if unit not in (group := groups.setdefault(unit.name, [])):
            group.append(unit)
    return groups


def _named_apart(units: list[Unit], known: KnownResource) -> list[Unit]:
    return [
        unit
        for namesakes in _by_name(units).values()
        for unit in _with_own_names(_each_once(namesakes), known)
    ]


def _each_once(namesakes: list[Unit]) -> list[Unit]:
    """Several paths to one disk are one unit. A stored link may lead to any of them."""
    distinct: list[Unit] = []
    for unit in sorted(namesakes, key=_preference):
        for position, kept in enumerate(distinct):
            if met := [each for each in overlaps(kept.footprint, unit.footprint) if each.is_direct]:
                paths = {each.theirs.node for each in met if each.is_same and each.theirs.node}
                nodes = {
                    **kept.footprint.nodes,
                    **{p: unit.footprint.nodes[p] for p in sorted(paths)},
                }
                distinct[position] = replace(kept, footprint=Footprint(kept.footprint.parts, nodes))
                break
        else:
            distinct.append(unit)
    return distinct


def _preference(unit: Unit) -> tuple[bool, bool, int]:
    kernel_nodes = sum(node.host_path in unit.footprint.nodes for node in unit.nodes)
    return bool(unit.outranked), bool(unit.problem), kernel_nodes


def _aliases(unit: Unit) -> tuple[Alias, Alias, Alias]:
    """From the shortest to the longest."""
    plain = Alias(unit.name, unit.ids, unit.nodes)
    return plain, unit.as_sibling or plain, unit.as_twin or unit.as_sibling or plain


def _with_own_names(namesakes: list[Unit], known: KnownResource) -> list[Unit]:
    """Each keeps the name that it had. A new one gets the shortest that nothing else wants."""
    if not any(unit.as_sibling or unit.as_twin for unit in namesakes):
        return namesakes
    aliases = [_aliases(unit) for unit in namesakes]
    chosen: dict[int, Alias] = {}

    def last_of(alias: Alias) -> frozenset[Identity]:
        record = known.units.get(alias.name)
        return record.unit.footprint.own if record else frozenset()

    def is_free(alias: Alias) -> bool:
        return all(alias.name != other.name for other in chosen.values())

    for index, unit in enumerate(namesakes):
        had = [
            each for each in aliases[index] if last_of(each) & unit.footprint.own and is_free(each)
        ]
        if had:
            chosen[index] = min(had, key=lambda a: known.units[a.name].gone_since is not None)
    for length in (0, 1):
        wanted = {i: each[length] for i, each in enumerate(aliases) if i not in chosen}
        for index, alias in wanted.items():
            is_alone = sum(alias.name == other.name for other in wanted.values()) == 1
            # A device takes its name to another port, but a node does not take its sibling's.
            last = {each.name for each in last_of(alias)}
            has = {each.name for each in namesakes[index].footprint.own}
            is_a_siblings = alias != aliases[index][1] and last and last.isdisjoint(has)
            if is_alone and is_free(alias) and not is_a_siblings:
                chosen[index] = alias
    named = []
    for index, unit in enumerate(namesakes):
        alias = chosen.get(index, aliases[index][2])
        # A link made of the serial leads to whichever twin came last.
        has_twins = sum(each[1].name == aliases[index][1].name for each in aliases) > 1
        nodes = (aliases[index][2] if has_twins else alias).nodes
        named.append(replace(unit, name=alias.name, ids=alias.ids, nodes=nodes))
    return named


def _incumbent(namesakes: list[Unit], held: Set[Identity], last: Unit | None) -> Unit | None:
    for had in (held, last.footprint.own if last else frozenset()):
        names = {each.name for each in had}
        # Clones have one name, but the first has kept its place.
        same = [unit for unit in namesakes if unit.footprint.own & had] or [
            unit for unit in namesakes if any(each.name in names for each in unit.footprint.own)
        ]
        if same:
            return same[0] if len(same) == 1 else None
    return None


def _withheld(unit: Unit, problem: str) -> Unit:
    return Unit(unit.name, unit.ids, problem=problem)
