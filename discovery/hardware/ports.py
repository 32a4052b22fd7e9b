"""Where a device is plugged in. Sockets are told apart as udev's path_id tells them apart.

Bus, host and target numbers follow the order of probing, so none of them is part of a port unless
the bus has nothing better.
"""

import os
import re

from chassis.files import list_directory
from discovery.hardware import sysfs

# Firmware or a hypervisor names the devices on these.
_BOARD_BUSES = ("platform", "amba", "pnp", "acpi", "vmbus", "xen", "ccw")
_OFF_PCI_AND_USB = tuple(f"{bus}-" for bus in (*_BOARD_BUSES, "ip"))
_SAS_DEVICE = re.compile(r"end_device-[\d:]+")
FIBRE_CHANNEL_PORT = re.compile(r"rport-[\d:-]+")
ISCSI_SESSION = re.compile(r"session(?P<number>\d+)")
_MUX_CHANNEL = re.compile(r"\(chan_id (\d+)\)")


def is_on_pci_or_usb(port: str) -> bool:
    return bool(port) and not port.startswith(_OFF_PCI_AND_USB)


def port_of(ancestry: sysfs.Ancestry) -> str:
    if ancestry.usb:
        return _usb_port(ancestry, ancestry.usb)
    controller = ancestry.pci.name[0] if ancestry.pci else _board_device(ancestry.paths)
    scsi = ancestry.nearest(sysfs.SCSI_DEVICE)
    if scsi and (session := ancestry.nearest(ISCSI_SESSION)):
        return "-".join(filter(None, (controller, _iscsi_target(session))))
    if not controller:
        return ""
    below = _scsi_port(ancestry, scsi) if scsi else chip_address(ancestry)
    return f"{controller}-{below}" if below else controller


def coarse_port(syspath: str) -> str:
    """The same for all bays of a SATA controller, and for a socket's USB 2 and USB 3 sides."""

    def nearest(pattern: str) -> re.Match[str] | None:
        folders = re.sub(r"/net/[^/]+", "", syspath).split("/")
        return next(filter(None, (re.fullmatch(pattern, each) for each in reversed(folders))), None)

    controller = pci[0] if (pci := nearest(sysfs.PCI_ADDRESS.pattern)) else ""
    if usb := nearest(r"usb\d+|\d+-(?P<port>[\d.]+)"):
        if not controller and (hub := re.search(r"/usb\d+(/|$)", syspath)):
            controller = os.path.basename(syspath[: hub.start()])
        return f"{controller}-usb-{usb['port'] or 0}"
    if controller and (scsi := nearest(r"\d+:(\d+:\d+):\d+")):
        return f"{controller}-scsi-{scsi[1]}"
    return controller


def chip_address(ancestry: sysfs.Ancestry) -> str:
    """Where an i2c or SPI chip is on its controller. Empty for other devices."""
    steps: list[str] = []
    for path in ancestry.own_paths:
        name, bus = os.path.basename(path), sysfs.link_name(path, "subsystem")
        if re.fullmatch(r"i2c-\d+", name) and steps:
            channel = _MUX_CHANNEL.search(sysfs.read_attribute(path, "name") or "")
            steps.append(f"channel{channel[1]}" if channel else _later("bus", path))
        elif bus == "i2c" and not re.fullmatch(r"i2c-\d+", name):
            steps.append("i2c-" + re.sub(r"^(\d+|i2c)-", "", name))
        elif bus == "spi":
            steps.append("spi-" + re.sub(r"^spi(\d+\.|-)", "", name))
    return "-".join(filter(None, reversed(steps)))


def _later(word: str, path: str) -> str:
    """Empty for the first of a controller's buses, which its driver makes in a fixed order."""
    return f"{word}{rank}" if (rank := sysfs.rank_among(path)) > 1 else ""


def _board_device(paths: list[str]) -> str:
    below: list[str] = []
    for path in (each for each in paths if sysfs.link_name(each, "subsystem") in _BOARD_BUSES):
        folder, name = os.path.split(path)
        if not name.endswith(".auto"):
            return "-".join((sysfs.link_name(path, "subsystem"), name, *below))
        # The number in "dwc3.0.auto" follows the order of probing, also of other drivers.
        stem = name.rsplit(".", 2)[0]
        alike = (each for each in list_directory(folder) if each.rsplit(".", 2)[0] == stem)
        rank = sum(sysfs.in_natural_order(each) <= sysfs.in_natural_order(name) for each in alike)
        below.insert(0, f"{stem}-{rank}" if rank > 1 else stem)
    return "-".join(("platform", *below)) if below else ""


def _usb_port(ancestry: sysfs.Ancestry, usb: sysfs.Ancestor) -> str:
    hub = ancestry.nearest(sysfs.USB_ROOT_HUB)
    controller = ancestry.pci.name[0] if ancestry.pci else ""
    if hub and not controller:
        above = os.path.dirname(hub.path)
        if above.endswith(".auto") and sysfs.link_name(os.path.dirname(above), "subsystem"):
            above = os.path.dirname(above)
        controller = os.path.basename(above)
    # A controller has a root hub for each revision, and each numbers its sockets from 1.
    bus = "usbv3" if hub and _is_usb_3(hub.path) else "usb"
    return f"{controller}-{bus}-{usb.name['port'] or 0}"


def _is_usb_3(root_hub: str) -> bool:
    version = sysfs.read_attribute(root_hub, "version") or ""
    return version.startswith("3") or sysfs.read_attribute(root_hub, "idProduct") == "0003"


def _scsi_port(ancestry: sysfs.Ancestry, scsi: sysfs.Ancestor) -> str:
    address = f"{scsi.name['channel']}:{scsi.name['target']}"
    if end_device := ancestry.nearest(_SAS_DEVICE):
        return _sas_port(end_device.path) or f"scsi-{address}"
    if ata := ancestry.nearest(sysfs.ATA_PORT):
        number = _of_class(ata.path, "ata_port", "port_no") or sysfs.rank_among(ata.path)
        # A port multiplier or a PATA cable has several drives on one port.
        return f"ata-{number}" + (f".{address}" if address != "0:0" else "")
    if remote := ancestry.nearest(FIBRE_CHANNEL_PORT):
        name = _of_class(os.path.dirname(scsi.path), "fc_transport", "port_name")
        if name := name or _of_class(remote.path, "fc_remote_ports", "port_name"):
            return f"fc-{name}"
    return f"scsi-{address}"


def _sas_port(end_device: str) -> str:
    port = os.path.dirname(end_device)
    phy = _of_class(end_device, "sas_device", "phy_identifier")
    if not phy or _of_class(port, "sas_port", "num_phys") not in ("1", ""):  # A wide port.
        address = _of_class(end_device, "sas_device", "sas_address")
        return address and f"sas-{address}"
    expander = _of_class(os.path.dirname(port), "sas_device", "sas_address")
    return f"sas-exp{expander}-phy{phy}" if expander else f"sas-phy{phy}"


def _iscsi_target(session: sysfs.Ancestor) -> str:
    target = _of_class(session.path, "iscsi_session", "targetname")
    connection = f"{session.path}/connection{session.name['number']}:0"
    address, port = (
        _of_class(connection, "iscsi_connection", f"persistent_{key}")
        for key in ("address", "port")
    )
    return target and f"ip-{address}:{port}-iscsi-{target}"


def _of_class(path: str, device_class: str, attribute: str) -> str:
    """A transport keeps its facts in a class device of the same name, below the device."""
    return sysfs.read_attribute(f"{path}/{device_class}/{os.path.basename(path)}", attribute) or ""
