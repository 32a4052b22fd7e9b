"""What the containers of a prepared claim get: its CDI spec, from where the devices are now."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chassis.claims import ClaimedDevice, PreparedClaim
from chassis.files import inode_of
from chassis.names import MAX_NAME, dns_name
from plugins.dra.devices import OfferedDevice
from plugins.dra.feed import Feed
from plugins.hand_over import hand_over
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


def why_lost(device: ClaimedDevice, found: OfferedDevice | None) -> str:
    """Why a container must not start with this device; empty if it may."""
    if found is None:
        return "it is no longer offered"
    unit = found.unit
    if unit.problem and not unit.own_nodes:
        return unit.problem
    # Where a path is all that names a unit, the claim may still have chosen it by its serial.
    goes_by_serial = found.resource.through_dra and not (
        found.resource.guard_starts and unit.hardware
    )
    has_other_serial = goes_by_serial and device.serial not in ("", unit.attributes.serial)
    if has_other_serial or not set(device.hardware) <= set(unit.hardware):
        return "it is now other hardware, so delete the pod to allocate afresh"
    return ""


def edits_of(claim: PreparedClaim, feed: Feed) -> ClaimEdits:
    lacking: dict[ClaimedDevice, str] = {}
    requests: dict[str, dict[ClaimedDevice, OfferedDevice]] = {}
    for device in claim.devices:
        found = feed.find(device.resource, device.id)
        if (why := why_lost(device, found) or (_stray_node(found) if found else "")) or not found:
            lacking[device] = why
        else:
            requests.setdefault(device.request, {})[device] = found
    edits = {d: each for devices in requests.values() for d, each in _of_request(devices)}
    _add_paths_by_request(edits)
    entries = [
        {"name": _entry_name(claim, device), "containerEdits": _not_empty(each, device)}
        for device, each in edits.items()
    ]
    has_host_path = any("hostPath" in node for e in edits.values() for node in e["deviceNodes"])
    # The lowest that fits, since a runtime refuses a version that it does not know.
    version = "0.5.0" if has_host_path else "0.3.0"
    spec = {"cdiVersion": version, "kind": f"{claim.driver}/device", "devices": entries}
    return ClaimEdits(spec if entries else None, lacking)


def _stray_node(device: OfferedDevice) -> str:
    """Links and nodes change a moment before discovery tells us."""
    own_nodes = device.unit.own_nodes
    if own_nodes and not device.unit.nodes and device.unit.problem:
        return device.unit.problem  # Discovery has restarted since it left, and knows no paths.
    for node in device.unit.nodes:
        target = os.path.realpath(node.host_path)
        if target not in own_nodes or own_nodes[target] not in (0, inode_of(target)):
            return f"{node.host_path} no longer leads to it"
    return ""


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


def _node(inside: str, node: str, permissions: str) -> dict[str, str]:
    return {
        "path": inside,
        **({} if inside == node else {"hostPath": node}),
        "permissions": permissions,
    }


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


def _add_paths_by_request(edits: dict[ClaimedDevice, Edits]) -> None:
    """Two requests that want one path may be for one container, which would lose a node."""
    placed = {
        (n["path"], n.get("hostPath", n["path"])) for e in edits.values() for n in e["deviceNodes"]
    }
    rivals = Counter(inside for inside, _ in placed)
    for device, each in edits.items():
        each["deviceNodes"] += [
            _node(f"{n['path']}-{device.request}", n.get("hostPath", n["path"]), n["permissions"])
            for n in each["deviceNodes"]
            if rivals[n["path"]] > 1
        ]


def _not_empty(edits: Edits, device: ClaimedDevice) -> Edits:
    """An entry without edits voids its whole file."""
    return {key: each for key, each in edits.items() if each} or {
        "env": [f"DRA_RESOURCE={device.resource}"]
    }
