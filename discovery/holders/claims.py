"""ResourceClaims as holders of IDs."""

from dataclasses import replace
from pathlib import Path

from chassis.kubelet.owners import by_id, owners_by_id
from chassis.state.claims import read_claims
from chassis.state.file import UnusableState
from discovery.hardware.footprints import Footprint, Part
from discovery.hardware.identity import Identity
from discovery.holders.kubelet import KubeletView


def with_claims(view: KubeletView, state_dir: Path) -> KubeletView:
    try:
        prepared = read_claims(state_dir) or {}
    except UnusableState:
        return replace(view, holders=None, has_claims=True)  # Only the driver can mend the file.
    view = replace(view, has_claims=bool(prepared))
    claims = by_id(
        (device.resource, [device.id], f"claim {claim.title}")
        for claim in prepared.values()
        for device in claim.devices
    )
    if (holders := view.holders) is None:
        return view
    uids = owners_by_id((), prepared.values())
    for resource, of_ids in holders.uids.items():
        for device_id, pods in of_ids.items():
            uids.setdefault(resource, {}).setdefault(device_id, set()).update(pods)
    reached = {resource: dict(of_ids) for resource, of_ids in holders.reached.items()}
    for device in (each for claim in prepared.values() for each in claim.devices if not each.admin):
        if parts := tuple(Part(Identity(name)) for name in device.identities):
            reached.setdefault(device.resource, {})[frozenset([device.id])] = Footprint(parts)
    return replace(view, holders=replace(holders, claims=claims, uids=uids, reached=reached))
