"""What one decision hands to the next."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from discovery.catalog.grants import Grant, ResourceIds, UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.known import KnownResource
from discovery.catalog.whereabouts import Heir, Whereabouts
from discovery.hardware.footprints import FootprintIndex
from discovery.hardware.sharing import Terms
from discovery.rules.rule import Candidate, Rule
from discovery.rules.unit import Notice, Unit


@dataclass(frozen=True)
class Listing:
    """A resource as the kubelet is to see it."""

    rule: Rule
    units: tuple[Unit, ...]
    # Names of the units whose holders no longer have the hardware that they were given.
    stale: frozenset[str]
    guards_starts: bool
    has_cdi_holders: bool = False


Listings = Mapping[str, Listing]  # by resource


class Unsettled(NamedTuple):
    """Of a listing that a later time or reading can change, with no other change."""

    wake_at: float | None
    awaits_holders: bool


@dataclass
class Standing:
    """What withdrawn grants mean for one unit."""

    blocker: Grant | None = None  # has its hardware
    displaced: list[Grant] = field(default_factory=list)  # have its IDs, and other hardware
    # Of a departed unit: its own grants, each with whatever has the hardware now.
    heirs: list[tuple[Grant, Heir | None]] = field(default_factory=list)
    # Of a departed unit: a holder may have been given a path to hardware that it had lost before.
    has_lost_a_path: bool = False
    # Of an outranked unit, whose grant stays withdrawn: the nodes that it has gained since, and
    # the grant's `seen_free`.
    gained: set[str] = field(default_factory=set)
    seen_free: frozenset[str] = frozenset()
    # IDs that lead to some of its hardware, though one of the two is no longer on offer.
    contested_by: set[ResourceIds] = field(default_factory=set)


@dataclass
class LastSeen:
    """The last decision's inputs and indexes, so that an unplug need not judge every resource.

    It is not stored, and it starts afresh with new rules.
    """

    rules: Sequence[Rule] = ()
    holders: Holders | None = None
    undecided: frozenset[str] = frozenset()
    # By resource. None: whatever they are next, they count as changed.
    candidates: dict[str, list[Candidate] | None] = field(default_factory=dict)
    notices: dict[str, set[Notice]] = field(default_factory=dict)
    listings: dict[str, Listing] = field(default_factory=dict)
    unsettled: dict[str, Unsettled] = field(default_factory=dict)
    standings: dict[UnitKey, Standing] = field(default_factory=dict)
    present: dict[UnitKey, tuple[Unit, Terms]] = field(default_factory=dict)
    present_index: FootprintIndex[UnitKey] = field(default_factory=FootprintIndex)
    granted_index: FootprintIndex[UnitKey] = field(default_factory=FootprintIndex)
    whereabouts: Whereabouts = field(default_factory=Whereabouts)
    # Units that take turns, and since when each has been held. None until holders are known.
    neighbours: dict[UnitKey, frozenset[UnitKey]] = field(default_factory=dict)
    held_since: dict[UnitKey, float] | None = None


@dataclass
class Memory:
    """Only the decision that has made it with `draft` may change it."""

    resources: dict[str, KnownResource] = field(default_factory=dict)
    granted: dict[UnitKey, Grant] = field(default_factory=dict)  # of present units
    withdrawn: list[Grant] = field(default_factory=list)
    # The signatures that a disk got from its holder, by the name of its identity.
    own_signatures: dict[str, frozenset[str]] = field(default_factory=dict)
    has_stand_ins: bool = field(default=True, compare=False)  # until `migrated` has found none
    last: LastSeen = field(default_factory=LastSeen, compare=False)
    edited: set[str] = field(default_factory=set, compare=False)  # since `draft`
    _next: list["Memory"] = field(default_factory=list, compare=False, repr=False)

    def draft(self) -> "Memory":
        """It shares each `KnownResource` with this one until that is taken with `edit`."""
        self.prepare_draft()
        return self._next.pop()

    def prepare_draft(self) -> None:
        """Copying takes longer than the rest of a decision, so an idle caller has it done early."""
        if not self._next:
            draft = replace(self, **_copies(self))
            draft.last, draft.edited = replace(self.last, **_copies(self.last)), set()
            self._next.append(draft)

    def edit(self, resource: str) -> KnownResource:
        if resource not in self.edited:
            known = self.resources.get(resource) or KnownResource()
            self.resources[resource] = replace(known, units=dict(known.units))
            self.edited.add(resource)
        return self.resources[resource]

    def note_first_holders(self, key: UnitKey, pods: frozenset[str] | None) -> None:
        if (known := self.resources[key[0]].units[key[1]]).first_holders != pods:
            self.edit(key[0]).units[key[1]] = replace(known, first_holders=pods)

    def offered(self) -> dict[str, dict[str, int]]:
        """The number of IDs, by resource and unit."""
        return {
            resource: {name: len(each.unit.ids) for name, each in known.units.items()}
            for resource, known in self.resources.items()
        }

    def listed(self, resource: str) -> Set[str] | None:
        """See `Hardware.listed`."""
        return self.resources[resource].units.keys() if resource in self.resources else None

    def pairings(self, resource: str) -> list[frozenset[str]]:
        """See `Hardware.pairings`."""
        known = self.resources[resource].units.values() if resource in self.resources else ()
        latest = sorted(
            known, key=lambda each: (each.gone_since is not None, -(each.gone_since or 0))
        )
        # Those that virt-handler serves are never listed, so only the candidates have them.
        found = (*(self.last.candidates.get(resource) or ()), *latest)
        return [each.unit.pairing for each in found if each.unit.pairing]


def _copies(owner: object) -> dict[str, Any]:
    return {key: each.copy() for key, each in vars(owner).items() if hasattr(each, "copy")}
