"""A device's values, by the names that matches and templates give them."""

from discovery.hardware.devices import Device
from discovery.hardware.titles import label_of, serial_of

PLAIN_KEYS = ("subsystem", "devtype", "usb", "pci", "driver", "name", "serial", "port", "transport")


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
        case "vendor" | "product":
            vendor, _, product = (device.usb or device.pci).partition(":")
            return vendor if key == "vendor" else product
    return str(getattr(device, key))
