"""ResourceClaims as holders of IDs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from chassis.kubelet.owners import by_id, owners_by_id
from chassis.state.claims import PreparedClaim, read_claims
from chassis.state.file import UnusableState
from discovery.hardware.footprints import of_identities
from discovery.holders.containers import Holding
from discovery.holders.kubelet import KubeletView

_CLAIM = "claim "


def with_claims(view: KubeletView, state_dir: Path) -> KubeletView:
    try:
        prepared = read_claims(state_dir) or {}
    except UnusableState:
        # Only the driver can mend the file.
        return replace(view, holders=None, holdings=None, has_claims=True)
    view = replace(view, has_claims=bool(prepared))
    if view.holdings is not None:
        of_claims = (each for claim in prepared.values() for each in _holdings(claim, view))
        view = replace(view, holdings=[*view.holdings, *of_claims])
    claims = by_id(
        (device.resource, [device.id], _CLAIM + claim.title)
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
        if device.identities:
            of_resource = reached.setdefault(device.resource, {})
            of_resource[frozenset([device.id])] = of_identities(device.identities)
    return replace(view, holders=replace(holders, claims=claims, uids=uids, reached=reached))


def pods_among(holders: Iterable[str], view: KubeletView) -> list[str]:
    """With the pods that have each claim, and without those of which we know only the UID."""
    pods: set[str] = set()
    for holder in holders:
        if holder.startswith(_CLAIM):
            pods.update(pod for pod, _ in view.claim_users.get(holder.removeprefix(_CLAIM), ()))
        elif "/" in holder:
            pods.add(holder)
    return sorted(pods)


def _holdings(claim: PreparedClaim, view: KubeletView) -> Iterator[Holding]:
    # Its record names the pods that it was first reserved for, and others may share it later.
    users = view.claim_users.get(claim.title)
    first_pod = next(iter(claim.pods), "")
    for resource, ids in claim.ids.items():
        holding = Holding(resource, ids, claim.uid, claim=claim.title)
        if not users:
            yield replace(holding, pod_uid=first_pod)
        yield from (replace(holding, pod=pod, container=name) for pod, name in users or ())
