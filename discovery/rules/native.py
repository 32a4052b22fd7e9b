"""Our own `resources`."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from discovery.config.native import NativeResource
from discovery.globs import escape_glob
from discovery.model import Device, Hardware, Mount, Node, Notice, Unit
from discovery.patterns import Pattern
from discovery.rules import fitness, identity
from discovery.rules.base import Candidate, Finding, Needs, Poll, Rule
from discovery.rules.conditions import attributes_in
from discovery.rules.selection import Member, Selection, order_of_arrival, subsystems_of
from discovery.rules.values import value_of
from discovery.templates import Template, parse_template
from protos.bus_pb2 import Resource


class _MissingValue(Exception):
    pass


class NativeRule(Rule):
    yields_to_others = True
    needs_udevd = True
    lists_paths = True

    def __init__(self, entry: NativeResource, domain: str, *, numa_hints: bool = True) -> None:
        self._entry = entry
        self._domain = domain
        self._numa_hints = numa_hints
        self._name = parse_template(entry.name)
        self._container_path = parse_template(entry.container_path or "")
        self._env = [(parse_template(k), parse_template(v)) for k, v in entry.env.items()]
        self._healthy_when = {name: Pattern(text) for name, text in entry.healthy_when.items()}
        self.selection = Selection(entry)
        self.label = f"resources '{entry.name}'"
        self.title = f"{domain}/{entry.name}"
        self.fixed_resource = None if self._name.fields else self.title
        self.placement = Resource.PACK if entry.placement == "pack" else Resource.SPREAD
        self.selectors = self.selection.selectors
        self.exclusions = self.selection.exclusions
        self.expected_units = entry.expect
        self.needs = self._needs()

    def _needs(self) -> Needs:
        entry = self._entry
        templates = (self._name, self._container_path, *(t for pair in self._env for t in pair))
        keys = [key for template in templates for key in template.fields]
        names = {key.removeprefix("attributes.") for key in keys if key.startswith("attributes.")}
        globs = {match.path for match in entry.match if match.path is not None}
        return Needs(
            subsystems=frozenset(each for match in entry.match for each in subsystems_of(match)),
            attributes=fitness.ATTRIBUTES
            | attributes_in([*self.selectors, *self.exclusions])
            | {("", name) for name in (*names, *entry.healthy_when)},
            globs=frozenset(globs | {escape_glob(node.path) for node in entry.extra_nodes}),
        )

    def covers(self, resource: str) -> bool:
        if self.fixed_resource:
            return resource == self.fixed_resource
        domain, _, name = resource.partition("/")
        return domain == self._domain and self._name.could_give(name)

    def wants(self, device: Device) -> bool:
        return self.selection.member_of(device) is not None

    def group_of(self, device: Device) -> str:
        if self._entry.extra_nodes or not self.selection.takes_nodes_singly:
            return ""
        # Namesakes at one port are numbered together.
        return f"{identity.stable_name(device)} {device.port}" if device.port else device.syspath

    def evaluate(self, hardware: Hardware) -> Iterator[Finding]:
        for path in self.selection.other_files(hardware):
            yield Notice("a matched path is not a device", path, self.title)
        groups: dict[object, list[Member]] = {}
        for member in self.selection.members(hardware):
            device = member.device
            anchor = device.hardware_path if device and member.is_part_of_whole else ""
            groups.setdefault(anchor or len(groups), []).append(member)
            if device and (self._healthy_when or fitness.can_change_silently(device)):
                yield Poll(device.syspath)
        namesakes: Counter[tuple[str, str]] = Counter()
        for members in groups.values():
            try:
                name = _filled(self._name, members, lambda value: value.replace(":", "-"))
                unit = self._unit(members, hardware, namesakes)
                yield Candidate(f"{self._domain}/{name}", self, unit, order_of_arrival(members[0]))
            except _MissingValue as missing:
                yield Notice("a device is left out", str(missing), self.title)

    def _unit(
        self, members: list[Member], hardware: Hardware, namesakes: Counter[tuple[str, str]]
    ) -> Unit:
        devices = [member.device for member in members if member.device]
        extra_nodes, common, problem = self._extra_nodes(hardware)
        problems = (fitness.problem_of(device, self._healthy_when) for device in devices)
        own_nodes = {member.target: member.inode for member in members if member.target}
        own_nodes |= {device.node: device.node_inode for device in devices if device.node}
        common_part = Unit(
            name="",
            ids=(),
            problem=next(filter(None, problems), problem),
            host_use=None
            if self._entry.allow_host_use
            else fitness.host_use_of([*devices, *self._extra_devices(hardware)], hardware),
            numa_node=devices[0].numa_node if devices and self._numa_hints else None,
            mounts=tuple(
                Mount(mount.path, mount.container_path or mount.path, mount.read_only)
                for mount in self._entry.mounts
            ),
            env={
                _filled(name, members, _as_variable): _filled(value, members, required=False)
                for name, value in self._env
            },
            own_nodes=common | own_nodes,
            common_nodes=frozenset(common.keys() - own_nodes.keys()),
            hardware=frozenset(map(_hardware_key, members)),
            within=frozenset().union(*map(identity.enclosing_keys, devices)),
            syspaths=frozenset(path for each in devices for path in (each.syspath, *each.reaches)),
        )

        def named(text: str, *, by_port: bool) -> Unit:
            name = identity.unit_name(text)
            nodes = [
                self._node(member, members, by_port=by_port) for member in members if member.path
            ]
            ids = identity.share_ids(name, self._entry.shares)
            return replace(common_part, name=name, ids=ids, nodes=(*nodes, *extra_nodes))

        name, place = _name_and_place(members, whole=members[0].is_part_of_whole)
        if devices and (port := devices[0].port):
            # One function can have several nodes of a kind, as a keyboard has event nodes.
            namesakes[name, port] += 1
            if (number := namesakes[name, port]) > 1:
                name += f"-{number}"
                common_part = replace(
                    common_part,
                    hardware=frozenset(f"{key} {number}" for key in common_part.hardware),
                )
        if not place:
            return named(name, by_port=False)
        twin = named(f"{name}@{place}", by_port=True)
        twin = replace(twin, place=twin.name)
        return replace(named(name, by_port=False), place=twin.name, as_twin=twin)

    def _node(self, member: Member, members: list[Member], *, by_port: bool) -> Node:
        host_path, device = member.path, member.device
        if device and device.node_inode and identity.stable_name(device):
            host_path = identity.host_path(device, by_port=by_port)
        # `containerPath` means the tty or such. libusb looks for the bus node where it is.
        if device and device.devtype == "usb_device" and len(members) > 1:
            return Node(host_path, member.path, self._entry.permissions)
        inside = _filled(self._container_path, [member], _as_file_name) or member.path
        inside += posixpath.basename(member.path) if inside.endswith("/") else ""
        return Node(host_path, inside, self._entry.permissions)

    def _extra_devices(self, hardware: Hardware) -> list[Device]:
        matches = (
            m for node in self._entry.extra_nodes for m in hardware.matches[escape_glob(node.path)]
        )
        return [hardware.devices[m.syspath] for m in matches if m.syspath in hardware.devices]

    def _extra_nodes(self, hardware: Hardware) -> tuple[list[Node], dict[str, int], str]:
        """Those that exist, their inodes, and what to say of one that must and does not."""
        nodes, inodes, problem = [], {}, ""
        for extra in self._entry.extra_nodes:
            matches = hardware.matches[escape_glob(extra.path)]
            if matches:
                permissions = extra.permissions or self._entry.permissions
                nodes.append(Node(extra.path, extra.container_path or extra.path, permissions))
                inodes[matches[0].target] = matches[0].inode
            elif not extra.optional:
                problem = problem or f"{extra.path} is missing"
        return nodes, inodes, problem


def _hardware_key(member: Member) -> str:
    if member.device and identity.stable_name(member.device):
        return identity.hardware_key(member.device)
    return member.target or (member.device.syspath if member.device else "")


def _name_and_place(members: list[Member], *, whole: bool) -> tuple[str, str]:
    """What names the unit, and what tells it from a twin. Without a place, it can have none."""
    first = members[0]
    if first.device is None or not identity.stable_name(first.device):
        path = first.path or (first.device.name if first.device else "")
        if whole and first.device and first.device.hardware_path:
            path = posixpath.basename(first.device.hardware_path)
        return path.removeprefix("/dev/").strip("/").replace("/", "-"), ""
    device = first.device
    name = identity.whole_name(device) if whole else identity.stable_name(device)
    kernel_name = posixpath.basename(device.hardware_path) if whole else device.name
    return name, device.port if device.port and identity.name_by_serial(device) else kernel_name


def _filled(
    template: Template,
    members: list[Member],
    clean: Callable[[str], str] = str,
    *,
    required: bool = True,
) -> str:
    """Each value comes from the first member that has it."""

    def value(key: str) -> str:
        devices = (
            member.device or Device("", "", name=posixpath.basename(member.path))
            for member in members
        )
        found = next(filter(None, (value_of(device, key) for device in devices)), "")
        if required and not found:
            raise _MissingValue(f"{members[0].path or _hardware_key(members[0])} has no {{{key}}}")
        return clean(found)

    return template.filled(value)


def _as_file_name(value: str) -> str:
    """A device chooses its own serial and label, so neither may lead to another directory."""
    return re.sub(r"[^\w.:+@=-]|^\.", "_", value)[:200]


def _as_variable(value: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", value.upper())
