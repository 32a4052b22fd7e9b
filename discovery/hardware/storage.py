"""What sysfs and udev's record tell of a disk, beyond its serial and its port."""

import os
import re
from collections.abc import Mapping, Sequence

from discovery.hardware.devices import LOCAL
from discovery.hardware.ports import FIBRE_CHANNEL_PORT, ISCSI_SESSION
from discovery.hardware.sysfs import SCSI_DEVICE, Ancestry, nvme_controllers, read_attribute

_NETWORK_DRIVERS = {
    "rbd": "rbd",
    "nbd": "nbd",
    "drbd": "drbd",
    "etherd": "aoe",
    "scini": "powerflex",
}
_FABRICS = ("tcp", "rdma", "fc", "loop")
# Each is "VENDOR MODEL" of a SCSI disk, or the model of an NVMe controller.
_CLOUD_MODELS = re.compile(
    r"(Amazon|Alibaba Cloud) Elastic Block Stor.*|Google PersistentDisk|nvme_card-pd"
    r"|MSFT NVMe Accelerator.*|ORACLE BlockVolume|(DO|HC|Linode) Volume|SCW (b_ssd|sbs)"
)
# OpenStack, oVirt and KubeVirt give an attached volume its UUID for a serial, which virtio cuts to
# 20 characters. IBM Cloud puts a zone before it, and Tencent Cloud has IDs of its own.
_VOLUME_ID = re.compile(r"(\w{4}-)?[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]|disk-[0-9a-z]{8}$")
# Azure's SCSI data disks have the model of any Hyper-V disk, but its agent links them. Of a QEMU
# SCSI disk, only udevd knows the serial.
_CLOUD_LINK = re.compile(
    rf"/dev/disk/(azure/(scsi1|data)/|by-id/scsi-.QEMU_QEMU_HARDDISK_({_VOLUME_ID.pattern}))"
)


def volume_of(syspath: str, properties: Mapping[str, str], links: Sequence[str]) -> str:
    """For a whole disk that software makes. Its kernel name follows the order of activation."""
    name = os.path.basename(syspath)

    def attribute(path: str) -> str:
        return read_attribute(syspath, path) or ""

    if name.startswith("dm-"):
        uuid = attribute("dm/uuid") or properties.get("DM_UUID", "")
        mapping = attribute("dm/name") or properties.get("DM_NAME", "")
        return uuid or (mapping and f"dm-{mapping}")
    if name.startswith("md"):
        # While it is being stopped it still has its UUID, but only some of its members.
        if attribute("md/array_state") in ("inactive", "clear"):
            return ""
        # The kernel and mdadm group the same digits differently. An array without metadata has 0.
        digits = re.sub(r"[:-]", "", properties.get("MD_UUID") or attribute("md/uuid"))
        return f"md-{digits}" if digits.strip("0") else ""
    if name.startswith("rbd"):
        return _rbd_image(name.removeprefix("rbd")) or _link_below("/dev/rbd/", links)
    if name.startswith("zd"):
        return _link_below("/dev/zvol/", links)
    return (
        attribute("backend")
        or attribute("bcache/backing_dev_uuid")
        or attribute("device/uuid") * (name.startswith("pmem"))
    )


def contents_of(syspath: str) -> str:
    """What a whole disk without a volume's name is attached to just now."""
    if file := read_attribute(syspath, "loop/backing_file"):
        return file.removesuffix(" (deleted)")
    # Nothing else tells one nbd connection from the next.
    client = os.path.basename(syspath).startswith("nbd") and read_attribute(syspath, "pid")
    return f"connection {client}" if client else ""


def transport_of(ancestry: Ancestry, links: Sequence[str]) -> str:
    path = ancestry.paths[0]
    if driver := re.match(rf"({'|'.join(_NETWORK_DRIVERS)})", os.path.basename(path)):
        return _NETWORK_DRIVERS[driver[0]]
    scsi = ancestry.nearest(SCSI_DEVICE)
    if scsi and ancestry.nearest(ISCSI_SESSION):
        return "iscsi"
    if scsi and ancestry.nearest(FIBRE_CHANNEL_PORT):
        return "fibre-channel"
    model = ""
    if scsi:
        model = " ".join(read_attribute(scsi.path, key) or "" for key in ("vendor", "model"))
    elif "/nvme" in path:
        of_controllers = (read_attribute(each, "transport") for each in nvme_controllers(path))
        if any(each in _FABRICS for each in (ancestry.attribute("transport"), *of_controllers)):
            return "nvme-of"
        model = ancestry.first_filled("model")
    is_cloud = (
        _CLOUD_MODELS.fullmatch(model)
        or any(map(_CLOUD_LINK.match, links))
        or ("/virtio" in path and _VOLUME_ID.match(ancestry.first_filled("serial")))
    )
    return "cloud" if is_cloud else LOCAL


def _rbd_image(number: str) -> str:
    folder = f"/sys/bus/rbd/devices/{number}"
    pool, namespace, image, snapshot = (
        read_attribute(folder, key) or "" for key in ("pool", "pool_ns", "name", "current_snap")
    )
    return image and "-".join(filter(None, ("rbd", pool, namespace, image, snapshot.strip("-"))))


def _link_below(folder: str, links: Sequence[str]) -> str:
    link = next((each for each in links if each.startswith(folder)), "")
    return link.removeprefix("/dev/").replace("/", "-")
