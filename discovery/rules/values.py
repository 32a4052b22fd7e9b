"""A device's values, by the names that matches and templates give them."""

from discovery.hardware.devices import Device
from discovery.hardware.functions import pf_names
from discovery.hardware.sysfs import PCI_ADDRESS
from discovery.hardware.titles import label_of, serial_of

PLAIN_KEYS = (
    *("subsystem", "devtype", "usb", "pci", "driver", "name", "serial", "port", "transport"),
    *("label", "wwid", "volume", "function", "sibling"),
)


def drive_serial(device: Device) -> str:
    """As `serial`, which udevd records for a drive's block node but not for its sg node."""
    return serial_of(device) or (device.contents if device.subsystem == "scsi_generic" else "")


def value_of(device: Device, key: str) -> str:
    family, _, name = key.partition(".")
    match family:
        case "properties":
            return device.properties.get(name, "")
        case "attributes":
            return device.attributes.get(name, "")
        case "serial":
            return serial_of(device)
        case "label":
            return label_of(device)
        case "pf":
            return next(iter(pf_names(device)), "")
        case "pciAddress":
            return ["", *PCI_ADDRESS.findall(device.syspath)][-1]
        case "volume" if device.devtype == "partition" and device.whole:
            return device.whole.volume
        case "vendor" | "product":
            vendor, _, product = (device.usb or device.pci).partition(":")
            return vendor if key == "vendor" else product
    return str(getattr(device, key))
