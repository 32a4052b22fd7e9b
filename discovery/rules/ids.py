"""The IDs and host paths that last through a replug and a reboot."""

import re
from collections.abc import Sequence

from chassis.kubelet.api import MAX_ID
from chassis.names import digest, shortened
from discovery.hardware.devices import Device
from discovery.hardware.identity import kind_of
from discovery.hardware.ports import is_on_pci_or_usb
from discovery.rules.shares import Shares

# Room for the longest suffix of a share.
_MAX_UNIT_NAME = MAX_ID - len("#9999")
# A board's firmware fixes the numbers of these, and its manual goes by them.
_NUMBERED_BY_FIRMWARE = ("tty", "spidev")
# The links in /dev/disk/by-id that only one disk can have, and those that can pass to another.
_UNIQUE_LINK = re.compile(r"/by-id/(wwn-|nvme-(eui|nvme|uuid)\.|(dm|md)-uuid-)")
_PASSING_LINK = re.compile(r"/by-id/(lvm-pv-uuid|md-name)-")


def stable_name(device: Device) -> str:
    """By its serial, its socket or its partition UUID. Empty if it has none of these."""
    if anchor := device.serial or device.wwid or device.port * is_on_pci_or_usb(device.port):
        return _joined(device, anchor)
    return f"part-{uuid}" if (uuid := device.partition_uuid) else ""


def name_for_number(device: Device) -> str:
    """What stands in for a kernel name such as dm-0 or renderD128. Empty if nothing can."""
    if volume := (
        device.whole if device.devtype == "partition" and device.whole else device
    ).volume:
        return _joined(device, volume)
    is_fixed = device.subsystem in _NUMBERED_BY_FIRMWARE and "-i2c-" not in device.port
    is_fixed |= not re.search(r"\d", device.name)
    return _joined(device, device.port) if device.port and not is_fixed else ""


def whole_name(device: Device) -> str:
    """The same for every node of the hardware that this one belongs to."""
    bus = "usb" if device.usb else "disk" if device.subsystem == "block" else "device"
    port = device.port if is_on_pci_or_usb(device.port) else ""
    return f"{bus}-{device.serial or device.wwid or port or device.partition_uuid or device.port}"


def _joined(device: Device, anchor: str) -> str:
    return "-".join(filter(None, (kind_of(device), anchor, device.function)))


def host_path(device: Device, *, by_port: bool = False) -> str:
    """A link bound to this very hardware, else the kernel node.

    The kubelet replays the path at every start. by-partlabel and by-diskseq can pass to other
    hardware, and so can by-id when there is no serial in it.
    """
    links = [link for link in device.live_links if "/by-partuuid/" in link]
    if not by_port and (device.serial or device.wwid or device.volume):
        links += links_by_id(device)
    else:
        # Without the revision, a USB 2 and a USB 3 socket share a link.
        by_path = (link for link in device.live_links if "/by-path/" in link)
        links += sorted(by_path, key=lambda link: "-usbv" not in link)
    return next(iter(links), device.node)


def links_by_id(device: Device) -> list[str]:
    links = [each for each in device.live_links if "/by-id/" in each]
    links = [each for each in links if not _PASSING_LINK.search(each)]
    if device.volume:
        links += (
            each for each in device.live_links if each.startswith(("/dev/rbd/", "/dev/zvol/"))
        )
    if namespace := "/nvme" in device.syspath and re.match(r"n(\d+)", device.function):
        # All namespaces of a drive compete for the link that has no namespace in it.
        own = re.compile(rf"_{namespace[1]}(-part\d+)?$")
        links = [each for each in links if _UNIQUE_LINK.search(each) or own.search(each)]
    # USB bridges make up their WWIDs.
    return sorted(links, key=lambda link: bool(_UNIQUE_LINK.search(link)) == bool(device.usb))


def unit_name(text: str) -> str:
    """`text` as a device ID. Replacing characters could merge two, so a digest keeps them apart."""
    clean = re.sub(r"[^A-Za-z0-9._:@-]+", "_", text)
    return shortened(clean if clean == text else f"{clean}-{digest(text)}", _MAX_UNIT_NAME)


def share_ids(name: str, shares: int) -> Sequence[str]:
    return Shares(name, range(shares), _share_id) if shares > 1 else (name,)


def _share_id(name: str, number: int) -> str:
    """The first has no suffix, so that a change of `shares` keeps the IDs that pods hold."""
    return f"{name}#{number}" if number else name


def variable_name(text: str) -> str:
    return text.upper().replace(".", "_").replace("-", "_")
