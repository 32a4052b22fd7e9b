"""Which pod has which ID, through either API, going by the kubelet's files and ours."""

from collections.abc import Iterable

from chassis.kubelet.checkpoint import StoredAllocation
from chassis.state.claims import PreparedClaim

ById = dict[str, dict[str, set[str]]]  # by resource, then ID


def by_id(holdings: Iterable[tuple[str, Iterable[str], str]]) -> ById:
    """Each holding is a resource, some of its IDs and their holder."""
    holders: ById = {}
    for resource, ids, holder in holdings:
        for device_id in ids:
            holders.setdefault(resource, {}).setdefault(device_id, set()).add(holder)
    return holders


def owners_by_id(allocations: Iterable[StoredAllocation], claims: Iterable[PreparedClaim]) -> ById:
    """Pod UIDs. A claim for admin access is beside whoever has the device, and no owner."""
    of_pods = ((each.resource, each.ids, each.pod_uid) for each in allocations)
    of_claims = (
        (device.resource, [device.id], owner)
        for claim in claims
        for device in claim.devices
        for owner in claim.owners
        if not device.admin
    )
    return by_id((*of_pods, *of_claims))
