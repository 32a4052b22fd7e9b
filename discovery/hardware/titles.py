"""What people know a device by: its label, or its serial."""

import re

from chassis.text import from_device
from discovery.hardware.devices import Device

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


def label_of(device: Device) -> str:
    return partition_label(device) or device.properties.get("ID_FS_LABEL", "")


def serial_of(device: Device) -> str:
    """A SCSI disk has no such attribute, so only udevd knows."""
    known = (device.properties.get(each, "") for each in ("ID_SCSI_SERIAL", "ID_SERIAL_SHORT"))
    return device.serial or next(filter(None, known), "")


def title_of(device: Device) -> str:
    """For messages, such as "partition db_3" or "device A50285BI"."""
    if device.devtype == "partition":
        return f"partition {label_of(device) or device.partition_uuid or device.name}"
    name = serial_of(device) or label_of(device) or device.wwid
    where = f"at {device.port}" if device.port else device.name
    return f"{'disk' if device.subsystem == 'block' else 'device'} {name or where}"
