"""Where hardware that was given out is now."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from discovery.catalog.grants import Grant
from discovery.hardware.footprints import Footprint, FootprintIndex, KernelNode, Part, Role
from discovery.hardware.identity import Identity
from discovery.rules.rule import Candidate


class Heir(NamedTuple):
    """A candidate that has the hardware of a withdrawn grant."""

    candidate: Candidate
    # What its holder may start on. Empty unless all of the hardware is found, beyond doubt.
    nodes: dict[str, KernelNode]


class Whereabouts:
    """Knows every candidate, listed or not."""

    def __init__(self) -> None:
        self._candidates: dict[str, Sequence[Candidate]] = {}  # by resource
        self._index: FootprintIndex[tuple[str, int]] = FootprintIndex()
        self._places: dict[str, dict[str, int]] = {}  # how often each is named, by identity name
        self._seen_beside: dict[Identity, frozenset[Identity]] = {}  # see `Footprint.twins`

    def copy(self) -> "Whereabouts":
        made = Whereabouts()
        vars(made).update({name: each.copy() for name, each in vars(self).items()})
        return made

    def of(self, resource: str) -> Sequence[Candidate]:
        return self._candidates.get(resource, ())

    def file(self, resource: str, candidates: Sequence[Candidate]) -> set[str]:
        """Returns the names among theirs that several devices have."""
        for position, candidate in enumerate(self._candidates.pop(resource, ())):
            self._index.file((resource, position), Footprint())
            for name, place in _all_of(candidate.unit.footprint):
                self._count(name, place, -1)
        shared = set()
        for position, candidate in enumerate(candidates):
            self._candidates[resource] = candidates
            self._index.file((resource, position), candidate.unit.footprint)
            for name, place in _all_of(candidate.unit.footprint):
                self._count(name, place, 1)
                if twins := frozenset(t for t in candidate.unit.footprint.twins if t.name == name):
                    self._seen_beside[Identity(name, place)] = twins
                if twins or len(self._places[name]) > 1:
                    shared.add(name)
        return shared

    def _count(self, name: str, place: str, change: int) -> None:
        places = dict(self._places.pop(name, ()))  # A copy shares the old one.
        if count := places.pop(place, 0) + change:
            places[place] = count
        else:
            self._seen_beside.pop(Identity(name, place), None)
        if places:
            self._places[name] = places

    def twins_of(self, footprint: Footprint) -> frozenset[Identity]:
        """The devices that have the name of one of its own, which is in its place too."""
        return frozenset(
            Identity(name, other)
            for name, place in _all_of(footprint)
            if place in (places := self._places.get(name, ()))
            for other in places
            if other != place
        ).union(*(self._seen_beside.get(each, ()) for each in footprint.by_identity))

    def now(self, identity: Identity, grant: Grant) -> list[Identity]:
        """Itself, unless it has moved. Then each device that it could be."""
        places = self._places.get(identity.name, ())
        if identity.place in places or not places:
            return [identity]
        found = (Identity(identity.name, place) for place in sorted(places))
        return [
            each
            for each in found
            if each not in grant.twins and identity not in self._seen_beside.get(each, ())
        ] or [identity]

    def footprint_now(self, grant: Grant) -> Footprint:
        def moved(identities: frozenset[Identity]) -> frozenset[Identity]:
            return frozenset(now for each in identities for now in self.now(each, grant))

        parts = tuple(
            part._replace(identity=now, within=moved(part.within), built_on=moved(part.built_on))
            for part in grant.footprint.parts
            for now in self.now(part.identity, grant)
        )
        # The old one has its indexes made.
        return grant.footprint if parts == grant.footprint.parts else Footprint(parts)

    def find(self, part: Part, grant: Grant, footprint: Footprint) -> list[Part]:
        """The parts of a present footprint that are this part of a grant, beyond doubt."""
        identity, *others = self.now(part.identity, grant)
        if others:
            return []
        # More may be known of it than was then.
        return footprint.by_identity.get(identity) or [
            each for each in footprint.by_whole.get(identity, ()) if each.slot == identity
        ]

    def heir_of(self, grant: Grant, footprint_now: Footprint) -> Heir | None:
        if not (near := sorted(self._index.near(footprint_now))):
            return None
        candidates = [self._candidates[resource][position] for resource, position in near]
        # One in the same resource gives a container the same paths.
        candidates.sort(
            key=lambda each: (each.resource != grant.unit[0], bool(each.unit.outranked))
        )
        heirs: list[Candidate] = []
        nodes: dict[str, KernelNode] = {}
        is_whole = True
        for part in grant.footprint.parts:
            found = [] if part.role is Role.REACHED else list(self._finds(part, grant, candidates))
            if part.role is Role.OWN:
                is_whole &= bool(found)
                heirs += (candidate for candidate, _ in found)
            for candidate, paths in found:
                nodes |= {path: candidate.unit.footprint.nodes[path] for path in paths}
        return Heir(heirs[0], nodes if is_whole else {}) if heirs else None

    def _finds(
        self, part: Part, grant: Grant, candidates: list[Candidate]
    ) -> Iterator[tuple[Candidate, set[str]]]:
        """Each that has the part, with its nodes for that and those that come with any unit."""
        for candidate in candidates:
            footprint = candidate.unit.footprint
            if found := self.find(part, grant, footprint):
                others = (each for each in footprint.parts if each not in found)
                is_the_unit = any(each.role is Role.OWN for each in found)
                theirs = {p.node for p in others if p.role is not Role.REACHED or not is_the_unit}
                yield candidate, footprint.nodes.keys() - theirs


def _all_of(footprint: Footprint) -> set[Identity]:
    return {*footprint.by_identity, *footprint.by_whole}
