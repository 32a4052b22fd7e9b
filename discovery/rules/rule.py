"""What a rule is, and what it gives."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from chassis.names import Api
from discovery.hardware.devices import Device
from discovery.hardware.sharing import Terms
from discovery.hardware.view import Hardware, Needs
from discovery.rules.conditions import Selector
from discovery.rules.unit import Notice, Unit
from protos.bus_pb2 import Resource


class Policy(NamedTuple):
    """The keys that every entry of a config has."""

    api: Api = Api.DEVICE_PLUGIN
    allows_host_use: bool = False
    allows_overlap: bool = False
    uses_cdi: bool = False
    ignores_replug: bool = False
    evict_after: float = 0.0  # seconds; 0 for never
    node_selector: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Proposal:
    """A unit that a rule puts forward for a resource."""

    resource: str
    unit: Unit
    order: str = ""  # among its rule's units, where their groups' names would give another


@dataclass(frozen=True)
class Poll:
    """Asks for a device's attributes to be read now and then, as they change with no event."""

    syspath: str


@dataclass(frozen=True)
class Undecided:
    """The rule cannot tell yet what there is, so its resources are left as they are."""


Finding = Proposal | Notice | Poll | Undecided


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    """One entry of a config, as a function from hardware to units.

    Discovery calls `evaluate` whenever something in `needs` changes, with the devices of one group
    that the rule wants or that its globs lead to. It must do no I/O and remember nothing.
    It must list in `Unit.members` every device and path that a pod would reach: the checks for
    host use, overlap and identity follow from those, so a rule makes none of its own.
    """

    label: str  # names it to the operator, and in the state file
    title: str  # its resource's name, with a placeholder if that depends on the device
    policy: Policy
    evaluate: Callable[[Hardware], Iterable[Finding]]

    # What it is shown. Devices that affect one another must be in one group.
    needs: Needs = field(default_factory=Needs)
    wants: Callable[[Device], bool] = lambda _: True
    group_of: Callable[[Device], str] = lambda _: ""

    # Whether some device could make it give a resource. None: it gives `title` on every node.
    could_give: Callable[[str], bool] | None = None
    other_families: Sequence[str] = ()  # see `families`
    dialect: str = ""  # see `Terms`
    # Its devices are another plugin's: they are kept from later rules, and not offered.
    only_reserves: bool = False
    # Set while it waits for the node's labels. It then lists only the units, of a resource, that
    # the node has offered before, and keeps its other devices from later rules' new units.
    was_offered: Callable[[str, Unit], bool] | None = None

    # For explanations: it is after the devices that any selector and no exclusion selects.
    selectors: Sequence[Selector] = ()
    exclusions: Sequence[Selector] = ()
    # What to say of a device that they select and that is still left out.
    further_demands: str = "it gives no unit; see the notes"
    why_this_domain: str = ""  # if the config names none
    expected_units: int = 0

    # For the plugin. See the bus's `Resource`.
    guard_starts: bool = True  # even while no unit has hardware that could be mistaken for other
    placement: Resource.Placement.ValueType = Resource.ANY
    lists_paths: bool = False

    @property
    def fixed_resource(self) -> str | None:
        """Registered from the start, with or without devices."""
        return None if self.could_give or self.only_reserves else self.title

    @cached_property
    def families(self) -> list[str]:
        """Each form that its resources' names take, with * for what devices give."""
        return [re.sub(r"\{[^{}]*\}", "*", self.title), *self.other_families]

    @property
    def yields_to_others(self) -> bool:
        """Whether it lists no unit for hardware that an earlier rule has taken."""
        return not self.dialect

    def covers(self, resource: str) -> bool:
        return self.could_give(resource) if self.could_give else resource == self.fixed_resource

    def family_of(self, resource: str) -> str:
        return resource if resource in self.families else self.families[-1]

    def terms_of(self, unit: Unit) -> Terms:
        has_shares = len(unit.ids) > 1 and not unit.is_quota
        # No other tool has volumes, so none of their ways of sharing a node applies.
        dialect = "" if self.policy.api is Api.VOLUME else self.dialect
        return Terms(self.label, dialect, has_shares, self.policy.allows_overlap)


@dataclass(frozen=True)
class Candidate:
    """A proposal with its rule, once its unit has a footprint."""

    resource: str
    rule: Rule
    unit: Unit
    order: str = ""
    is_held_back: bool = False  # for an earlier candidate that waits

    @property
    def terms(self) -> Terms:
        return self.rule.terms_of(self.unit)

    @property
    def waits(self) -> bool:
        """See `Rule.was_offered`."""
        return bool(self.rule.was_offered and not self.rule.was_offered(self.resource, self.unit))

    @property
    def is_listed(self) -> bool:
        """An outranked unit of a borrowed dialect keeps the IDs that its own tool would give."""
        has_yielded = self.is_held_back or (self.unit.outranked and self.rule.yields_to_others)
        return not (self.rule.only_reserves or has_yielded or self.waits)


Result = Candidate | Notice | Poll | Undecided
