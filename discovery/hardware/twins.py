"""Finding the USB devices that have the serial of another, whether or not a rule matches them."""

import os

from chassis.files import list_directory
from discovery.hardware.ports import port_of
from discovery.hardware.sysfs import Ancestry, read_attribute

_USB_DEVICES = "/sys/bus/usb/devices"
# The serial comes last, since reading it waits for a device that is being reset.
_ALIKE_IN = ("idProduct", "idVendor", "serial")


def twin_ports_of(ancestry: Ancestry) -> frozenset[str]:
    """See `Device.twin_ports`."""
    if ancestry.usb is None:
        return frozenset()
    ours = {key: read_attribute(ancestry.usb.path, key) for key in _ALIKE_IN}
    others = (
        f"{_USB_DEVICES}/{name}"
        for name in (list_directory(_USB_DEVICES) if ours["serial"] else ())
        if ":" not in name and name != ancestry.usb.name[0]
    )
    return frozenset(
        port_of(Ancestry(os.path.realpath(other)))
        for other in others
        if all(read_attribute(other, key) == value for key, value in ours.items())
    )
