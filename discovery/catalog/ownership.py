"""Never to two owners, and never the wrong device: what pods may hold, beside what is on offer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from discovery.catalog.grants import Grant, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory, Standing
from discovery.hardware.footprints import Footprint, FootprintIndex, Overlap, Part, Role, overlaps
from discovery.hardware.sharing import Sharing, Terms, sharing, tolerates
from discovery.rules.rule import Candidate
from discovery.rules.unit import Unit

# Of a holder that we know only from the kubelet. It may have been given one share of many.
_UNKNOWN_TERMS = Terms(has_shares=True)


class Ownership:
    """For one decision. It works on that decision's draft of the memory."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._whereabouts = memory.last.whereabouts
        self._granted = memory.last.granted_index
        self._present = memory.last.present
        self._index = memory.last.present_index
        self._changed: set[UnitKey] = set()
        self._shared_names: set[str] = set()

    def locate(self, resource: str, candidates: Sequence[Candidate]) -> None:
        self._shared_names |= self._whereabouts.file(resource, candidates)

    def see(self, key: UnitKey, unit: Unit, terms: Terms) -> None:
        if self._present.get(key) != (unit, terms):
            self._present[key] = unit, terms
            self._index.file(key, unit.footprint)
            self._changed.add(key)

    def lose(self, key: UnitKey) -> None:
        if self._present.pop(key, None) or key in self._memory.granted:
            self._index.file(key, Footprint())
            self._changed.add(key)

    def finish_changes(self, now: float) -> set[UnitKey]:
        """Withdraws the grants of the units that have changed, and returns those units.

        Changes are simultaneous: in a relabel, the two units never shared the hardware.
        """
        changed, granted = self._changed, self._memory.granted
        ended = [granted[key] for key in sorted(changed) if key in granted]
        self._memory.withdrawn += [
            replace(each, since=now, alongside=frozenset(self._alongside(each))) for each in ended
        ]
        for each in ended:
            del granted[each.unit]
            self._granted.file(each.unit, Footprint())
        if names := self._shared_names:
            for key in {key for name in names for key in self._granted.naming(name)}:
                granted[key] = self._with_twins(granted[key])
            self._memory.withdrawn = list(map(self._with_twins, self._memory.withdrawn))
        return changed

    def grant(self, key: UnitKey, seen_free: frozenset[str] | None = None) -> None:
        """A pod may get the unit as it is now."""
        unit, terms = self._present[key]
        grant = self._memory.granted.get(key)
        if grant is None:
            ids = tuple(unit.ids)
            grant = self._with_twins(Grant(key, ids, Footprint(unit.footprint.parts), terms))
            self._granted.file(key, grant.footprint)
        self._memory.granted[key] = (
            grant if seen_free is None else replace(grant, seen_free=seen_free)
        )

    def adopt(self, holders: Holders, now: float) -> None:
        """Makes grants for held IDs that have none, as after another plugin."""
        known = {
            (grant.unit[0], each)
            for grant in (*self._memory.granted.values(), *self._memory.withdrawn)
            if not grant.is_partial
            for each in holders.held_of(grant.unit[0], grant.ids)
        }
        adopted: list[Grant] = []
        for resource in sorted({*holders.pods, *holders.claims} - self._memory.last.undecided):
            held = {*holders.pods.get(resource, ()), *holders.claims.get(resource, ())}
            if unknown := {each for each in held if (resource, each) not in known}:
                adopted += self._adopted(resource, unknown, holders)
        self._memory.withdrawn += adopted
        for grant in adopted:
            resource, name = grant.unit
            if resource in self._memory.resources:
                units = (edited := self._memory.edit(resource)).units
                listed = {each for record in units.values() for each in record.unit.ids}
                if name not in units and listed.isdisjoint(grant.ids):
                    edited.keep_departed(name, grant.ids, None, now)

    def settle(self, holders: Holders | None) -> None:
        """Ends each withdrawn grant whose hardware is back, or that nobody can have any more."""
        remaining = [rest for grant in self._memory.withdrawn for rest in self._renewed(grant)]
        if holders is not None:
            remaining = [_narrowed(grant, holders, self._healthy_ids) for grant in remaining]
        # A device that keeps coming and going leaves the same grant again and again.
        latest = {(g.unit, g.ids, g.footprint.parts, g.is_partial): g for g in remaining if g.ids}
        self._memory.withdrawn = list(latest.values())

    def _healthy_ids(self, resource: str) -> set[str]:
        listing = self._memory.last.listings.get(resource)
        units = listing.units if listing else ()
        return {device_id for unit in units if not unit.problem for device_id in unit.ids}

    def standings(self) -> dict[UnitKey, Standing]:
        found: defaultdict[UnitKey, Standing] = defaultdict(Standing)
        withdrawn = self._memory.withdrawn
        footprints = list(map(self._whereabouts.footprint_now, withdrawn))
        index: FootprintIndex[int] = FootprintIndex()
        for position, footprint in enumerate(footprints):
            index.file(position, footprint)
        for grant, footprint in zip(withdrawn, footprints, strict=True):
            with_its_ids = list(self._with_ids_of(grant))
            near = self._index.near(footprint)
            for key in with_its_ids:
                if key not in self._present:
                    if not grant.is_partial:
                        found[key].heirs.append(
                            (grant, self._whereabouts.heir_of(grant, footprint))
                        )
                    elif any(p.path and p.role is not Role.REACHED for p in grant.footprint.parts):
                        found[key].has_lost_a_path = True
                elif self._is_displaced(grant, unit := self._present[key][0]):
                    found[key].displaced.append(grant)
                else:
                    near.discard(key)
                    if unit.outranked and not grant.is_partial:
                        found[key].gained.update(part.node for part in self._gained(grant, unit))
                        found[key].seen_free |= grant.seen_free
            opponents = {
                (other.unit[0], other.ids)
                for position in index.near(footprint)
                if (other := withdrawn[position]).unit != grant.unit
                and _clash(
                    grant, other.unit, other.terms, overlaps(footprint, footprints[position])
                )
            }
            for key in near:
                if self._blocks(grant, footprint, key):
                    found[key].blocker = grant
                    if key not in with_its_ids:
                        found[key].contested_by.add((grant.unit[0], grant.ids))
                        opponents.add((key[0], tuple(self._present[key][0].ids)))
            for key in with_its_ids if opponents and not grant.is_partial else ():
                found[key].contested_by |= opponents
        return dict(found)

    def _blocks(self, grant: Grant, footprint: Footprint, key: UnitKey) -> bool:
        unit, terms = self._present[key]
        if key == grant.unit and len(unit.ids) > 1 and not self._is_displaced(grant, unit):
            return False  # It has fewer shares than it had.
        return _clash(grant, key, terms, overlaps(footprint, unit.footprint))

    def _gained(self, grant: Grant, unit: Unit) -> list[Part]:
        if not grant.terms.rule:
            return []  # It is from the kubelet or an older state file, and may lack parts.
        given = {
            found
            for part in grant.footprint.parts
            for found in self._whereabouts.find(part, grant, unit.footprint)
        }
        return [part for part in unit.footprint.parts if part not in given]

    def _alongside(self, grant: Grant) -> Iterator[UnitKey]:
        for key in self._granted.near(grant.footprint) - {grant.unit}:
            other = self._memory.granted[key]
            met = overlaps(grant.footprint, other.footprint)
            if met and sharing(grant.terms, other.terms, met) is Sharing.ON_PURPOSE:
                yield key
        yield from (each.unit for each in self._memory.withdrawn if grant.unit in each.alongside)

    def _with_twins(self, grant: Grant) -> Grant:
        return replace(grant, twins=grant.twins | self._whereabouts.twins_of(grant.footprint))

    def _with_ids_of(self, grant: Grant) -> Iterator[UnitKey]:
        resource, ids = grant.unit[0], set(grant.ids)
        known = self._memory.resources.get(resource)
        for name, record in known.units.items() if known else ():
            if not ids.isdisjoint(record.unit.ids):
                yield resource, name

    def _is_displaced(self, grant: Grant, unit: Unit) -> bool:
        """Whether the holder would start on other hardware than it was given."""
        at_path = {part.path: part for part in unit.footprint.parts if part.path}
        own = [part for part in grant.footprint.parts if part.role is Role.OWN]
        found = (self._whereabouts.find(part, grant, unit.footprint) for part in own)
        if own and unit.footprint.own and not any(found) and not grant.is_partial:
            return True
        # A directory stands for whatever is in it, but the path of an extra node for one disk.
        return any(
            at_path[part.path] not in self._whereabouts.find(part, grant, unit.footprint)
            for part in grant.footprint.parts
            if part.role is not Role.REACHED and part.path in at_path
        )

    def _renewed(self, grant: Grant) -> Iterator[Grant]:
        """Gives its IDs back to units that have both them and its hardware. Yields the rest."""
        ids = grant.ids
        for key in self._with_ids_of(grant):
            unit = self._present[key][0] if key in self._present else None
            if unit is None or unit.outranked or self._is_displaced(grant, unit):
                continue
            parts = grant.footprint.parts
            missing = tuple(
                p for p in parts if not self._whereabouts.find(p, grant, unit.footprint)
            )
            if missing and missing == parts:
                continue
            if not grant.is_partial and self._gained(grant, unit):
                # Its holders yield to any pod that has some of that, which may have come first.
                self._memory.note_first_holders(key, frozenset())
            self.grant(key)
            live = self._memory.granted[key]
            self._memory.granted[key] = replace(
                live, twins=live.twins | grant.twins, seen_free=live.seen_free | grant.seen_free
            )
            renewed = set(unit.ids)
            if missing:
                kept = tuple(each for each in ids if each in renewed)
                yield replace(grant, ids=kept, footprint=Footprint(missing), is_partial=True)
            ids = tuple(each for each in ids if each not in renewed)
        yield replace(grant, ids=ids)

    def _adopted(self, resource: str, unknown: set[str], holders: Holders) -> Iterator[Grant]:
        """The best witness is a unit with the ID, and next the kubelet's stored answer."""
        listed = (each for key, each in self._present.items() if key[0] == resource)
        unlisted = ((c.unit, c.terms) for c in self._whereabouts.of(resource) if not c.is_listed)
        for unit, terms in (*listed, *unlisted):
            if unit.footprint.parts and (ids := _in_order(unknown.intersection(unit.ids))):
                unknown.difference_update(ids)
                grant = Grant((resource, unit.name), ids, Footprint(unit.footprint.parts), terms)
                yield self._with_twins(grant)
        is_foreign = resource not in self._memory.resources
        for given, footprint in holders.reached.get(resource, {}).items():
            # Every plugin hands out /dev/kvm and the like, to any number of pods.
            parts = tuple(p for p in footprint.parts if p.identity.is_lasting or not is_foreign)
            if parts and (ids := _in_order(unknown & given)):
                key = resource, ids[0]
                grant = Grant(key, ids, Footprint(parts), _UNKNOWN_TERMS, is_foreign=is_foreign)
                yield self._with_twins(grant)


def _clash(grant: Grant, key: UnitKey, terms: Terms, met: list[Overlap]) -> bool:
    # The unit's terms may have changed since the two were on offer together.
    if key in grant.alongside and sharing(grant.terms, terms, met) is Sharing.ON_PURPOSE:
        return False
    return not tolerates(grant.terms, terms, met)


def _narrowed(grant: Grant, holders: Holders, healthy_ids: Callable[[str], set[str]]) -> Grant:
    """To the IDs that a pod holds, or can still be given by a kubelet that lags behind us."""
    if not holders.is_later_than(grant.since):
        return grant
    resource = grant.unit[0]
    lagging = set() if grant.is_foreign else {*grant.ids} & {*holders.on_offer.get(resource, ())}
    if lagging:
        lagging -= healthy_ids(resource)
    kept = lagging.union(holders.held_of(resource, grant.ids))
    return replace(grant, ids=tuple(each for each in grant.ids if each in kept))


def _in_order(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(ids))
