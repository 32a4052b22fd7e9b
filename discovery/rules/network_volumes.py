"""Whether a rule asks for a network volume.

Between a CSI driver's attach and the kubelet's mount, nothing shows that such a disk is in use. So
it goes only to a rule that would not have matched an ordinary local disk in its place.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from discovery.hardware.devices import LOCAL, Device
from discovery.rules.conditions import Selector, selects

# Each digit and letter for another of its sort, so that only a value's shape is left.
_SORTS = ("0123456789", "abcdef", "ABCDEF", "ghijklmnopqrstuvwxyz", "GHIJKLMNOPQRSTUVWXYZ")
_OTHER = str.maketrans("".join(_SORTS), "".join(each[1:] + each[0] for each in _SORTS))
_LOCAL_PORT = "0000:00:17.0-ata-1"
_REMOTE_PORT = "(?:iscsi|fc-0x)"
_LINK = re.compile(
    r"(/dev/(?:disk/by-id/(?:wwn-0x|scsi-\d|nvme-[a-z]+\.|[a-z]+-)|disk/by-[a-z]+/|mapper/|))"
    r"(.*?)(-part\d+|)"
)
_NAMING_ATTRIBUTES = re.compile(r"(.*/)?(model|vendor|serial|wwid|transport|subsysnqn|name|uuid)")
_NAMING_PROPERTIES = re.compile(
    r"ID_(SERIAL|SCSI_SERIAL|WWN|MODEL|VENDOR|PATH|FS_(UUID|LABEL)|PART_(TABLE_UUID|ENTRY_(NAME|UUID)))"
    r".*|PART(NAME|UUID)|DM_.*(NAME|UUID)|MD_(UUID|.*NAME)|DEVPATH"
)
# Only network volumes have such kernel names.
_REMOTE_NAME = re.compile(r"(rbd|nbd|drbd|scini|etherd[!/]e)[^/]*$")


def asks_for(selectors: Sequence[Selector], volume: Device) -> bool:
    number = f"/dev/block/{os.major(volume.number)}:{os.minor(volume.number)}"
    volume = replace(volume, links=(*volume.links, number))  # udev does not list this one.
    lookalike = _local_lookalike(volume)
    selecting = [each for each in selectors if selects(each, volume)]
    # A link that udev did not make leads to it, so no selector knows of it.
    return not selecting or not all(selects(each, lookalike) for each in selecting)


def _local_lookalike(volume: Device) -> Device:
    return replace(
        volume,
        name=_REMOTE_NAME.sub("sda", volume.name),
        node=_REMOTE_NAME.sub("sda", volume.node),
        links=tuple(map(_any_link, volume.links)),
        serial=volume.serial.translate(_OTHER),
        wwid=_any_of_its_scheme(volume.wwid),
        volume=_any_of_its_scheme(volume.volume),
        whole=volume.whole and _local_lookalike(volume.whole),
        contents=volume.contents.translate(_OTHER),
        port=_LOCAL_PORT if re.search(_REMOTE_PORT, volume.port) else volume.port,
        pci=volume.pci and "0000:0000",
        transport=LOCAL,
        properties=_without_names(volume.properties.items(), _NAMING_PROPERTIES),
        attributes=_without_names(volume.attributes.items(), _NAMING_ATTRIBUTES),
    )


def _any_of_its_scheme(name: str) -> str:
    """A start such as `naa.` or `LVM-` singles out no disk."""
    return re.sub(r"(?<=[.-]).*", lambda rest: rest[0].translate(_OTHER), name, count=1)


def _any_link(link: str) -> str:
    """A local disk's link of the same sort. It could be in the same slot, with the same number."""
    if link.startswith(("/dev/disk/by-path/", "/dev/block/")):
        remote = rf"(?<=by-path/).*{_REMOTE_PORT}.*?(?=(-part\d+)?$)"
        return re.sub(remote, f"pci-{_LOCAL_PORT}", link)
    parts = _LINK.fullmatch(link)
    return parts[1] + parts[2].translate(_OTHER) + parts[3] if parts else link


def _without_names(values: Iterable[tuple[str, str]], naming: re.Pattern[str]) -> dict[str, str]:
    return {
        key: value.translate(_OTHER) if naming.fullmatch(key) else value for key, value in values
    }
