"""Which nodes a native rule's `match` and `exclude` leave, and how they make units."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from discovery.config.native import Match, NativeResource
from discovery.model import ANY_WITH_A_NODE, Device, FileKind, Hardware, PathMatch
from discovery.rules.claims import ancestors
from discovery.rules.conditions import Selector, selector_of, selects

# Any other device without a node, such as a USB interface, has nothing to give a pod.
NODELESS_SUBSYSTEMS = ("net",)
_UNKNOWN = Device(syspath="", subsystem="", name="")


@dataclass(frozen=True)
class Member:
    """One node that a rule has selected."""

    path: str  # as matched; empty for a network interface
    target: str
    inode: int
    device: Device | None  # None if sysfs does not know it
    is_part_of_whole: bool  # it makes one unit with the other nodes of its hardware
    is_excluded: bool


def subsystems_of(match: Match) -> list[str]:
    """Those that must be scanned for it."""
    if match.path is not None:
        return []  # The paths lead to the devices.
    if match.subsystem and re.fullmatch(r"[\w-]+(\|[\w-]+)*", match.subsystem):
        return match.subsystem.split("|")
    return [ANY_WITH_A_NODE]


def _means_whole(match: Match, unit: str | None) -> bool:
    """A USB ID alone means all of it. Apart, its tty and its bus node would go to two pods."""
    names_hardware = match.usb or match.pci or match.serial or match.port
    names_nodes = match.subsystem or match.name or match.path or match.link
    return unit == "hardware" if unit else bool(names_hardware and not names_nodes)


class Selection:
    def __init__(self, entry: NativeResource) -> None:
        self.selectors = [selector_of(match) for match in entry.match]
        self.exclusions = [selector_of(match) for match in entry.exclude]
        self._by_path: list[tuple[str, Selector, bool]] = []
        self._by_values: list[tuple[list[str], Selector, bool]] = []
        for match, selector in zip(entry.match, self.selectors, strict=True):
            whole = _means_whole(match, entry.unit)
            if match.path is None:
                self._by_values.append((subsystems_of(match), selector, whole))
            else:
                self._by_path.append((match.path, _besides_path(selector), whole))

    @property
    def takes_nodes_singly(self) -> bool:
        """Whether a node is selected, and made a unit, whatever other nodes there are."""
        return not (self.exclusions or self._by_path or any(whole for *_, whole in self._by_values))

    def members(self, hardware: Hardware) -> list[Member]:
        """Each node once, and a device before those below it."""
        found = list(self._from_paths(hardware))
        found += filter(None, map(self.member_of, hardware.devices.values()))
        # A disk's node would reach its excluded partition, and a bus node its excluded tty.
        reaching = {
            syspath
            for member in found
            if member.is_excluded and member.device
            for syspath in ancestors(member.device.syspath)
        }
        distinct: dict[str, Member] = {}
        for member in found:
            syspath = member.device.syspath if member.device else ""
            if not member.is_excluded and syspath not in reaching:
                distinct.setdefault(member.target or syspath, member)
        return sorted(distinct.values(), key=lambda member: (order_of_arrival(member), member.path))

    def other_files(self, hardware: Hardware) -> list[str]:
        matches = (match for glob, *_ in self._by_path for match in hardware.matches[glob])
        return [match.path for match in matches if match.kind is FileKind.OTHER]

    def _is_excluded(self, device: Device) -> bool:
        return any(selects(exclusion, device) for exclusion in self.exclusions)

    def member_of(self, device: Device) -> Member | None:
        """By its values alone, whatever paths lead to it."""
        for subsystems, selector, whole in self._by_values:
            may_lack_node = (
                device.subsystem in NODELESS_SUBSYSTEMS and device.subsystem in subsystems
            )
            if (device.node or may_lack_node) and selects(selector, device):
                excluded = self._is_excluded(device)
                return Member(device.node, device.node, device.node_inode, device, whole, excluded)
        return None

    def _from_paths(self, hardware: Hardware) -> Iterator[Member]:
        for glob, selector, whole in self._by_path:
            for match in hardware.matches[glob]:
                device = hardware.devices.get(match.syspath)
                # One that sysfs has and the inventory has not is removed, or still with udevd.
                if match.kind is FileKind.OTHER or (match.syspath and not device):
                    continue
                if selects(selector, seen := _as_matched(device, match)):
                    excluded = self._is_excluded(seen)
                    yield Member(match.path, match.target, match.inode, device, whole, excluded)


def order_of_arrival(member: Member) -> str:
    """input9 comes before input10."""
    syspath = member.device.syspath if member.device else ""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), syspath)


def _besides_path(selector: Selector) -> Selector:
    return tuple(condition for condition in selector if condition.key != "path")


def _as_matched(device: Device | None, match: PathMatch) -> Device:
    """With the path that led to it among its links, so that `exclude` can name that too."""
    known = device or replace(_UNKNOWN, name=posixpath.basename(match.target), node=match.target)
    return replace(known, links=(*known.links, match.path))
