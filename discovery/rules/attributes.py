"""What a ResourceClaim can select a unit by."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from discovery.model import Attributes, Device, Hardware, Unit
from discovery.rules.base import Candidate, Finding, Needs
from discovery.rules.values import value_of

NEEDS = Needs(attributes=frozenset({("block", "size"), ("", "model")}))

_SECTOR = 512  # sysfs counts in these, whatever the disk's own are.
_PCI_ADDRESS = re.compile(r"(?<=/)[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?=/|$)")


def with_attributes(findings: Iterable[Finding], hardware: Hardware) -> Iterator[Finding]:
    by_node = {device.node: device for device in hardware.devices.values() if device.node}

    def described(unit: Unit) -> Unit:
        nodes = sorted(unit.own_nodes.keys() - unit.common_nodes)
        devices = [by_node[node] for node in nodes if node in by_node]
        # A VFIO group's node says nothing of the card behind it.
        if unit.syspaths.isdisjoint(device.syspath for device in devices):
            known = (hardware.devices.get(path) for path in sorted(unit.syspaths))
            devices = [device for device in known if device] or devices
        twin = described(unit.as_twin) if unit.as_twin else None
        return replace(unit, attributes=unit.attributes or attributes_of(devices), as_twin=twin)

    for finding in findings:
        if isinstance(finding, Candidate):
            yield replace(finding, unit=described(finding.unit))
        else:
            yield finding


def attributes_of(devices: list[Device]) -> Attributes:
    """A text holds for the unit only if none of its devices says otherwise."""
    each = [_texts(device) for device in devices]
    texts = {}
    for key in each[0] if each else ():
        values = {of_device[key] for of_device in each} - {""}
        texts[key] = values.pop() if len(values) == 1 else ""
    sectors = (d.attributes.get("size", "") for d in devices if d.subsystem == "block")
    return Attributes(
        subsystem=devices[0].subsystem if devices else "",
        size=max((int(text) * _SECTOR for text in sectors if text.isdecimal()), default=0),
        numa_node=devices[0].numa_node if devices else None,
        **texts,
    )


def _texts(device: Device) -> dict[str, str]:
    return {
        **{key: value_of(device, key) for key in ("vendor", "product", "serial", "label")},
        "model": device.attributes.get("model") or device.properties.get("ID_MODEL", ""),
        "pci_address": ["", *_PCI_ADDRESS.findall(device.syspath)][-1],
    }
