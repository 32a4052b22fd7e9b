"""From `resources` to units."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role, members_at
from discovery.hardware.globs import escape_glob
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.kubevirt.usb_sets import usb_set_rule
from discovery.kinds.kubevirt.vfio import vfio_rule
from discovery.kinds.native import health
from discovery.kinds.native.config import Match, NativeConfig, NativeResource
from discovery.kinds.native.renumbering import RENUMBERED, renumbered
from discovery.kinds.native.selection import (
    Selected,
    Selection,
    needs_to_exclude,
    order_of_arrival,
    subsystems_of,
)
from discovery.kinds.native.templates import Template, parse_template
from discovery.rules import functions, ids
from discovery.rules.conditions import attributes_in
from discovery.rules.context import Context
from discovery.rules.exclusions import is_excluded
from discovery.rules.rule import Finding, Policy, Poll, Proposal, Rule
from discovery.rules.unit import Alias, Mount, Node, Notice, Unit
from discovery.rules.values import value_of
from protos.bus_pb2 import Resource

# A drive has a node for each of its modes, and they are one unit.
_TAPE = "scsi_tape"


class _MissingValue(Exception):
    pass


def rules(config: NativeConfig, context: Context) -> Iterator[Rule]:
    for entry in config.resources:
        domain = entry.domain or context.domain
        named = f"resources '{entry.name}'", f"{domain}/{entry.name}", context.policy(entry)
        selection, hints = Selection(entry), context.numa_hints
        if entry.unit == "iommu-group":
            rule = vfio_rule(*named, selection.selectors, selection.exclusions, numa_hints=hints)
        elif entry.unit == "usb-set":
            rule = usb_set_rule(*named, [selection.selectors], selection.exclusions)
            rule = replace(rule, needs=rule.needs | needs_to_exclude(entry.exclude))
        else:
            rule = _NodeUnits(entry, domain, selection, numa_hints=hints).rule(*named)
        if entry.is_of_functions or _asks_for_a_pf(entry):
            needs = rule.needs | (functions.NEEDS if entry.is_of_functions else functions.RELATIVES)
            # What tells of a VF lies with other devices, which must be shown beside it.
            rule = replace(rule, needs=needs, wants=lambda _: True, group_of=lambda _: "")
        yield replace(rule, expected_units=entry.expect)


def _asks_for_a_pf(entry: NativeResource) -> bool:
    has_field = any(key in ("pf", "vf") for key in _fields_of(entry))
    return has_field or any(each.names_vfs for each in (*entry.match, *entry.exclude))


def _fields_of(entry: NativeResource) -> list[str]:
    texts = (entry.name, entry.container_path or "", *entry.env, *entry.env.values())
    return [key for text in texts for key in parse_template(text).fields]


class _NodeUnits:
    def __init__(
        self, entry: NativeResource, domain: str, selection: Selection, *, numa_hints: bool
    ) -> None:
        self._entry = entry
        self._domain = domain
        self._numa_hints = numa_hints
        self._name = parse_template(entry.name)
        self._container_path = parse_template(entry.container_path or "")
        self._env = [(parse_template(k), parse_template(v)) for k, v in entry.env.items()]
        self._healthy_when = {name: Pattern(text) for name, text in entry.healthy_when.items()}
        self._selection = selection

    def rule(self, label: str, title: str, policy: Policy) -> Rule:
        selection = self._selection
        return Rule(
            label=label,
            title=title,
            policy=policy,
            evaluate=lambda hardware: self._evaluate(title, hardware),
            needs=self._needs(),
            wants=lambda d: bool(selection.by_values(d)) or is_excluded(d, selection.exclusions),
            group_of=self._group_of,
            could_give=self._could_give if self._name.fields else None,
            selectors=selection.selectors,
            exclusions=selection.exclusions,
            placement=Resource.PACK if self._entry.placement == "pack" else Resource.SPREAD,
            lists_paths=not self._entry.is_of_functions,
            guard_starts=not self._entry.is_of_functions,
        )

    def _needs(self) -> Needs:
        entry = self._entry
        keys = _fields_of(entry)
        names = {key.removeprefix("attributes.") for key in keys if key.startswith("attributes.")}
        globs = {match.path for match in entry.match if match.path is not None}
        globs |= {escape_glob(node.path) for node in entry.extra_nodes}
        return needs_to_exclude(entry.exclude) | Needs(
            subsystems=frozenset(
                each for match in self._selection.matches for each in subsystems_of(match)
            ),
            attributes=health.ATTRIBUTES
            | attributes_in([*self._selection.selectors, *self._selection.exclusions])
            | {("", name) for name in (*names, *entry.healthy_when)},
            globs=frozenset(globs),
            handed_over=frozenset(globs),
            udevd=bool(entry.exclude) or not all(map(_is_of_fixed_node, entry.match)),
        )

    def _could_give(self, resource: str) -> bool:
        domain, _, name = resource.partition("/")
        return domain == self._domain and self._name.could_give(name)

    def _group_of(self, device: Device) -> str:
        if self._entry.extra_nodes or not self._selection.can_be_divided:
            return ""
        is_one_of_many = self._selection.joins_nodes or device.subsystem == _TAPE
        return (is_one_of_many and device.hardware_path) or device.syspath

    def _evaluate(self, title: str, hardware: Hardware) -> Iterator[Finding]:
        for path in self._selection.other_files(hardware):
            yield Notice("a matched path is not a device", path, title)
        groups: dict[object, list[Selected]] = {}
        for each in self._selection.selected(hardware):
            device = each.device
            is_one_of_many = device and (each.is_part_of_whole or device.subsystem == _TAPE)
            anchor = device.hardware_path if device and is_one_of_many else ""
            groups.setdefault(anchor or len(groups), []).append(each)
            if device and (self._healthy_when or health.can_change_silently(device)):
                yield Poll(device.syspath)
        of_functions = self._entry.is_of_functions and functions.FunctionUnits(
            hardware, allows_link_down=self._entry.allow_link_down, numa_hints=self._numa_hints
        )
        for members in groups.values():
            try:
                name = _filled(self._name, members, lambda value: value.replace(":", "-"))
                if of_functions and (function := members[0].device):
                    yield from of_functions.polls(function)
                    unit = of_functions.unit(function, of_functions.all_accesses(function))
                else:
                    unit = self._unit(members)
                unit = self._with_extras(unit, members, hardware)
                yield Proposal(f"{self._domain}/{name}", unit, order_of_arrival(members[0]))
            except _MissingValue as missing:
                yield Notice("a device is left out", str(missing), title)

    def _unit(self, selected: list[Selected]) -> Unit:
        first = next((each.device for each in selected if each.device), None)

        def named(text: str, *, by_port: bool = False) -> Alias:
            name = ids.unit_name(text)
            nodes = (self._node(each, selected, by_port=by_port) for each in selected if each.path)
            return Alias(name, ids.share_ids(name, self._entry.shares), tuple(nodes))

        name, sibling, place = _names(selected[0])
        plain, longer = named(name), "-".join(filter(None, (name, sibling)))
        members = (
            member._replace(path=_host_path(each)) if member.role is Role.OWN else member
            for each in selected
            for member in each.members
        )
        return Unit(
            name=plain.name,
            ids=plain.ids,
            members=tuple(members),
            numa_node=first.numa_node if first and self._numa_hints else None,
            nodes=plain.nodes,
            as_sibling=named(longer) if sibling else None,
            as_twin=named(f"{longer}@{place}", by_port=True) if place else None,
        )

    def _with_extras(self, unit: Unit, selected: list[Selected], hardware: Hardware) -> Unit:
        """What the entry adds to any unit."""
        nodes, members, problem = self._extra_nodes(hardware)
        problems = (
            health.problem_of(
                device, self._healthy_when, needs_link=not self._entry.allow_link_down
            )
            for device in filter(None, (each.device for each in selected))
        )

        def extended(alias: Alias | None) -> Alias | None:
            return alias and replace(alias, nodes=(*alias.nodes, *nodes))

        return replace(
            unit,
            members=(*unit.members, *members),
            problem=unit.problem or next(filter(None, problems), problem),
            nodes=(*unit.nodes, *nodes),
            mounts=tuple(
                Mount(mount.path, mount.container_path or mount.path, mount.read_only)
                for mount in self._entry.mounts
            ),
            env={
                _filled(name, selected, _as_variable): _filled(value, selected, required=False)
                for name, value in self._env
            },
            as_sibling=extended(unit.as_sibling),
            as_twin=extended(unit.as_twin),
        )

    def _node(self, one: Selected, selected: list[Selected], *, by_port: bool) -> Node:
        host_path = _host_path(one, by_port=by_port)
        # `containerPath` means the tty or such. libusb looks for the bus node where it is.
        if one.device and one.device.devtype == "usb_device" and len(selected) > 1:
            return Node(host_path, one.path, self._entry.permissions)
        template = self._container_path
        if RENUMBERED in template.fields:
            devices = [each.device for each in selected if each.device]
            path = renumbered(one.device, devices) if one.device else one.path.removeprefix("/dev/")
            template = template.with_value(RENUMBERED, path)
        inside = _filled(template, [one], _as_file_name) or one.path
        inside += posixpath.basename(one.path) if inside.endswith("/") else ""
        return Node(host_path, inside, self._entry.permissions)

    def _extra_nodes(self, hardware: Hardware) -> tuple[list[Node], list[Member], str]:
        """Those that exist, and what to say of one that must and does not."""
        nodes, members, problem = [], [], ""
        for extra in self._entry.extra_nodes:
            matches = hardware.matches[escape_glob(extra.path)]
            if found := matches and members_at(matches[0], hardware.devices, Role.COMMON):
                permissions = extra.permissions or self._entry.permissions
                nodes.append(Node(extra.path, extra.container_path or extra.path, permissions))
                members += found
            elif not extra.optional:
                problem = problem or f"{extra.path} is missing"
        return nodes, members, problem


def _is_of_fixed_node(match: Match) -> bool:
    """Such as /dev/fuse, to which udevd has nothing to add."""
    is_fixed = re.fullmatch(r"/dev/(fuse|kvm|net/tun|vhost-\w+|uinput|uhid|kfd)", match.path or "")
    return bool(is_fixed) and match.model_fields_set == {"path"}


def _lasting_name(selected: Selected) -> str:
    """Empty if its path has to do. A link that the user has chosen is as good as any name."""
    if (device := selected.device) is None:
        return ""
    by_number = ids.name_for_number(device) if selected.path == device.node else ""
    return ids.stable_name(device) or by_number


def _host_path(selected: Selected, *, by_port: bool = False) -> str:
    if (device := selected.device) and device.node_inode and _lasting_name(selected):
        return ids.host_path(device, by_port=by_port)
    return selected.path


def _names(first: Selected) -> tuple[str, str, str]:
    """What names a unit, and what tells it from a sibling and from a twin, if it can have any."""
    device, name = first.device, _lasting_name(first)
    hardware = posixpath.basename(device.hardware_path) if device and first.is_part_of_whole else ""
    # The firmware's name for a device on the board lasts.
    if device and hardware and not ids.stable_name(device) and not device.volume:
        is_named_well = not device.port or device.port.endswith(f"-{hardware}")
        return hardware if is_named_well else ids.whole_name(device), "", ""
    if device is None or not name:
        path = first.path or (device.name if device else "")
        return path.removeprefix("/dev/").strip("/").replace("/", "-"), "", ""
    place = (
        device.port if device.port and (device.serial or device.wwid) else hardware or device.name
    )
    if first.is_part_of_whole and ids.stable_name(device):
        return ids.whole_name(device), "", place
    return name, device.sibling, place


def _filled(
    template: Template,
    members: list[Selected],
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
            raise _MissingValue(f"{members[0].path or _names(members[0])[0]} has no {{{key}}}")
        return clean(found)

    return template.filled(value)


def _as_file_name(value: str) -> str:
    """A device chooses its own serial and label, so neither may lead to another directory."""
    return re.sub(r"[^\w.:+@=-]|^\.", "_", value)[:200]


def _as_variable(value: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", value.upper())
