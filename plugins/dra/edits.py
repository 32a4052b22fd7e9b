"""What the containers of a prepared claim get: its CDI spec, from where the devices are now."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from chassis.names import MAX_NAME, Api, dns_name
from chassis.settings import Settings
from chassis.state.claims import ClaimedDevice, PreparedClaim
from plugins.cdi.edits import Edits, Spec, edits_for, spec_of, why_unusable
from plugins.dra import metadata
from plugins.dra.devices import OfferedDevice
from plugins.dra.feed import Feed
from plugins.hand_over import hand_over
from plugins.starts import AFRESH


@dataclass(frozen=True)
class ClaimEdits:
    spec: Spec | None  # None if no device is left
    lacking: dict[ClaimedDevice, str]  # why each has no entry
    metadata: dict[Path, bytes]  # the files that the spec mounts


def cdi_id(claim: PreparedClaim, device: ClaimedDevice) -> str:
    return f"{claim.driver}/device={_entry_name(claim, device)}"


def _entry_name(claim: PreparedClaim, device: ClaimedDevice) -> str:
    """Runtimes cache entries, so it holds the UID. A digit first would need a later version."""
    return f"claim-{dns_name(claim.uid, MAX_NAME)}-{device.request}-{device.name}"


def why_lost(claim: PreparedClaim, device: ClaimedDevice, feed: Feed, settings: Settings) -> str:
    """Why a container must not start with this device; empty if it may."""
    if (found := feed.find(device.resource, device.id)) is None:
        return f"{device.title} is no longer offered"
    unit = found.unit
    has_other_serial = found.resource.api == Api.DRA and device.serial not in (
        "",
        unit.attributes.serial,
    )
    if has_other_serial and not device.identities and not unit.problem:
        return f"{device.title} is now other hardware; {AFRESH}"
    return why_unusable(device.title, [unit], claim.owners, device.identities, settings)


def edits_of(
    claims: Collection[PreparedClaim], feed: Feed, settings: Settings
) -> dict[str, ClaimEdits]:
    """By claim UID. They are worked out together, as one container can have several."""
    lacking: dict[str, dict[ClaimedDevice, str]] = {claim.uid: {} for claim in claims}
    edits: dict[str, dict[ClaimedDevice, Edits]] = {}
    files: dict[str, dict[Path, bytes]] = {}
    for claim in claims:
        requests: dict[str, dict[ClaimedDevice, OfferedDevice]] = {}
        for device in claim.devices:
            found = feed.find(device.resource, device.id)
            if (why := why_lost(claim, device, feed, settings)) or not found:
                lacking[claim.uid][device] = why
            else:
                requests.setdefault(device.request, {})[device] = found
        edits[claim.uid] = {
            d: each for devices in requests.values() for d, each in _of_request(devices)
        }
        files[claim.uid] = {
            metadata.host_path(claim, name, settings): metadata.content_of(
                claim, name, requests.get(name, {}), settings.node_name
            )
            for name in {device.request for device in claim.devices if claim.pod_claim is not None}
        }
        _add_second_paths([(device.request, each) for device, each in edits[claim.uid].items()])
    for namespace in {claim.namespace for claim in claims}:
        together = [claim for claim in claims if claim.namespace == namespace]
        _add_second_paths([(c.name, each) for c in together for each in edits[c.uid].values()])
    return {
        c.uid: ClaimEdits(_spec(c, edits[c.uid], settings), lacking[c.uid], files[c.uid])
        for c in claims
    }


def _spec(
    claim: PreparedClaim, edits: dict[ClaimedDevice, Edits], settings: Settings
) -> Spec | None:
    mounts = (mount for each in edits.values() for mount in each["mounts"])
    read_only = (mount["containerPath"] for mount in mounts if "ro" in mount["options"])
    is_covered = claim.has_read_only_run or any(map(metadata.is_covered_by, read_only))
    # Only now, or the replicas of one template would get second paths for their metadata files.
    if claim.pod_claim is not None and not is_covered:
        for device, each in edits.items():
            each["mounts"].append(metadata.mount_of(claim, device.request, settings))
    entries = {_entry_name(claim, d): (d.resource, each) for d, each in edits.items()}
    return spec_of(f"{claim.driver}/device", entries)


def _of_request(
    devices: dict[ClaimedDevice, OfferedDevice],
) -> Iterator[tuple[ClaimedDevice, Edits]]:
    """A container gets all of a request or none, so paths and variables are settled within it."""
    taken: set[str] = set()
    for name in dict.fromkeys(device.resource for device in devices):
        found = {device: each for device, each in devices.items() if device.resource == name}
        units = {each.unit.name: each.unit for each in found.values()}
        resource = next(iter(found.values())).resource
        whole = hand_over(resource, [units[unit] for unit in sorted(units)], taken, len(found))
        for device, each in found.items():
            yield device, edits_for(whole, [each.unit])


def _add_second_paths(edits: list[tuple[str, Edits]]) -> None:
    """Where one path is wanted under several names, each device is also at PATH-NAME.

    The names are of requests or of claims. A container that has both would lose a device.
    """
    for kind, inside in (("deviceNodes", "path"), ("mounts", "containerPath")):
        wanted: dict[str, set[tuple[str, str]]] = {}
        for name, each in edits:
            for spec in each[kind]:
                wanted.setdefault(spec[inside], set()).add(
                    (name, spec.get("hostPath", spec[inside]))
                )
        for name, each in edits:
            for spec in list(each[kind]):
                path, host_path = spec[inside], spec.get("hostPath", spec[inside])
                if any(other != name and theirs != host_path for other, theirs in wanted[path]):
                    each[kind].append({**spec, inside: f"{path}-{name}", "hostPath": host_path})
