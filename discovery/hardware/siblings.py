"""Telling apart the nodes of one kind that one function of a device has, as a keyboard's events."""

import os
import re

from chassis.files import list_directory
from discovery.hardware.devices import Device
from discovery.hardware.identity import kind_of
from discovery.hardware.ports import chip_address
from discovery.hardware.sysfs import SCSI_DEVICE, Ancestry, in_natural_order, read_attribute


def sibling_of(device: Device, ancestry: Ancestry) -> str:
    """See `Device.sibling`. It is what the driver calls the node, else the node's rank."""
    has_one_identity = ancestry.nearest(SCSI_DEVICE) or "/nvme" in device.syspath
    if not device.hardware_path or has_one_identity or device.devtype == "partition":
        return ""
    if device.subsystem == "net":
        return _of_interface(device.syspath)
    if not device.node or device.subsystem == "usb":
        return ""
    label, alike = _label(device.subsystem, device.syspath), _alike(device, ancestry)
    namesakes = [each for each in alike if _label(device.subsystem, each) == label]
    rank = 1 + sum(in_natural_order(each) < in_natural_order(device.syspath) for each in namesakes)
    # Input devices come and go singly, as on a wireless receiver. For others a name counts only
    # where it is needed, since a new kernel may word it differently.
    needs_label = device.subsystem in ("input", "hidraw") or len(namesakes) < len(alike)
    words = (
        chip_address(ancestry) if device.usb else "",
        label * needs_label,
        str(rank) * (rank > 1),
    )
    return "-".join(filter(None, words))


def _of_interface(syspath: str) -> str:
    if representor := re.fullmatch(r".*[vs]f\d+", read_attribute(syspath, "phys_port_name") or ""):
        return representor[0]
    port = read_attribute(syspath, "dev_port") or "0"
    return str(int(port) + 1) if port.isdecimal() and int(port) else ""


def _alike(device: Device, ancestry: Ancestry) -> list[str]:
    """The syspaths of the other nodes with its hardware, kind and function."""
    found, folders = [], [f"/sys/class/{device.subsystem}", f"/sys/bus/{device.subsystem}/devices"]
    if device.subsystem.startswith("infiniband"):  # A card's VFs have hundreds between them.
        folders = [os.path.dirname(device.syspath)]
    for folder in folders:
        for name in list_directory(folder):
            if kind_of(Device("", device.subsystem, name)) != kind_of(device):
                continue
            syspath = os.path.realpath(f"{folder}/{name}")
            if syspath != device.syspath and syspath.startswith(f"{device.hardware_path}/"):
                other = Ancestry(syspath)
                if (other.hardware_path(), other.function(), chip_address(other)) == (
                    device.hardware_path,
                    device.function,
                    chip_address(ancestry),
                ):
                    found.append(syspath)
    return found


def _label(subsystem: str, syspath: str) -> str:
    if subsystem == "input":
        words = (read_attribute(os.path.dirname(syspath), key) for key in ("name", "uniq"))
        return " ".join(filter(None, words))
    if subsystem == "hidraw":
        of_device = read_attribute(os.path.dirname(os.path.dirname(syspath)), "uevent") or ""
        return "".join(re.findall(r"(?m)^HID_UNIQ=(.*)$", of_device))
    label = read_attribute(syspath, "name") or ""
    return re.sub(r"\bi2c-\d+", "i2c", label)  # A multiplexer's channel names its bus.
