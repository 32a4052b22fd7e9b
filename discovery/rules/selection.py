"""Which nodes a native rule's `match` and `exclude` leave, and how they make units."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from discovery.config.native import Match, NativeResource
from discovery.model import ANY_WITH_A_NODE, Device, FileKind, Hardware, PathMatch
from discovery.rules.base import PerDevice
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


def subsystems_of(match: Match) -> list[str]:
    """Those that must be scanned for it."""
    if match.path is not None:
        return []  # The paths lead to the devices.
    if match.subsystem and re.fullmatch(r"[\w-]+(\|[\w-]+)*", match.subsystem):
        return match.subsystem.split("|")
    return [ANY_WITH_A_NODE]


class Selection:
    def __init__(self, entry: NativeResource) -> None:
        self.selectors = [selector_of(match) for match in entry.match]
        self.exclusions = [selector_of(match) for match in entry.exclude]
        pairs = list(zip(entry.match, self.selectors, strict=True))
        self._by_path = [(m.path, _besides_path(s)) for m, s in pairs if m.path is not None]
        self._by_values = [(subsystems_of(m), s) for m, s in pairs if m.path is None]
        self._from_devices = PerDevice(self._member)
        # "This USB device" means all of it. Apart, its tty and its bus node would go to two pods.
        names_hardware = all(
            (m.usb or m.pci or m.serial or m.port)
            and not (m.subsystem or m.name or m.path or m.link)
            for m in entry.match
        )
        self.groups_nodes = entry.unit == "hardware" or (not entry.unit and bool(names_hardware))

    def members(self, hardware: Hardware) -> list[Member]:
        """Each node once, and a device before those below it."""
        found = list(self._from_paths(hardware))
        if self._by_values:
            found += self._from_devices.over(hardware)
        distinct: dict[object, Member] = {}
        for member in found:
            distinct.setdefault(member.target or (member.device and member.device.syspath), member)
        return sorted(
            distinct.values(), key=lambda m: (m.device.syspath if m.device else "", m.path)
        )

    def other_files(self, hardware: Hardware) -> list[str]:
        matches = (match for glob, _ in self._by_path for match in hardware.matches[glob])
        return [match.path for match in matches if match.kind is FileKind.OTHER]

    def is_excluded(self, device: Device) -> bool:
        return any(selects(exclusion, device) for exclusion in self.exclusions)

    def _member(self, device: Device) -> Member | None:
        for subsystems, selector in self._by_values:
            may_lack_node = (
                device.subsystem in NODELESS_SUBSYSTEMS and device.subsystem in subsystems
            )
            if (device.node or may_lack_node) and selects(selector, device):
                member = Member(device.node, device.node, device.node_inode, device)
                return None if self.is_excluded(device) else member
        return None

    def _from_paths(self, hardware: Hardware) -> Iterator[Member]:
        for glob, selector in self._by_path:
            for match in hardware.matches[glob]:
                device = hardware.devices.get(match.syspath)
                # One that sysfs has and the inventory has not is removed, or still with udevd.
                if match.kind is FileKind.OTHER or (match.syspath and not device):
                    continue
                seen = _as_matched(device, match)
                if selects(selector, seen) and not self.is_excluded(seen):
                    yield Member(match.path, match.target, match.inode, device)


def _besides_path(selector: Selector) -> Selector:
    return tuple(condition for condition in selector if condition.key != "path")


def _as_matched(device: Device | None, match: PathMatch) -> Device:
    """With the path that led to it among its links, so that `exclude` can name that too."""
    known = device or replace(_UNKNOWN, name=posixpath.basename(match.target), node=match.target)
    return replace(known, links=(*known.links, match.path))
