"""All of this node's devices, whether or not a rule wants them, beside the units that have them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from discovery.catalog.grants import UnitKey
from discovery.catalog.memory import Listings
from discovery.hardware.devices import ANY_WITH_A_NODE, Device
from discovery.hardware.functions import is_function, related
from discovery.hardware.records import RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader
from discovery.hardware.view import Needs
from discovery.rules.functions import RELATIVES
from discovery.rules.values import PLAIN_KEYS, value_of

_WITHOUT_NODES = ("net", "pci", "mdev")
EVERYTHING = RELATIVES | Needs(subsystems=frozenset({ANY_WITH_A_NODE, "usb", *_WITHOUT_NODES}))
# In the order in which they are shown.
DEVICE_KEYS = tuple(
    dict.fromkeys(("name", "subsystem", "devtype", "driver", *PLAIN_KEYS, "pf", "vf"))
)


def read_all_devices(context: Any, needs: Needs, records: RecordOwners) -> dict[str, Device]:
    """With the attributes in `needs`."""
    scanner = Scanner(UdevReader(context, records), Path())
    scanner.adopt(EVERYTHING | Needs(attributes=needs.attributes))
    scanner.scan_once()
    return scanner.inventory.devices


def units_by_device(listings: Listings) -> dict[str, list[UnitKey]]:
    """By each node's path and each syspath."""
    index: dict[str, list[UnitKey]] = {}
    for resource, listing in listings.items():
        for unit in listing.units:
            syspaths = filter(None, (part.syspath for part in unit.footprint.parts))
            for key in (*unit.footprint.nodes, *syspaths):
                index.setdefault(key, []).append((resource, unit.name))
    return index


@dataclass
class NodeView:
    by_syspath: Mapping[str, Device]
    units: Mapping[str, Sequence[UnitKey]]  # as `units_by_device` gives them
    domain: str = ""  # of the config's own rules, if it has any

    def __post_init__(self) -> None:
        self.by_syspath = related(self.by_syspath)

    @cached_property
    def devices(self) -> list[Device]:
        usable = (
            each
            for each in self.by_syspath.values()
            if each.node or each.subsystem in _WITHOUT_NODES or is_function(each)
        )
        return sorted(usable, key=lambda each: (each.subsystem, len(each.name), each.name))

    def units_with(self, device: Device) -> list[UnitKey]:
        found = (*self.units.get(device.node, ()), *self.units.get(device.syspath, ()))
        return sorted({(resource, name) for resource, name in found})

    def find_device(self, name: str) -> Device | None:
        path = os.path.realpath(name if "/" in name and os.path.lexists(name) else f"/dev/{name}")
        for device in self.devices:
            if name in (device.name, device.node, *device.links) or path in (
                device.node,
                device.syspath,
            ):
                return device
        # sysfs does not know every node: ptys, and those whose module loads on first use.
        is_offered = path in self.units
        if is_offered or (
            os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
        ):
            return Device(
                "",
                "",
                os.path.basename(path),
                node=path,
                links=(os.path.abspath(name),) * ("/" in name),
            )
        return None


def describe_device(device: Device) -> dict[str, Any]:
    return {
        "node": device.node or None,
        **{key: value_of(device, key) or None for key in DEVICE_KEYS},
        "links": list(device.links),
        "syspath": device.syspath or None,
    }
