"""Bringing what is known of a resource up to date with its candidates."""

from chassis.process.memory import Budget
from discovery.catalog.clashes import choose
from discovery.catalog.lasting_ids import with_lasting_ids
from discovery.catalog.limits import fitting, refusal
from discovery.catalog.memory import Memory
from discovery.catalog.ownership import Ownership
from discovery.catalog.room import affordable
from discovery.hardware.identity import Identity
from discovery.rules.findings import Findings


def take_in(
    resource: str, found: Findings, memory: Memory, ownership: Ownership, now: float, budget: Budget
) -> None:
    last, all_found = memory.last, found.candidates.get(resource, [])
    last.notices.pop(resource, None)
    last.candidates[resource] = all_found
    ownership.locate(resource, all_found)
    candidates = [each for each in all_found if each.is_listed]
    if resource not in memory.resources:
        if resource not in found.candidates:
            del last.candidates[resource]
        if not candidates and resource not in found.fixed:
            return
        # Resources that devices name cannot crowd out those that the config names.
        if notice := refusal(resource, candidates, {*memory.resources, *found.fixed}):
            last.notices[resource] = {notice}
            return
    known = memory.edit(resource)
    held: dict[str, set[Identity]] = {}
    given: set[str] = set()  # IDs, by a rule that we know
    for grant in memory.withdrawn:
        if grant.unit[0] == resource:
            held.setdefault(grant.unit[1], set()).update(grant.footprint.own)
            given.update(grant.ids if grant.terms.rule else ())
    choice = choose(resource, candidates, known, held)
    known.rule = choice.rule
    units, lack = affordable(resource, choice.units, found, memory, budget)
    choice.notices.update(filter(None, [lack]))
    units = fitting(resource, with_lasting_ids(units, known), known, choice.notices)
    if choice.notices:
        last.notices[resource] = choice.notices
    for name in sorted(known.units.keys() - {unit.name for unit in units}):
        ownership.lose((resource, name))
        known.units[name] = known.units[name].departed(now)
    rules = {each.rule.label: each.rule for each in candidates}
    for unit in units:
        terms = rules.get(choice.rule, candidates[0].rule).terms_of(unit)
        ownership.see((resource, unit.name), unit, terms)
        known.see(unit, now, was_given=not given.isdisjoint(unit.ids))
    known.drop_reused_ids()
