"""What a piece of hardware is, whatever it is called.

An identity comes from a WWID or a volume's UUID, else from a serial, else from a port, and never
from the order of arrival. Identities are stored, so a change of their text needs a migration.
"""

import re
from typing import NamedTuple

from discovery.hardware.devices import Device

# Each of these nodes reaches all of its SCSI device: sda and sg0, or the eight nodes of a tape.
_SCSI_INTERFACES = ("block", "scsi_generic", "bsg", "scsi_tape", "scsi_changer")
_BELOW_SCSI_DEVICE = re.compile(r"/\d+:\d+:\d+:\d+/")
_WORLD_WIDE = ("naa.", "eui.")
_PATH_TO_TARGET = re.compile(r".*-iscsi-|.*-fc-.*")
# Where it is not at the end: pcmC1D0c, dvb1.frontend0, ng1n2, nst0a.
_ARRIVAL_NUMBER = {
    "sound": r"C\d+",
    "dvb": r"(?<=^dvb)\d+",
    "nvme-generic": r"(?<=^ng)\d+",
    "scsi_tape": r"\d+",
}


class Identity(NamedTuple):
    name: str
    # Twins are devices with one name, as makers repeat serials and users clone disks. Two that are
    # present at once differ in this. A device that is alone with its name can move.
    place: str = ""

    @property
    def is_lasting(self) -> bool:
        """False for a node with nothing to know it by but its path, such as /dev/fuse."""
        return not self.name.startswith("/")


class Place(NamedTuple):
    """Where a volume's disk was last."""

    name: str
    is_fixed: bool = False  # It has had a twin, or an operator has said so.


Places = dict[str, Place]  # by the volume's UID, and stored


def kind_of(device: Device) -> str:
    """The kernel's name without the number that it hands out in order of arrival."""
    if device.subsystem in ("block", "net", "usb", "pci"):
        return "disk" if device.subsystem == "block" else device.subsystem
    pattern = _ARRIVAL_NUMBER.get(device.subsystem, r"[\d:.-]+$")
    return re.sub(pattern, "", device.name) or device.subsystem


def identity_of(device: Device) -> Identity:
    slot = slot_of(device)
    if device.devtype == "partition" and device.whole:
        if not (uuid := device.partition_uuid):
            return slot
        # A clone has the same UUID, and its disk tells it apart.
        disk = identity_of(device.whole)
        if device.serial or device.wwid:
            return Identity(f"partition {uuid} of {disk.name}", disk.place)
        return Identity(f"partition {uuid}", disk.name)
    if device.volume:
        return Identity(f"volume {device.volume}")
    if device.contents and not (device.serial or device.wwid):
        return Identity(_words(_sort_of(device), device.contents, device.function), device.port)
    return slot


def slot_of(device: Device) -> Identity:
    """The identity as far as it goes without udevd's probing, or what is loaded in the device.

    A node that knows no more than this is taken for the whole of one that knows more.
    """
    if device.devtype == "partition" and device.whole:
        disk = identity_of(device.whole)
        return Identity(f"{disk.name} {device.function.rpartition('-')[2]}", disk.place)
    if device.subsystem in ("pci", "mdev"):
        return Identity(f"{device.subsystem} {device.name}")
    if device.subsystem == "auxiliary" and device.vf:  # Its name follows the order of arrival.
        return Identity(f"subfunction {device.vf} of pci {device.pf_address}")
    sort = _sort_of(device)
    if sort == "nvme" and device.serial:
        return Identity(f"nvme {device.serial}", device.contents)  # All controllers of a subsystem.
    # USB bridges make up their WWIDs.
    if device.wwid and (not device.usb or not device.serial) and sort in ("disk", "gpu"):
        name = f"{sort} {device.wwid}"
        if "/nvme" in device.syspath:
            return Identity(name, device.serial)
        return Identity(_words(name, device.contents), _place_of_wwid(device))
    if device.serial:
        # Whichever disk is in a USB dock, the serial is the dock's.
        loaded = device.wwid if sort == "disk" else ""
        name = _words(sort, device.serial, device.function, device.sibling, loaded)
        return Identity(name, device.port or device.hardware_path)
    if device.port:
        return Identity(_words(sort, "at", device.port, device.function, device.sibling))
    return Identity(device.node or device.syspath)


def _place_of_wwid(device: Device) -> str:
    """The same for all paths to one disk. Cheap SATA disks share a WWID, but have one path each."""
    if device.wwid.startswith(_WORLD_WIDE) and not device.usb and "-ata-" not in device.port:
        return ""
    return _words(_PATH_TO_TARGET.sub("", device.port), device.function)


def wholes_of(device: Device) -> frozenset[Identity]:
    """Whoever has one of these has all of the device."""
    found = {slot_of(device)}
    if whole := device.whole:
        found |= {identity_of(whole), *wholes_of(whole)}
    return frozenset(found - {identity_of(device)})


def backing_of(device: Device) -> frozenset[Identity]:
    """Whoever has one of these can write to some of the device."""
    found = set(backing_of(device.whole)) if device.whole else set()
    for disk in device.backing:
        found |= {identity_of(disk), *wholes_of(disk), *backing_of(disk)}
    return frozenset(found)


def _sort_of(device: Device) -> str:
    """The same for all nodes that are ways into the same thing."""
    is_scsi = device.subsystem in _SCSI_INTERFACES and _BELOW_SCSI_DEVICE.search(device.syspath)
    if is_scsi or (device.subsystem == "nvme-generic" and device.wwid):
        return "disk"
    if device.subsystem in ("nvme", "nvme-subsystem"):
        return "nvme"
    return device.subsystem if device.subsystem in ("gpu", "vfio") else kind_of(device)


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
