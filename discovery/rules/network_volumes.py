"""Whether a rule asks for a network volume.

Between a CSI driver's attach and the kubelet's mount, nothing shows that such a disk is in use. So
it goes only to a rule that would not have matched an ordinary local disk in its place.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from discovery.hardware.devices import LOCAL, Device
from discovery.rules.conditions import Selector, selects

_ANY = "0"
_NAMING_ATTRIBUTES = re.compile(r"(.*/)?(model|vendor|serial|wwid|transport|subsysnqn|name|uuid)")
_NAMING_PROPERTIES = re.compile(
    r"ID_(SERIAL|SCSI_SERIAL|WWN|MODEL|VENDOR|PATH|FS_(UUID|LABEL)|PART_(TABLE_UUID|ENTRY_(NAME|UUID)))"
    r".*|PART(NAME|UUID)|DM_.*(NAME|UUID)|MD_(UUID|.*NAME)|DEVPATH"
)
# Only network volumes have such kernel names.
_REMOTE_NAME = re.compile(r"(rbd|nbd|drbd|scini|etherd[!/]e)[^/]*$")


def asks_for(selectors: Sequence[Selector], volume: Device) -> bool:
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
        serial=volume.serial and _ANY,
        port=volume.port and _ANY,
        pci=volume.pci and "0000:0000",
        transport=LOCAL,
        properties=_without_names(volume.properties.items(), _NAMING_PROPERTIES),
        attributes=_without_names(volume.attributes.items(), _NAMING_ATTRIBUTES),
    )


def _any_link(link: str) -> str:
    """A link of the same sort: by-id/wwn-0 for by-id/wwn-0x6001405."""
    sort = re.match(r"/dev/(disk/by-id/[a-z]+-|disk/by-[a-z]+/|mapper/)", link)
    return (sort[0] if sort else "/dev/") + _ANY


def _without_names(values: Iterable[tuple[str, str]], naming: re.Pattern[str]) -> dict[str, str]:
    return {key: _ANY if naming.fullmatch(key) else value for key, value in values}
