"""generic-device-plugin's `devices`."""

import hashlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

import re2

from chassis.names import digest
from discovery.config.generic import GenericDevice, Group, PathSpec, UsbSpec
from discovery.globs import parse_glob
from discovery.hardware.devices import Device, PathMatch
from discovery.hardware.footprints import Member, members_at
from discovery.model import Hardware, Mount, Node, Unit
from discovery.rules.base import Candidate, Needs, Rule
from discovery.rules.conditions import Selector, path_is, value_is

_MOST_ORDERS_TRIED = 720


def hashed_ids(paths: Iterable[str], count: int) -> tuple[str, ...]:
    joined = "".join(paths)
    texts = (f"{copy}{joined}".encode() for copy in range(count))
    return tuple(hashlib.sha1(text, usedforsecurity=False).hexdigest() for text in texts)


class GenericRule(Rule):
    dialect = "generic-device-plugin"
    further_demands = "its group has no match left for another required path"

    def __init__(self, entry: GenericDevice, domain: str, known_ids: Set[str]) -> None:
        """`known_ids` are those that the kubelet has for this resource already."""
        self.label = f"devices '{entry.name}'"
        self.fixed_resource = self.title = f"{domain}/{entry.name}"
        has_usb = any(group.usb for group in entry.groups)
        paths = [spec for group in entry.groups for spec in group.paths]
        self.needs = Needs(
            subsystems=frozenset(["usb"] if has_usb else []),
            globs=frozenset(spec.path for spec in paths),
            handed_over=frozenset(spec.path for spec in paths if spec.type != "mount"),
        )
        # A container with only /dev/fuse or the like can start while its plugin is down.
        self.guard_starts = has_usb
        self.selectors = [
            *(_usb_selector(spec) for group in entry.groups for spec in group.usb),
            *((path_is(glob),) for glob in sorted(self.needs.globs)),
        ]
        self._groups = entry.groups
        self._known_ids = known_ids

    def evaluate(self, hardware: Hardware) -> Iterator[Candidate]:
        units = [
            unit
            for group in self._groups
            for unit in (self._usb_units if group.usb else _path_units)(group, hardware)
        ]
        # Groups that overlap give the same IDs, and there the later group wins.
        taken: set[str] = set()
        names: set[str] = set()
        for unit in reversed(units):
            if ids := tuple(each for each in unit.ids if each not in taken):
                name = f"{unit.name} ({ids[0][:8]})" if unit.name in names else unit.name
                taken.update(ids)
                names.add(name)
                yield Candidate(self.title, self, replace(unit, name=name, ids=ids))

    def _usb_units(self, group: Group, hardware: Hardware) -> Iterator[Unit]:
        """Every device that matches any selector goes into the one unit."""
        attached = sorted(filter(_is_usb_device, hardware.devices.values()), key=lambda d: d.node)
        found = [
            device
            for spec in group.usb
            for device in attached
            if device.usb == f"{spec.vendor}:{spec.product}" and spec.serial in ("", device.serial)
        ]
        if not found:
            return
        # The plugin before us hashed identical devices in random order. Pods hold what it chose.
        orders = itertools.islice(itertools.permutations(d.node for d in found), _MOST_ORDERS_TRIED)
        known = (
            order
            for order in orders
            if not self._known_ids.isdisjoint(hashed_ids(order, group.count))
        )
        paths = [device.node for device in found]
        selectors = (":".join(filter(None, (s.vendor, s.product, s.serial))) for s in group.usb)
        yield Unit(
            name=f"usb {' '.join(selectors)}",
            ids=hashed_ids(next(known, paths) if len(paths) > 1 else paths, group.count),
            keeps_ids=True,
            nodes=tuple(Node(path, path, "rw") for path in paths),
            members=tuple(Member(device, device.node) for device in found),
        )


def _usb_selector(spec: UsbSpec) -> Selector:
    serial = [value_is("serial", re2.escape(spec.serial))] if spec.serial else []
    ids = value_is("usb", f"{spec.vendor}:{spec.product}")
    return value_is("devtype", "usb_device"), ids, *serial


def _is_usb_device(device: Device) -> bool:
    return device.devtype == "usb_device" and bool(device.node)


def _path_units(group: Group, hardware: Hardware) -> Iterator[Unit]:
    """Unit i takes match i of every path, and a path's matches may be used `limit` times."""
    columns = [
        (spec, matches)
        for spec in group.paths
        if (matches := _matches_of(spec, hardware)) or not spec.optional
    ]
    most = max((len(matches) for _, matches in columns), default=0)
    for index in range(min([most, *(len(matches) * spec.limit for spec, matches in columns)])):
        row = [(spec, found[index % len(found)]) for spec, found in columns]
        yield _path_unit(group, row, hardware)


def _matches_of(spec: PathSpec, hardware: Hardware) -> list[PathMatch]:
    found = hardware.matches[spec.path]
    return [each for each in found if not (spec.optional and _is_unread(each, hardware))]


def _is_unread(match: PathMatch, hardware: Hardware) -> bool:
    """It is on its way in or out, and nobody can say what it is."""
    return bool(match.syspath) and match.syspath not in hardware.devices


def _path_unit(group: Group, members: list[tuple[PathSpec, PathMatch]], hardware: Hardware) -> Unit:
    nodes, mounts = [], []
    for spec, match in members:
        inside = spec.mount_path or match.path
        inside += posixpath.basename(match.path) if inside.endswith("/") else ""
        if spec.type == "mount":
            mounts.append(Mount(match.path, inside, spec.read_only))
        else:
            nodes.append(Node(match.path, inside, spec.permissions))
    # The name leaves out the optional paths, so that the IDs stay when one comes or goes.
    defining = [match.path for spec, match in members if not spec.optional] or [
        match.path for spec, match in members if _has_wildcard(spec.path)
    ][:1]
    has_optional = any(spec.optional for spec in group.paths)
    if has_optional:
        defining.append(f"(optional {digest(' '.join(spec.path for spec in group.paths))})")
    # A mount gives no right to open a node.
    devices = [match for spec, match in members if spec.type != "mount"]
    unread = (each.path for each in devices if _is_unread(each, hardware))
    return Unit(
        name=" ".join(defining),
        ids=hashed_ids((match.path for _, match in members), group.count),
        keeps_ids=has_optional,
        nodes=tuple(nodes),
        mounts=tuple(mounts),
        members=tuple(each for match in devices for each in members_at(match, hardware.devices)),
        problem=next((f"{path} is not ready" for path in unread), ""),
    )


def _has_wildcard(glob: str) -> bool:
    return any(component.literal is None for component in parse_glob(glob))
