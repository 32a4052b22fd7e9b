"""Telling hardware apart by what survives a replug and a reboot: serial, else port."""

import re
from dataclasses import replace

from chassis.kubelet import MAX_ID
from chassis.names import digest, shortened
from discovery.model import Device

# Room for the longest suffix of a share.
_MAX_UNIT_NAME = MAX_ID - len("#9999")
# Where it is not at the end: pcmC1D0c, dvb1.frontend0, ng1n2.
_ARRIVAL_NUMBER = {"sound": r"C\d+", "dvb": r"(?<=^dvb)\d+", "nvme-generic": r"(?<=^ng)\d+"}


def partition_uuid(device: Device) -> str:
    return device.properties.get("ID_PART_ENTRY_UUID") or device.properties.get("PARTUUID", "")


def _joined(device: Device, anchor: str) -> str:
    return "-".join(filter(None, (_kind(device), anchor, device.function)))


def _kind(device: Device) -> str:
    """The kernel's name without the number that it hands out in order of arrival."""
    if device.subsystem in ("block", "net", "usb", "pci"):
        return "disk" if device.subsystem == "block" else device.subsystem
    return (
        re.sub(_ARRIVAL_NUMBER.get(device.subsystem, r"[\d:.-]+$"), "", device.name)
        or device.subsystem
    )


def name_by_serial(device: Device) -> str:
    anchor = device.serial or device.wwid
    return _joined(device, anchor) if anchor else ""


def name_by_port(device: Device) -> str:
    return _joined(device, device.port) if device.port else ""


def stable_name(device: Device) -> str:
    """Empty for a device with nothing lasting about it but its path, such as /dev/fuse."""
    if name := name_by_serial(device) or name_by_port(device):
        return name
    return f"part-{uuid}" if (uuid := partition_uuid(device)) else ""


def whole_name(device: Device) -> str:
    """The same for every node of the hardware that this one belongs to."""
    bus = "usb" if device.usb else "disk" if device.subsystem == "block" else "device"
    return f"{bus}-{device.serial or device.wwid or device.port or partition_uuid(device)}"


def hardware_key(device: Device) -> str:
    """The same for this device under any label, node or rule."""
    if uuid := partition_uuid(device):  # A cloned disk has it too, so the serial counts as well.
        return f"{uuid} {device.serial or device.wwid}".strip()
    return stable_name(device) or device.node or device.syspath


def enclosing_keys(device: Device) -> frozenset[str]:
    """The hardware keys of the devices whose nodes reach all of this one."""
    keys = set()
    if device.devtype == "partition":
        disk = replace(
            device,
            node=f"/dev/{device.syspath.split('/')[-2]}",
            function=re.sub(r"-?part\d+$", "", device.function),
            properties={},
        )
        keys.add(hardware_key(disk))
    if device.subsystem == "block" and stable_name(device):  # Its SCSI generic node, if it has one.
        lun = re.sub(r"-?part\d+$", "", device.function)
        keys.add(stable_name(replace(device, subsystem="scsi_generic", name="sg", function=lun)))
    if device.usb and device.devtype != "usb_device":
        keys.add(f"usb-{device.serial or device.port}")
    if "/nvme" in device.syspath and device.subsystem != "nvme":
        keys.add(f"nvme-{device.serial or device.port}")
    return frozenset(keys)


def host_path(device: Device, *, by_port: bool = False) -> str:
    """A link bound to this very hardware, else the kernel node.

    The kubelet replays the path at every start. by-partlabel and by-diskseq can pass to other
    hardware, and so can by-id when there is no serial in it.
    """
    folders = ["/by-partuuid/"]
    if by_port or not (device.serial or device.wwid):
        folders.append("/by-path/")
    else:
        folders.append("/by-id/")
    links = (link for folder in folders for link in device.live_links if folder in link)
    return next(links, device.node)


def unit_name(text: str) -> str:
    """`text` as a device ID. Replacing characters could merge two, so a digest keeps them apart."""
    clean = re.sub(r"[^A-Za-z0-9._:@-]+", "_", text)
    return shortened(clean if clean == text else f"{clean}-{digest(text)}", _MAX_UNIT_NAME)


def share_ids(name: str, shares: int) -> tuple[str, ...]:
    """The first has no suffix, so that a change of `shares` keeps the IDs that pods hold."""
    return (name, *(f"{name}#{number}" for number in range(1, shares)))
