"""Resources as the devices of ResourceSlices. No I/O.

Each ID is a device of its own, so shares need no feature gate.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chassis.names import MAX_NAME, digest
from protos.bus_pb2 import Resource, Unit

MOST_PER_SLICE = 128
_MOST_TEXT_BYTES = 64
_NO_NUMA_NODE = -1
_STANDARD = "resource.kubernetes.io"
_MULTUS = "k8s.cni.cncf.io"
# The standard has no room for the five-digit domains behind a VMD controller.
_PCI_BUS_ID = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_DIGEST_LENGTH = 12  # Enough for the 10,000 shares of one unit.


@dataclass(frozen=True)
class OfferedDevice:
    name: str
    resource: Resource
    unit: Unit
    id: str


def devices_of(resource: Resource) -> Iterator[OfferedDevice]:
    """In the order in which they are to be given out: the scheduler takes the first that fits."""
    shares = [(n, unit, each) for unit in resource.units for n, each in enumerate(unit.ids)]
    if resource.placement == Resource.SPREAD:
        shares.sort(key=lambda share: share[0])
    for _, unit, device_id in shares:
        yield OfferedDevice(device_name(resource.name, device_id), resource, unit, device_id)


def device_name(resource: str, device_id: str) -> str:
    """A DNS label. Claims hold it, so it must never change."""
    unique = hashlib.sha256(f"{resource} {device_id}".encode()).hexdigest()[:_DIGEST_LENGTH]
    start = resource.partition("/")[2][:20]
    end = device_id[-(MAX_NAME - _DIGEST_LENGTH - len(start) - 2) :]
    return re.sub(r"[^a-z0-9]+", "-", f"{start}-{end}-{unique}".lower()).lstrip("-")


def attribute_text(text: str) -> str:
    """`text` within the limit. One value beyond it would get the whole slice refused."""
    if _fits(text):
        return text
    return f"{text.encode()[: _MOST_TEXT_BYTES - 9].decode(errors='ignore')}-{digest(text)}"


def attributes_of(resource: Resource, unit: Unit) -> dict[str, str | int]:
    return _our_own(resource, unit) | _for_other_programs(resource, unit)


def typed_attributes(device: OfferedDevice) -> dict[str, dict[str, str | int]]:
    return {
        key: {"int" if isinstance(value, int) else "string": value}
        for key, value in attributes_of(device.resource, device.unit).items()
    }


def is_hidden_from_multus(resource: Resource) -> bool:
    return not _fits(resource.name) and any(u.attributes.cni_device_id for u in resource.units)


def _fits(text: str) -> bool:
    return len(text.encode()) <= _MOST_TEXT_BYTES


def _our_own(resource: Resource, unit: Unit) -> dict[str, str | int]:
    """All of them for every device, since a selector that reads a missing one is an error."""
    known = unit.attributes
    texts = {
        "resource": resource.name,
        "family": resource.family,
        "unit": unit.name,
        "subsystem": known.subsystem,
        "vendor": known.vendor,
        "product": known.product,
        "serial": known.serial,
        "model": known.model,
        "label": known.label,
        "pciAddress": known.pci_address,
    }
    numa_node = known.numa_node if known.HasField("numa_node") else _NO_NUMA_NODE
    return {**{key: attribute_text(text) for key, text in texts.items()}, "numaNode": numa_node}


def _for_other_programs(resource: Resource, unit: Unit) -> dict[str, str | int]:
    """Only what is known, or `matchAttribute` would pair two unknowns. None is ever shortened."""
    known = unit.attributes
    texts = {
        f"{_STANDARD}/pciBusID": known.pci_bus_id if _PCI_BUS_ID.match(known.pci_bus_id) else "",
        f"{_STANDARD}/pcieRoot": known.pcie_root,
        "mdevUUID": known.mdev_uuid,
        f"{_MULTUS}/deviceID": known.cni_device_id,
        f"{_MULTUS}/resourceName": known.cni_device_id and resource.name,
    }
    found: dict[str, str | int] = {key: text for key, text in texts.items() if text and _fits(text)}
    # `numa_node` is the first device's. It holds for the others if they are below the same root.
    if known.HasField("numa_node") and (known.pcie_root or not known.subsystem):
        found[f"{_STANDARD}/numaNode"] = known.numa_node
    return found


def slice_entry(device: OfferedDevice, api_version: str) -> dict[str, Any]:
    facts = {
        "attributes": typed_attributes(device),
        "capacity": {"size": {"value": quantity(device.unit.attributes.size)}},
    }
    return {"name": device.name, **({"basic": facts} if api_version == "v1beta1" else facts)}


def quantity(size: int) -> str:
    """As the API server writes it back, so that a slice at rest compares equal."""
    for base, suffixes in ((1024, ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")), (1000, "kMGTPE")):
        for power, suffix in reversed(list(enumerate(suffixes, start=1))):
            if size and size % base**power == 0:
                return f"{size // base**power}{suffix}"
    return str(size)
