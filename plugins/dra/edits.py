"""What the containers of a prepared claim get: its CDI spec, from where the devices are now."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from chassis.names import MAX_NAME, dns_name
from chassis.settings import Settings
from chassis.state.claims import ClaimedDevice, PreparedClaim
from plugins.dra.devices import OfferedDevice
from plugins.dra.feed import Feed
from plugins.hand_over import hand_over
from plugins.starts import AFRESH, StoredAnswer, refusal_of
from protos.bus_pb2 import Unit
from protos.deviceplugin_pb2 import ContainerAllocateResponse

Edits = dict[str, list[Any]]


@dataclass(frozen=True)
class ClaimEdits:
    spec: dict[str, Any] | None  # None if no device is left: a file without any is invalid
    lacking: dict[ClaimedDevice, str]  # why each has no entry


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
    has_other_serial = found.resource.through_dra and device.serial not in (
        "",
        unit.attributes.serial,
    )
    if has_other_serial and not device.identities and not unit.problem:
        return f"{device.title} is now other hardware; {AFRESH}"
    if unit.kernel_nodes and not (unit.nodes or unit.env or unit.cdi_devices) and unit.problem:
        return f"{device.title} is unhealthy: {unit.problem}"  # Discovery knows no paths for it.
    paths = [node.host_path for node in unit.nodes]
    stored = StoredAnswer(device.title, paths, claim.owners, device.identities)
    return refusal_of(stored, [unit], settings)


def edits_of(
    claims: Collection[PreparedClaim], feed: Feed, settings: Settings
) -> dict[str, ClaimEdits]:
    """By claim UID. They are worked out together, as one container can have several."""
    lacking: dict[str, dict[ClaimedDevice, str]] = {claim.uid: {} for claim in claims}
    edits: dict[str, dict[ClaimedDevice, Edits]] = {}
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
        _add_second_paths([(device.request, each) for device, each in edits[claim.uid].items()])
    for namespace in {claim.namespace for claim in claims}:
        together = [claim for claim in claims if claim.namespace == namespace]
        _add_second_paths([(c.name, each) for c in together for each in edits[c.uid].values()])
    return {c.uid: ClaimEdits(_spec(c, edits[c.uid]), lacking[c.uid]) for c in claims}


def _spec(claim: PreparedClaim, edits: dict[ClaimedDevice, Edits]) -> dict[str, Any] | None:
    entries = [
        {"name": _entry_name(claim, device), "containerEdits": _not_empty(each, device)}
        for device, each in edits.items()
    ]
    has_host_path = any("hostPath" in node for e in edits.values() for node in e["deviceNodes"])
    # The lowest that fits, since a runtime refuses a version that it does not know.
    version = "0.5.0" if has_host_path else "0.3.0"
    spec = {"cdiVersion": version, "kind": f"{claim.driver}/device", "devices": entries}
    return spec if entries else None


def _of_request(
    devices: dict[ClaimedDevice, OfferedDevice],
) -> Iterator[tuple[ClaimedDevice, Edits]]:
    """A container gets all of a request or none, so paths and variables are settled within it."""
    taken: set[str] = set()
    for name in dict.fromkeys(device.resource for device in devices):
        found = {device: each for device, each in devices.items() if device.resource == name}
        units = {each.unit.name: each.unit for each in found.values()}
        resource = next(iter(found.values())).resource
        whole = hand_over(resource, [units[unit] for unit in sorted(units)], taken)
        for device, each in found.items():
            yield device, _part_of(whole, each.unit)


def _part_of(whole: ContainerAllocateResponse, unit: Unit) -> Edits:
    nodes, mounts = ({each.host_path for each in paths} for paths in (unit.nodes, unit.mounts))
    return {
        "env": [f"{name}={value}" for name, value in sorted(whole.envs.items())],
        "deviceNodes": [
            _node(inside, node, spec.permissions)
            for spec in whole.devices
            if spec.host_path in nodes
            for inside, node in _real_nodes(spec.container_path, spec.host_path)
        ],
        "mounts": [
            {
                "hostPath": mount.host_path,
                "containerPath": mount.container_path,
                "options": ["rbind", "rprivate", "ro" if mount.read_only else "rw"],
            }
            for mount in whole.mounts
            if mount.host_path in mounts
        ],
    }


def _node(inside: str, node: str, permissions: str) -> dict[str, str | int]:
    spec: dict[str, str | int] = {"path": inside, "permissions": permissions}
    if inside != node:
        spec["hostPath"] = node
    with contextlib.suppress(OSError):  # Without it, the runtime makes the node 0666.
        spec["fileMode"] = stat.S_IMODE(os.stat(node).st_mode)
    return spec


def _real_nodes(inside: str, host_path: str) -> Iterator[tuple[str, str]]:
    """For a device plugin the runtime follows links and walks directories. CDI does neither."""
    target = os.path.realpath(host_path)
    if not os.path.isdir(target):
        yield inside, target
    paths = (os.path.join(top, name) for top, _, names in os.walk(target) for name in names)
    for path in sorted(filter(_is_node, paths)):
        yield inside + path.removeprefix(target), path


def _is_node(path: str) -> bool:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFCHR, stat.S_IFBLK)
    except OSError:
        return False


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


def _not_empty(edits: Edits, device: ClaimedDevice) -> Edits:
    """An entry without edits voids its whole file."""
    return {key: each for key, each in edits.items() if each} or {
        "env": [f"DRA_RESOURCE={device.resource}"]
    }
