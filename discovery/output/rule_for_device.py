"""The rule that `devherd devices DEVICE --rule` prints."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from chassis.names import name_fault
from discovery.hardware.devices import Device
from discovery.hardware.globs import escape_glob
from discovery.hardware.identity import identity_of, kind_of
from discovery.hardware.sysfs import Ancestry, link_name
from discovery.kinds.native.renumbering import RENUMBERED, renumbered
from discovery.output.companions import control_nodes, nodes_to_work
from discovery.rules import ids
from discovery.rules.iommu_groups import is_passed_through
from discovery.rules.values import drive_serial, value_of

_PARTITION_UUIDS = ("properties.ID_PART_ENTRY_UUID", "properties.PARTUUID")
_KIND = "kind"  # It becomes a pattern for `name`.
# Their kinds of node come and go singly, so those that are here now are no guide.
_OF_MANY_KINDS = ("input", "drm", "nvme-generic", "infiniband_mad")
_LASTING_LINK = re.compile(r"/dev/(?!disk/by-diskseq/)[\w/]+/by-(id|path)/.*")
_PINNED = "Only the kernel's name tells this device from others, and a reboot can change that."
_BY_PORT = "No serial number tells this device from others, so keep it in this port."
_OWN_PATH = "There is no containerPath, as programs learn this node's path from sysfs."
_MAY_NEED_OWN_PATH = (
    "Remove containerPath for a program that learns the path from sysfs, as hidapi and ROCm do."
)
_NUMBERED_BY_BOARD = ("i2c-dev", "spidev")  # Its manual and its libraries go by those numbers.
# What a virtual device has in place of a serial: its RDMA device, its board, or its maker's title.
_NAMING_ATTRIBUTES = ("ibdev", "board_location", "name")

Values = dict[str, str]


class PrintedRule(NamedTuple):
    rule: dict[str, Any]
    caveats: list[str]


def rule_for(device: Device, devices: Sequence[Device]) -> PrintedRule:
    """It gives this device and no other of `devices`, by the most lasting values that do so."""
    if device.subsystem == "pci" and device.vf and not is_passed_through(device):
        of_pf = {"pf": _exact(device.pf_address), "vf": device.vf}
        return PrintedRule({"name": _valid_name(f"vf-{device.name}"), "match": of_pf}, [])
    if function := _function_to_pass_through(device, devices):
        match = {"name": _exact(function.name)}
        name = _valid_name(f"{function.subsystem}-{function.name}")
        return PrintedRule({"name": name, "unit": "iommu-group", "match": match}, [])
    nodes = nodes_to_work(device, devices)
    if not (ids.stable_name(device) or ids.name_for_number(device)):
        return _by_attribute(device, devices) or _by_path(device)
    values = _distinguishing(nodes, devices)
    name = _name_for(nodes, values)
    rule: dict[str, Any] = {"name": name, "match": _match(nodes, values)}
    if len(nodes) > 1:
        rule |= {"unit": "hardware", "containerPath": f"/dev/{{{RENUMBERED}}}"}
    elif device.subsystem in ("tty", "block") and not re.fullmatch(r"sr\d+", device.name):
        rule["containerPath"] = f"/dev/{'tty' if device.subsystem == 'tty' else 'disk'}-{name}"
    elif device.subsystem in _NUMBERED_BY_BOARD and device.port.startswith("platform-"):
        rule["containerPath"] = _literal(device.node)
    elif device.node and not _keeps_its_path(device):  # Software finds these by their names.
        rule["containerPath"] = _literal(f"/dev/{renumbered(device, nodes)}")
    caveats = {
        _PINNED: "name" in values,
        _BY_PORT: "port" in values and bool(device.usb),
        _OWN_PATH: _keeps_its_path(device),
        _MAY_NEED_OWN_PATH: device.subsystem == "hidraw" or device.driver == "amdgpu",
    }
    return PrintedRule(rule | _extra_nodes(device), [c for c, holds in caveats.items() if holds])


def _function_to_pass_through(device: Device, devices: Sequence[Device]) -> Device | None:
    """A VFIO node has the number of its group, which does not last."""
    if device.subsystem in ("pci", "mdev"):
        return device
    group = {each.syspath for each in device.iommu_group}
    functions = (
        each
        for each in (devices if device.subsystem.startswith("vfio") else ())
        if each.syspath in group or link_name(each.syspath, "iommu_group") == device.name
    )
    return max(functions, key=lambda each: "vfio" in each.driver, default=None)


def _keeps_its_path(device: Device) -> bool:
    """libusb and rdma-core open the node that sysfs names."""
    return device.devtype == "usb_device" or device.subsystem.startswith("infiniband")


def _by_attribute(device: Device, devices: Sequence[Device]) -> PrintedRule | None:
    """For a numbered virtual device, if an attribute names it."""
    if device.port or not (device.node and device.syspath and device.name[-1].isdigit()):
        return None
    kind = device.subsystem, kind_of(device)
    alike = [Ancestry(each.syspath) for each in devices if (each.subsystem, kind_of(each)) == kind]
    for key in _NAMING_ATTRIBUTES:
        value = Ancestry(device.syspath).attribute(key)
        if value and [each.attribute(key) for each in alike].count(value) == 1:
            match = _match([device], {_KIND: kind[1], f"attributes.{key}": value})
            rule: dict[str, Any] = {"name": _valid_name(f"{kind[1]}-{value}"), "match": match}
            if not _keeps_its_path(device):
                rule["containerPath"] = _literal(f"/dev/{renumbered(device, [device])}")
            return PrintedRule(rule | _extra_nodes(device), [_OWN_PATH] * _keeps_its_path(device))
    return None


def _by_path(device: Device) -> PrintedRule:
    """For a virtual device, or one whose number the firmware has fixed."""
    rule: dict[str, Any] = {"name": _valid_name(device.name)}
    if not device.node:
        match = {"subsystem": device.subsystem, "name": _exact(device.name)}
        return PrintedRule({**rule, "match": match}, [])
    is_in_order_of_arrival = not device.port and bool(re.search(r"\d$", device.name))
    links = filter(_LASTING_LINK.fullmatch, device.links) if device.syspath else device.links
    path = next(iter(links), device.node) if is_in_order_of_arrival else device.node
    rule |= {"match": {"path": escape_glob(path)}, "containerPath": _literal(device.node)}
    is_pinned = is_in_order_of_arrival and path == device.node
    return PrintedRule(rule | _extra_nodes(device), [_PINNED] * is_pinned)


def _extra_nodes(device: Device) -> dict[str, Any]:
    extra = [{"path": path, "optional": True} for path in control_nodes(device)]
    return {"extraNodes": extra} if extra else {}


def _distinguishing(nodes: list[Device], devices: Sequence[Device]) -> Values:
    """Values that all of `nodes` have, and no other device of their subsystems."""
    device = nodes[0]

    def common(*keys: str) -> Values:
        found = {key: {_value(each, key) for each in nodes} for key in keys}
        return {key: values.pop() for key, values in found.items() if len(values) == 1}

    def filled(*keys: str) -> Values:
        return {key: value for key, value in common(*keys).items() if value}

    values = filled("devtype") if len(nodes) == 1 else {}
    if uuid := filled(_PARTITION_UUIDS[0]) or filled(_PARTITION_UUIDS[1]):
        values = uuid
    else:
        # A SCSI target can give all its LUNs one serial, and USB bridges make up their WWIDs.
        wwid = {} if device.serial or device.usb else filled("wwid")
        anchor = filled("volume") or wwid or filled("serial") or filled("pci", "port")
        values |= filled("usb") | anchor | filled("function", "sibling")
    if device.subsystem in _OF_MANY_KINDS and len(nodes) == 1:
        values |= common(_KIND)
    subsystems = {each.subsystem for each in nodes}
    others = [
        each
        for each in devices
        if each.subsystem in subsystems
        and all(_value(each, key) == value for key, value in values.items())
        and not any(_is_same(each, node) for node in nodes)
    ]
    for key, value in common(
        _KIND, "function", "sibling", "serial", "wwid", "port", "name"
    ).items():
        alike = [each for each in others if _value(each, key) == value]
        if len(alike) < len(others):
            values[key], others = value, alike
    return values


def _is_same(one: Device, other: Device) -> bool:
    """Each path to a LUN has a node of its own."""
    is_path = one.subsystem == other.subsystem and bool(one.wwid)
    return one.syspath == other.syspath or (is_path and identity_of(one) == identity_of(other))


def _value(device: Device, key: str) -> str:
    if key == _KIND:
        return kind_of(device)
    return drive_serial(device) if key == "serial" else value_of(device, key)


def _match(nodes: list[Device], values: Values) -> dict[str, Any]:
    match: dict[str, Any] = {"subsystem": "|".join(sorted({each.subsystem for each in nodes}))}
    for key, value in values.items():
        family, _, name = key.partition(".")
        if key == _KIND:
            match["name"] = _any_of_its_kind(nodes[0])
        elif name:
            match[family] = {name: _exact(value)}
        else:
            match[key] = _exact(value)
    return match


def _any_of_its_kind(device: Device) -> str:
    """Its name, with a pattern for each number that follows the order of arrival."""

    def of(run: re.Match[str]) -> str:
        other = replace(device, name=f"{device.name[: run.end()]}0{device.name[run.end() :]}")
        return (
            "[0-9]+" if run[0].isdigit() and kind_of(other) == kind_of(device) else _exact(run[0])
        )

    return re.sub(r"\d+|\D+", of, device.name)


def _exact(value: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value)


def _literal(path: str) -> str:
    return path.replace("{", "{{").replace("}", "}}")


def _name_for(nodes: list[Device], values: Values) -> str:
    device = nodes[0]
    if label := value_of(device, "label"):
        return _valid_name(label)
    model = device.properties.get("ID_MODEL") or device.driver or device.subsystem
    part = "-".join(values.get(key, "") for key in ("function", "sibling"))
    return _valid_name(f"{model[:30]}-{part}")


def _valid_name(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", text.lower())[:50].strip("-")
    return "my-device" if name_fault(name) else name
