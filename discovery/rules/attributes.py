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
_PCI_ROOT = re.compile(r"/(pci[0-9a-f]{4,}:[0-9a-f]{2})/")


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


def pcie_root_of(syspath: str) -> str:
    """The topmost: a VMD controller has a root of its own below the machine's."""
    return found[1] if (found := _PCI_ROOT.search(syspath)) else ""


def _texts(device: Device) -> dict[str, str]:
    # KubeVirt passes through what these two name, so no device takes them from its parent.
    itself = _itself(device)
    return {
        "pci_bus_id": itself.name if itself.subsystem == "pci" else "",
        "mdev_uuid": itself.name if itself.subsystem == "mdev" else "",
        "pcie_root": pcie_root_of(itself.syspath),
        **{key: value_of(device, key) for key in ("vendor", "product", "serial", "label")},
        "model": device.attributes.get("model") or device.properties.get("ID_MODEL", ""),
        "pci_address": ["", *_PCI_ADDRESS.findall(device.syspath)][-1],
    }


def _itself(device: Device) -> Device:
    """A VFIO node stands for the function that it opens, if there is only one."""
    return device.iommu_group[0] if len(device.iommu_group) == 1 else device
