"""A device's values, by the names that matches and templates give them."""

import re

from chassis.text import from_device
from discovery.hardware.devices import Device

PLAIN_KEYS = ("subsystem", "devtype", "usb", "pci", "driver", "name", "serial", "port", "transport")
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")


def partition_label(device: Device) -> str:
    """The kernel's PARTNAME is cut to 7 bits and misses a relabel, so udevd's comes first."""
    if device.devtype != "partition" or not device.node:
        return ""
    if escaped := device.properties.get("ID_PART_ENTRY_NAME"):
        return from_device(_ESCAPE.sub(lambda m: bytes([int(m[1], 16)]), escaped.encode()))
    if "ID_PART_ENTRY_UUID" in device.properties:
        return ""  # udevd has read the table and found no label, whatever the kernel remembers.
    return device.properties.get("PARTNAME", "")


def value_of(device: Device, key: str) -> str:
    family, _, name = key.partition(".")
    match family:
        case "properties":
            return device.properties.get(name, "")
        case "attributes":
            return device.attributes.get(name, "")
        case "serial":  # A SCSI disk has no such attribute, so only udevd knows.
            known = (
                device.properties.get(each, "") for each in ("ID_SCSI_SERIAL", "ID_SERIAL_SHORT")
            )
            return device.serial or next(filter(None, known), "")
        case "label":
            return partition_label(device) or device.properties.get("ID_FS_LABEL", "")
        case "vendor" | "product":
            vendor, _, product = (device.usb or device.pci).partition(":")
            return vendor if key == "vendor" else product
    return str(getattr(device, key))
