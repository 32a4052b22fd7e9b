"""From `devices` to units, under the IDs that generic-device-plugin gives."""

import hashlib
import itertools
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

import re2

from chassis.names import digest
from discovery.hardware.devices import Device, PathMatch
from discovery.hardware.footprints import Member, members_at
from discovery.hardware.globs import parse_glob
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.generic.config import GenericConfig, GenericDevice, Group, PathSpec, UsbSpec
from discovery.rules.conditions import Selector, path_is, value_is
from discovery.rules.context import Context, History
from discovery.rules.rule import Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Mount, Node, Unit

_MOST_ORDERS_TRIED = 720
# Its default from 0.2.0, and the one before.
_DEFAULT_DOMAINS = ("devic.es", "squat.ai")


def hashed_ids(paths: Iterable[str], count: int) -> Shares:
    return Shares("".join(paths), range(count), _hashed_id)


def _hashed_id(paths: str, copy: int) -> str:
    return hashlib.sha1(f"{copy}{paths}".encode(), usedforsecurity=False).hexdigest()


def rules(config: GenericConfig, context: Context) -> Iterator[Rule]:
    domain, why = context.domain, ""
    if not domain:
        domain, why = _default_domain([each.name for each in config.devices], context.history)
    return (_rule(entry, f"{domain}/{entry.name}", context, why) for entry in config.devices)


def _default_domain(names: list[str], history: History) -> tuple[str, str]:
    """With the reason. Any other is another plugin's: KubeVirt has a `tun` and a `kvm` too."""
    evidence = (
        (history.held, "pods hold these resources under it"),
        (history.known.keys(), "the kubelet knows these resources under it"),
        (history.remembered, "we offered these resources under it before"),
    )

    def support(domain: str) -> list[int]:
        return [sum(f"{domain}/{name}" in each for name in names) for each, _ in evidence]

    domain = max(_DEFAULT_DOMAINS, key=support)
    reasons = (reason for (_, reason), n in zip(evidence, support(domain), strict=True) if n)
    return domain, next(reasons, "it is the default")


def _rule(entry: GenericDevice, resource: str, context: Context, why_this_domain: str) -> Rule:
    known_ids = context.history.known.get(resource, set())

    def evaluate(hardware: Hardware) -> Iterator[Proposal]:
        units = [
            unit
            for group in entry.groups
            for unit in (
                _usb_units(group, hardware, known_ids)
                if group.usb
                else _path_units(group, hardware)
            )
        ]
        # Groups that overlap give the same IDs, and there the later group wins.
        taken: Counter[str] = Counter()  # how many, by the first
        names: set[str] = set()
        for unit in reversed(units):
            if ids := unit.ids[taken[unit.ids[0]] :]:
                name = f"{unit.name} ({ids[0][:8]})" if unit.name in names else unit.name
                taken[unit.ids[0]] += len(ids)
                names.add(name)
                yield Proposal(resource, replace(unit, name=name, ids=ids))

    usb = [spec for group in entry.groups for spec in group.usb]
    paths = [spec for group in entry.groups for spec in group.paths]
    globs = frozenset(spec.path for spec in paths)
    return Rule(
        label=f"devices '{entry.name}'",
        title=resource,
        policy=context.policy(entry),
        evaluate=evaluate,
        needs=Needs(
            subsystems=frozenset(["usb"] if usb else []),
            globs=globs,
            handed_over=frozenset(spec.path for spec in paths if spec.type != "mount"),
        ),
        dialect="generic-device-plugin",
        selectors=[*map(_usb_selector, usb), *((path_is(glob),) for glob in sorted(globs))],
        further_demands="its group has no match left for another required path",
        why_this_domain=why_this_domain,
        # A container with only /dev/fuse or the like can start while its plugin is down.
        guard_starts=bool(usb),
    )


def _usb_units(group: Group, hardware: Hardware, known_ids: Set[str]) -> Iterator[Unit]:
    """Every device that matches any selector goes into the one unit."""
    attached = sorted(filter(_is_usb_device, hardware.devices.values()), key=lambda d: d.node)
    found = [
        device
        for spec in group.usb
        for device in attached
        if device.usb == f"{spec.vendor}:{spec.product}"
        if not spec.serial or spec.serial.strip() == device.serial  # which is read unpadded
    ]
    if not found:
        return
    # The plugin before us hashed identical devices in random order. Pods hold what it chose.
    orders = itertools.islice(itertools.permutations(d.node for d in found), _MOST_ORDERS_TRIED)
    known = (order for order in orders if not known_ids.isdisjoint(hashed_ids(order, group.count)))
    paths = [device.node for device in found]
    selectors = (":".join(filter(None, (s.vendor, s.product, s.serial.strip()))) for s in group.usb)
    yield Unit(
        name=f"usb {' '.join(selectors)}",
        ids=hashed_ids(next(known, paths) if len(paths) > 1 else paths, group.count),
        keeps_ids=True,
        nodes=tuple(Node(path, path, "rw") for path in paths),
        members=tuple(Member(device, device.node) for device in found),
    )


def _usb_selector(spec: UsbSpec) -> Selector:
    serial = [value_is("serial", re2.escape(spec.serial.strip()))] if spec.serial else []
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
