"""ResourceClaims as holders of IDs."""

from dataclasses import replace
from pathlib import Path

from chassis.claims import UnreadableClaims, read_claims
from chassis.owners import by_id, owners_by_id
from discovery.sources.kubelet import KubeletView


def has_claims(state_dir: Path) -> bool:
    """True also if that cannot be told: only the driver can mend the file."""
    try:
        return bool(read_claims(state_dir))
    except UnreadableClaims:
        return True


def with_claims(view: KubeletView, state_dir: Path) -> KubeletView:
    try:
        prepared = read_claims(state_dir) or {}
    except UnreadableClaims:
        return replace(view, holders=None)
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
    return replace(view, holders=replace(holders, claims=claims, uids=uids))
