"""Which nodes a native rule's `match` and `exclude` leave, and how they make units."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from discovery.config.patterns import Pattern
from discovery.config.pci_values import is_among, parse_numbers
from discovery.hardware.devices import ANY_WITH_A_NODE, Device, FileKind
from discovery.hardware.footprints import Member, members_at
from discovery.hardware.functions import pf_names
from discovery.hardware.ports import coarse_port
from discovery.hardware.sysfs import in_natural_order
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.native.config import Match, NativeResource
from discovery.rules.conditions import Condition, Selector, path_is, selects, value_is
from discovery.rules.exclusions import Excluded, is_excluded
from discovery.rules.values import PLAIN_KEYS, drive_serial

# Any other device without a node, such as a USB interface, has nothing to give a pod.
NODELESS_SUBSYSTEMS = ("net",)
_UNKNOWN = Device(syspath="", subsystem="", name="")


@dataclass(frozen=True)
class Selected:
    """One node, directory or network interface that a rule has selected."""

    members: tuple[Member, ...]  # itself, and then the nodes in it
    is_part_of_whole: bool  # it makes one unit with the other nodes of its hardware

    @property
    def device(self) -> Device | None:
        return self.members[0].device

    @property
    def path(self) -> str:
        """As matched; empty for a network interface."""
        return self.members[0].path


def subsystems_of(match: Match) -> list[str]:
    """Those that must be scanned for it."""
    if match.path is not None:
        return []  # The paths lead to the devices.
    if match.subsystem and re.fullmatch(r"[\w-]+(\|[\w-]+)*", match.subsystem):
        return match.subsystem.split("|")
    return [ANY_WITH_A_NODE]


def needs_to_exclude(matches: list[Match]) -> Needs:
    """An excluded device has to be known, or a unit could reach it unnoticed."""
    return Needs(
        subsystems=frozenset(each for match in matches for each in subsystems_of(match)),
        globs=frozenset(match.path for match in matches if match.path is not None),
    )


def _means_whole(match: Match, unit: str | None) -> bool:
    """A USB ID alone means all of it. Apart, its tty and its bus node would go to two pods."""
    names_hardware = match.usb or match.pci or match.serial or match.port
    return unit == "hardware" if unit else bool(names_hardware and not match.names_nodes)


def selector_of(match: Match) -> Selector:
    def conditions() -> Iterator[Condition]:
        for key in PLAIN_KEYS:
            if (pattern := getattr(match, key)) is None:
                continue
            condition = value_is(key, pattern)
            # An sg node takes raw commands, so a serial leads to it only if the match names it.
            if key == "serial" and "scsi_generic" in subsystems_of(match):
                condition = replace(condition, values=lambda device: [drive_serial(device)])
            yield condition
        if match.link is not None:
            accepts = Pattern(match.link).matches_whole
            yield Condition("link", match.link, lambda device: device.links, accepts)
        if match.path is not None:
            yield path_is(match.path)
        if match.pf is not None:
            yield Condition("pf", match.pf, pf_names, Pattern(match.pf).matches_whole)
        if match.vf is not None:
            numbers = parse_numbers(match.vf)
            yield Condition("vf", match.vf, lambda d: [d.vf], lambda vf: is_among(vf, numbers))
        yield from (value_is(f"properties.{k}", v) for k, v in match.properties.items())
        yield from (value_is(f"attributes.{k}", v) for k, v in match.attributes.items())

    return tuple(conditions())


def _widened(exclusion: Selector) -> Selector:
    """An exclusion that misses puts hardware on offer, so either name of a port counts."""

    def ports_of(device: Device) -> list[str]:
        return [device.port, *filter(None, [coarse_port(device.syspath)])]

    return tuple(replace(c, values=ports_of) if c.key == "port" else c for c in exclusion)


class Selection:
    def __init__(self, entry: NativeResource) -> None:
        self._nodeless = ("pci",) if entry.is_of_functions else NODELESS_SUBSYSTEMS
        self.matches = entry.match
        if entry.is_of_functions:
            self.matches = [each.model_copy(update={"subsystem": "pci"}) for each in entry.match]
        self.selectors = [selector_of(match) for match in self.matches]
        self.exclusions = [_widened(selector_of(match)) for match in entry.exclude]
        self._by_path: list[tuple[str, Selector, bool]] = []
        self._by_values: list[tuple[list[str], Selector, bool]] = []
        for match, selector in zip(self.matches, self.selectors, strict=True):
            whole = _means_whole(match, entry.unit)
            if match.path is None:
                self._by_values.append((subsystems_of(match), selector, whole))
            else:
                self._by_path.append((match.path, _besides_path(selector), whole))

    @property
    def can_be_divided(self) -> bool:
        """Into groups. A node in a matched directory would be selected by its values in two."""
        return not self.exclusions and not (self._by_path and self._by_values)

    @property
    def joins_nodes(self) -> bool:
        """Whether those of one piece of hardware can make one unit."""
        return any(whole for *_, whole in (*self._by_values, *self._by_path))

    def selected(self, hardware: Hardware) -> list[Selected]:
        """Each node once, and a device before those below it."""
        found = list(self._from_paths(hardware))
        found += filter(None, map(self.by_values, hardware.devices.values()))
        # A bus node would reach its excluded tty, but its hardware's other nodes can stay.
        excluded = Excluded(self.exclusions, hardware)
        distinct: dict[str, Selected] = {}
        for each in found:
            if not excluded.reached_by(each.members):
                key = each.device.syspath if each.device else each.members[0].node
                distinct.setdefault(key, each)
        return sorted(distinct.values(), key=lambda each: (order_of_arrival(each), each.path))

    def other_files(self, hardware: Hardware) -> list[str]:
        """Of the globs that match nothing else. Beside devices, such files do no harm."""
        by_glob = (hardware.matches[glob] for glob, *_ in self._by_path)
        in_vain = (each for each in by_glob if all(m.kind is FileKind.OTHER for m in each))
        return [match.path for matches in in_vain for match in matches]

    def by_values(self, device: Device) -> Selected | None:
        """By its values alone, whatever paths lead to it."""
        for subsystems, selector, whole in self._by_values:
            may_lack_node = device.subsystem in self._nodeless and device.subsystem in subsystems
            if (device.node or may_lack_node) and selects(selector, device):
                return Selected((Member(device, device.node),), whole)
        return None

    def _from_paths(self, hardware: Hardware) -> Iterator[Selected]:
        for glob, selector, whole in self._by_path:
            for match in hardware.matches[glob]:
                members = members_at(match, hardware.devices)
                if match.kind is FileKind.OTHER or not members:
                    continue
                seen = [_as_matched(member) for member in members]
                if selects(selector, seen[0]) and not any(
                    is_excluded(each, self.exclusions) for each in seen
                ):
                    yield Selected(tuple(members), whole)


def order_of_arrival(selected: Selected) -> str:
    return in_natural_order(selected.device.syspath if selected.device else "")


def _besides_path(selector: Selector) -> Selector:
    return tuple(condition for condition in selector if condition.key != "path")


def _as_matched(member: Member) -> Device:
    """With the path that led to it among its links, so that `exclude` can name that too."""
    name = posixpath.basename(member.node)
    known = member.device or replace(_UNKNOWN, name=name, node=member.node)
    return replace(known, links=(*known.links, member.path))
