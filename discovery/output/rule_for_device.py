"""The rule that `devherd devices DEVICE --rule` prints."""

import re
from typing import Any

from chassis.names import name_fault
from discovery.hardware.devices import Device
from discovery.hardware.globs import escape_glob
from discovery.output.node_view import NodeView
from discovery.rules.values import value_of


def rule_for(device: Device, view: NodeView) -> dict[str, Any]:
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
