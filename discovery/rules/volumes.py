"""What PersistentVolumes mean for a unit: it may be offered as one, or its disk may have one."""

import hashlib
from dataclasses import replace

from chassis.names import label_text
from chassis.state.volumes import BOUND
from discovery.hardware.devices import Device
from discovery.hardware.identity import Identity, identity_of
from discovery.hardware.titles import serial_of, title_of
from discovery.hardware.volumes import Volumes, use_by
from discovery.rules import ids
from discovery.rules.attributes import attributes_of
from discovery.rules.rule import Policy
from discovery.rules.unit import Notice, Unit, VolumeOffer

_AWAITED = "waiting to learn from the API server which disks have PersistentVolumes"
_NOT_ONE_DISK = "a volume is one block device; match `subsystem: block` with `unit: node`"
_NO_LINK = (
    "it has no link of its own in /dev/disk/by-partuuid or by-id, so after a reboot it could "
    "not be told from another disk. Give it a GPT partition, and check that udevd runs"
)
_SHARED_LINK = "another disk has its link {}, so its volume could mean either; give one a new UUID"


def volume_name(identity: Identity) -> str:
    """The same on every node, so the API server lets a disk have only one volume."""
    return f"devherd-{hashlib.sha256(identity.name.encode()).hexdigest()[:20]}"


def as_volume(resource: str, unit: Unit, own: list[Device], volumes: Volumes) -> Unit:
    """`unit` has its footprint, and `own` are its devices."""
    if len(unit.footprint.own) != 1 or not own or any(d.subsystem != "block" for d in own):
        return replace(unit, problem=unit.problem or _NOT_ONE_DISK)
    disk, attributes = own[0], attributes_of(own[:1])
    identity, links = identity_of(disk), _links_to(disk)
    texts = {"resource": resource.partition("/")[2]}
    texts |= {key: getattr(attributes, key) for key in ("label", "serial", "model")}
    name = volume_name(identity)
    known = volumes.by_name.get(name)
    offer = VolumeOffer(
        name=name,
        links=tuple(each for each in links if each not in volumes.contested_links),
        size=attributes.size,
        labels={f"devherd/{key}": label_text(text) for key, text in texts.items() if text},
        identity=identity,
        device=title_of(disk),
        is_made=bool(known and known.is_ours and known.uid),
        is_bound=bool(known and known.is_ours and known.phase == BOUND),
    )
    # A mapping can outlast a volume that is deleted by force, and the next one has its name.
    may_be_mapped = known and known.was_bound
    uses = tuple(use for use in unit.host_uses if not (may_be_mapped and use.volume == name))
    problem = unit.problem or _why_unfit(offer, disk, volumes)
    return replace(unit, volume=offer, host_uses=uses, problem=problem)


def beside_volumes(
    resource: str, unit: Unit, policy: Policy, volumes: Volumes
) -> tuple[Unit, Notice | None]:
    """Keeps a volume's disk from every other use. One that devherd made needs both opt-ins."""
    own, notice = unit.volume.name if unit.volume else "", None
    found = {use.volume for use in volumes.uses.touching(unit.footprint)}
    for volume in filter(None, map(volumes.by_name.get, sorted({*found, own}))):
        if volume.name == own and volume.is_ours:
            continue
        if volume.other_node:
            detail = f"'{unit.name}' is {volume.name} of {volume.other_node}; move the disk back"
            detail += ", or delete that volume"
            notice = Notice("a disk has a volume on another node", detail, resource)
        if volume.identity or own:
            unit = replace(unit, problem=use_by(volume).reason)
        elif not policy.allows_host_use:
            unit = replace(unit, host_uses=(*unit.host_uses, use_by(volume)))
    waits = volumes.is_awaited and not policy.allows_host_use
    if waits and not unit.is_among(volumes.offered_before.get(resource, set())):
        unit = replace(unit, problem=unit.problem or _AWAITED)
    return unit, notice


def links_by_hardware(disk: Device) -> list[str]:
    """Those of its links that no copy of its contents gets, the best first."""
    by_id = ids.links_by_id(disk) if serial_of(disk) or disk.wwid or disk.volume else []
    # This has the drive's own serial, also behind a USB dock or with a WWID that others share.
    return sorted(by_id, key=lambda link: "/by-id/ata-" not in link)


def _links_to(disk: Device) -> list[str]:
    """Those that it has after a reboot too, and that lead to it now, the best first."""
    by_uuid = [each for each in disk.live_links if "/by-partuuid/" in each]
    return [each for each in (*by_uuid, *links_by_hardware(disk)) if each.startswith("/dev/disk/")]


def _why_unfit(offer: VolumeOffer, disk: Device, volumes: Volumes) -> str:
    if not offer.links:
        shared = (each for each in disk.links if each in volumes.contested_links)
        return next(map(_SHARED_LINK.format, shared), _NO_LINK)
    known = volumes.by_name.get(offer.name)
    if offer.identity.name in volumes.twins and not (known and known.found_by in offer.links):
        return "another disk has its WWID or serial number; give it a GPT partition, and offer that"
    return "" if offer.size else "its size is 0"
