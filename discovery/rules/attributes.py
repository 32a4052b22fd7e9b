"""What a claim can select a unit by."""

import re
from collections.abc import Iterable

from discovery.hardware.devices import Device
from discovery.hardware.view import Needs
from discovery.rules.unit import Attributes
from discovery.rules.values import value_of

NEEDS = Needs(attributes=frozenset({("block", "size"), ("", "model")}))

_SECTOR = 512  # sysfs counts in these, whatever the disk's own are.
_PCI_ADDRESS = re.compile(r"(?<=/)[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?=/|$)")


def attributes_of(devices: list[Device]) -> Attributes:
    """A text holds for the unit only if none of its devices says otherwise."""
    each = [_texts(device) for device in devices]
    texts = {}
    for key in each[0] if each else ():
        texts[key] = agreed(of_device[key] for of_device in each)
    sectors = (d.attributes.get("size", "") for d in devices if d.subsystem == "block")
    return Attributes(
        subsystem=devices[0].subsystem if devices else "",
        size=max((int(text) * _SECTOR for text in sectors if text.isdecimal()), default=0),
        numa_node=devices[0].numa_node if devices else None,
        **texts,
    )


def agreed(texts: Iterable[str]) -> str:
    values = set(texts) - {""}
    return values.pop() if len(values) == 1 else ""


def _texts(device: Device) -> dict[str, str]:
    return {
        **{key: value_of(device, key) for key in ("vendor", "product", "serial", "label")},
        "model": device.attributes.get("model") or device.properties.get("ID_MODEL", ""),
        "pci_address": ["", *_PCI_ADDRESS.findall(device.syspath)][-1],
    }
