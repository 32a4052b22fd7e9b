"""`devherd devices`: this node's devices, with what a rule can match."""

import argparse
import json
import re
import sys
from typing import Any

import yaml

from chassis.errors import UsageError, UserError
from chassis.names import name_fault
from chassis.settings import Given, Settings
from chassis.text import suggestion
from devherd.commands.views.node import asks_service, moment_without_service, names_config
from devherd.commands.views.terminal import BOLD, DIM, print_line, print_table
from discovery.config.problems import ConfigError
from discovery.hardware.devices import Device
from discovery.hardware.globs import escape_glob
from discovery.hardware.sysfs import Ancestry
from discovery.hardware.view import Needs
from discovery.output.node_view import DEVICE_KEYS, NodeView, describe_device, read_all_devices
from discovery.output.requests import ask_discovery
from discovery.output.store import Store
from discovery.rules.values import value_of

# Dozens of these are on every machine, and nobody hands one to a pod by its attributes.
_CONSOLE = re.compile(r"tty\d+|vcs[au]?\d*")


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    if arguments.rule and not arguments.name:
        raise UsageError("--rule needs a device, as in `devherd devices /dev/ttyUSB0 --rule`")
    view = _look_at_node(vars(arguments), settings)
    if not arguments.name:
        _list(view, arguments.subsystem, as_json=arguments.json)
        return 0
    if (device := view.find_device(arguments.name)) is None:
        meant = suggestion(arguments.name.rpartition("/")[2], [each.name for each in view.devices])
        advice = f"did you mean '{meant}'?" if meant else "`devherd devices` lists them"
        raise UsageError(f"there is no device '{arguments.name}'; {advice}")
    if arguments.rule:
        config = {"resources": [_rule_for(device, view)]}
        text = yaml.safe_dump(config, sort_keys=False, width=1000).rstrip()
        print(json.dumps(config, indent=2) if arguments.json else text)
    else:
        _show(device, view, as_json=arguments.json)
    return 0


def _look_at_node(flags: Given, settings: Settings) -> NodeView:
    units: dict[str, Any] = {}
    try:
        if not asks_service(flags, settings):
            return moment_without_service(flags)
        units = ask_discovery(settings.runtime_dir, "units")
    except UsageError as error:
        if names_config(flags):
            raise
        if isinstance(error, ConfigError):
            print(f"devherd: resources are not shown: {error.lines[0]}", file=sys.stderr)
    return NodeView(read_all_devices(Needs(), Store(settings.state_dir).records), units)


def _described(device: Device, view: NodeView) -> dict[str, Any]:
    resources = sorted({resource for resource, _ in view.units_with(device)})
    return {**describe_device(device), "resources": resources}


def _list(view: NodeView, subsystem: str | None, *, as_json: bool) -> None:
    if subsystem and not any(device.subsystem == subsystem for device in view.devices):
        known = ", ".join(sorted({device.subsystem for device in view.devices}))
        raise UserError(f"no device is of subsystem '{subsystem}'; there are {known}")
    devices = [_described(d, view) for d in view.devices if subsystem in (None, d.subsystem)]
    if as_json:
        print(json.dumps({"devices": devices}, indent=2))
        return
    shown = [each for each in devices if subsystem or each["resources"] or not _is_clutter(each)]
    columns = {
        "DEVICE": [each["node"] or each["name"] for each in shown],
        "SUBSYSTEM": [each["subsystem"] for each in shown],
        "DRIVER": [each["driver"] for each in shown],
        "USB": [each["usb"] for each in shown],
        "PCI": [each["pci"] for each in shown],
        **{key.upper(): [each[key] for each in shown] for key in ("serial", "port", "label")},
        "RESOURCE": [" ".join(each["resources"]) or "-" for each in shown],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(
        list(filled), [[cell or "-" for cell in row] for row in zip(*filled.values(), strict=True)]
    )
    hidden = " Consoles and PCI functions need --subsystem." * (len(shown) < len(devices))
    print_line(f"`devherd devices DEVICE` shows all that can be matched.{hidden}", DIM)


def _is_clutter(device: dict[str, Any]) -> bool:
    return device["subsystem"] == "pci" or bool(_CONSOLE.fullmatch(device["name"]))


def _show(device: Device, view: NodeView, *, as_json: bool) -> None:
    described = _described(device, view)
    described["properties"] = dict(sorted(device.properties.items()))
    described["attributes"] = Ancestry(device.syspath).plain_attributes()
    if as_json:
        print(json.dumps(described, indent=2))
        return
    offered = " ".join(described["resources"]) or "in no resource"
    print_line(f"{device.node or device.name}: {offered}", BOLD)
    rows = [[key, described[key]] for key in DEVICE_KEYS if described[key]]
    rows += [["link", link] for link in device.links]
    for family in ("properties", "attributes"):
        rows += [[f"{family}.{key}", value] for key, value in described[family].items()]
    print_table(("KEY", "VALUE"), rows, indent=2)


def _rule_for(device: Device, view: NodeView) -> dict[str, Any]:
    """It matches this device and no other here, by the most lasting values that do so."""
    if device.subsystem in ("pci", "mdev"):
        return {
            "name": device.subsystem,
            "unit": "iommu-group",
            "match": {"name": _exact(device.name)},
        }
    serial = value_of(device, "serial")
    wanted = [
        "subsystem",
        "devtype",
        "usb" if device.usb else "pci",
        "serial" if serial else "port",
    ]
    if device.partition_uuid and "ID_PART_ENTRY_UUID" in device.properties:
        wanted = ["subsystem", "properties.ID_PART_ENTRY_UUID"]
    elif not (serial or device.port):
        by_path = {"path": escape_glob(device.node)}
        match = (
            by_path if device.node else {"subsystem": device.subsystem, "name": _exact(device.name)}
        )
        return {"name": _name_for(device), "match": match}
    values = {key: value_of(device, key) for key in wanted if value_of(device, key)}

    def lookalikes() -> list[Device]:
        others = (each for each in view.devices if each.syspath != device.syspath)
        return [each for each in others if all(value_of(each, k) == v for k, v in values.items())]

    for key in ("port", "properties.ID_USB_INTERFACE_NUM", "properties.PARTN", "name"):
        value = value_of(device, key)
        if value and any(value_of(other, key) != value for other in lookalikes()):
            values[key] = value
    match = {key: _exact(value) for key, value in values.items() if "." not in key}
    if properties := {k.partition(".")[2]: _exact(v) for k, v in values.items() if "." in k}:
        return {"name": _name_for(device), "match": {**match, "properties": properties}}
    return {"name": _name_for(device), "match": match}


def _exact(value: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value)


def _name_for(device: Device) -> str:
    model = value_of(device, "label") or device.properties.get("ID_MODEL", "") or device.name
    name = re.sub(r"[^a-z0-9]+", "-", model.lower())[:40].strip("-")
    return "my-device" if name_fault(name) else name
