"""What every rule is."""

import abc
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from discovery.hardware.devices import Device
from discovery.hardware.sharing import Terms
from discovery.model import Hardware, Notice, Unit
from discovery.rules.conditions import Selector
from protos.bus_pb2 import Resource

T = TypeVar("T")
UDEV_MANAGER = "udev-manager"


@dataclass(frozen=True)
class Needs:
    """What has to be read for a rule. Nothing else is."""

    subsystems: frozenset[str] = frozenset()
    attributes: frozenset[tuple[str, str]] = frozenset()  # subsystem ("" for any) and name
    globs: frozenset[str] = frozenset()
    handed_over: frozenset[str] = frozenset()  # the globs whose directories pods get
    gpus: bool = False

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            self.subsystems | other.subsystems,
            self.attributes | other.attributes,
            self.globs | other.globs,
            self.handed_over | other.handed_over,
            self.gpus or other.gpus,
        )


@dataclass(frozen=True)
class Candidate:
    """A unit that a rule puts forward for a resource."""

    resource: str
    rule: "Rule"
    unit: Unit
    order: str = ""  # among its rule's candidates, where their groups' names would give another

    @property
    def terms(self) -> Terms:
        return self.rule.terms_of(self.unit)

    @property
    def is_listed(self) -> bool:
        """An outranked unit of a borrowed dialect keeps the IDs that its own tool would give."""
        return not (self.rule.only_reserves or (self.unit.outranked and self.rule.yields_to_others))


@dataclass(frozen=True)
class Poll:
    """Asks for a device's attributes to be read now and then, as they change with no event."""

    syspath: str


@dataclass(frozen=True)
class Undecided:
    """The rule cannot tell yet what there is, so its resources are left as they are."""


Finding = Candidate | Notice | Poll | Undecided


class Rule(abc.ABC):
    # Names the rule to the operator, and in the state file as a resource's incumbent.
    label: str
    # Its resource's name, with a placeholder if that depends on the device.
    title: str
    needs = Needs()
    # For explanations: it wants the devices that any selector and no exclusion selects.
    selectors: Sequence[Selector] = ()
    exclusions: Sequence[Selector] = ()
    # What to say of a device that they select and that is still left out.
    further_demands = "it gives no unit; see the notes"
    expected_units = 0
    # Registered from the start, with or without devices.
    fixed_resource: str | None = None
    dialect = ""  # see `Terms`
    allows_overlap = False
    allows_host_use = False
    # Its devices are another plugin's: they are kept from later rules, and not offered.
    only_reserves = False
    # It loses labels, properties or lasting links without udevd.
    needs_udevd = False
    # Starts are checked even while no unit has hardware that could be mistaken for other.
    guard_starts = True
    placement: Resource.Placement.ValueType = Resource.ANY
    lists_paths = False
    most_per_container = 0  # IDs; 0 for any number
    through_dra = False

    @property
    def yields_to_others(self) -> bool:
        """Whether it lists no unit for hardware that an earlier rule has taken."""
        return not self.dialect

    def terms_of(self, unit: Unit) -> Terms:
        has_shares = len(unit.ids) > 1 and not unit.is_quota
        return Terms(self.label, self.dialect, has_shares, self.allows_overlap)

    def wants(self, device: Device) -> bool:
        """Whether a device of a subsystem that it needs can matter to it."""
        return True

    def group_of(self, device: Device) -> str:
        """It is shown each group by itself, so devices that affect one another must share one."""
        return ""

    @abc.abstractmethod
    def evaluate(self, hardware: Hardware) -> Iterable[Finding]:
        """`hardware` has the devices that it wants, and those that its globs lead to."""

    @property
    def families(self) -> list[str]:
        """Each form that its resources' names take, with * for what devices give."""
        return [re.sub(r"\{[^{}]*\}", "*", self.title)]

    def family_of(self, resource: str) -> str:
        return resource if resource in self.families else self.families[-1]

    def covers(self, resource: str) -> bool:
        """Whether some device could make this rule give `resource`."""
        return resource == self.fixed_resource

    def most_per_container_of(self, resource: str) -> int:
        return self.most_per_container


class PerDevice(Generic[T]):
    """Applies a function to each device, reusing its results for those that have not changed."""

    def __init__(self, function: Callable[[Device], T | None]) -> None:
        self._function = function
        self._results: dict[str, tuple[Device, T | None]] = {}

    def over(self, hardware: Hardware) -> list[T]:
        known = self._results
        self._results = {
            syspath: result
            if (result := known.get(syspath)) and result[0] is device
            else (device, self._function(device))
            for syspath, device in hardware.devices.items()
        }
        return [result for _, result in self._results.values() if result is not None]
