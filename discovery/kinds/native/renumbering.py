"""Paths for a unit's nodes that leave out the order in which the kernel found the hardware."""

import re
from collections.abc import Sequence

from discovery.hardware.devices import Device
from discovery.hardware.sysfs import in_natural_order

RENUMBERED = "renumbered"
# All nodes of a card, an adapter or a drive have one number: pcmC1D0c, adapter1/dvr0, nst1a.
_COMMON_NUMBER = {"sound": r"(?<=C)\d+", "dvb": r"(?<=adapter)\d+", "scsi_tape": r"\d+"}
_OWN_NUMBER = r"(?<=^nvme)\d+|(?<=^ng)\d+|(?<![\d.:])\d+$"
_FIRST_NUMBER = {"dri/renderD": 128}


def renumbered(device: Device, unit: Sequence[Device]) -> str:
    """Below /dev: where the node would be on a machine that had only the nodes of `unit`."""
    path = device.node.removeprefix("/dev/")
    if (number := _number(device)) is None:
        return path
    in_order = sorted(unit, key=lambda d: (in_natural_order(d.function), d.sibling, d.syspath))
    alike = (_number(each) for each in in_order if _series(each) == _series(device))
    rank = list(dict.fromkeys(each[0] for each in alike if each)).index(number[0])
    start, end = path[: number.start()], path[number.end() :]
    return f"{start}{_FIRST_NUMBER.get(start, 0) + rank}{end}"


def _number(device: Device) -> re.Match[str] | None:
    if device.devtype in ("usb_device", "partition"):
        return None  # libusb goes by the bus address, and a partition's number is its own.
    pattern = _COMMON_NUMBER.get(device.subsystem, _OWN_NUMBER)
    return re.search(pattern, device.node.removeprefix("/dev/"))


def _series(device: Device) -> str:
    """The same for nodes whose numbers come from one counter."""
    if device.subsystem in _COMMON_NUMBER:
        return device.subsystem
    number = _number(device)
    return number.string[: number.start()] if number else ""
