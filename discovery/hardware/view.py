"""What rules ask to have read, and what they are then shown."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from chassis.kubelet.runtime import CdiSupport
from discovery.hardware.devices import Device, PathMatch
from discovery.hardware.footprints import Footprint
from discovery.hardware.host_use import HostUse
from discovery.hardware.volumes import Volumes


@dataclass(frozen=True)
class Needs:
    """What has to be read for a rule. Nothing else is."""

    subsystems: frozenset[str] = frozenset()
    attributes: frozenset[tuple[str, str]] = frozenset()  # subsystem ("" for any) and name
    globs: frozenset[str] = frozenset()
    handed_over: frozenset[str] = frozenset()  # the globs whose directories pods get
    udevd: bool = False  # Without it the rule loses labels, properties or lasting links.
    cdi: bool = False  # Pods may get its units through CDI.
    volumes: bool = False  # Its units are PersistentVolumes.
    questions: frozenset[Hashable] = frozenset()  # for the follower of its kind's helper
    relatives: bool = False  # It is shown devices as `functions.related` gives them.

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(**{key: value | vars(other)[key] for key, value in vars(self).items()})


@dataclass(frozen=True)
class Hardware:
    """All that a rule may look at."""

    devices: Mapping[str, Device]  # by syspath
    matches: Mapping[str, tuple[PathMatch, ...]]  # by glob, sorted
    # A function, as it is read only if some rule matches a disk.
    host_use: Callable[[Footprint], Iterable[HostUse]] = lambda _: ()
    volumes: Callable[[], Volumes] = Volumes  # likewise
    nic_uses: Callable[[], Mapping[str, HostUse]] = dict  # by the function's syspath
    reports: Mapping[str, object] = field(default_factory=dict)  # of helper processes, by role
    cdi_support: CdiSupport = field(default_factory=CdiSupport)
    # Each `Unit.pairing` that the catalog remembers for a resource, the present ones first.
    pairings: Callable[[str], Sequence[frozenset[str]]] = lambda _: ()
    # The names of a resource's listed units, present or departed. None if it never was listed.
    listed: Callable[[str], Set[str] | None] = lambda _: None
    paired: Set[str] = frozenset()  # what earlier rules have put in theirs
