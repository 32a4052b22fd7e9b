"""ResourceClaims as holders of IDs."""

from dataclasses import replace
from pathlib import Path

from chassis.claims import UnreadableClaims, read_claims
from discovery.sources.kubelet import KubeletView, by_id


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
    return replace(view, holders=view.holders and replace(view.holders, claims=claims))
