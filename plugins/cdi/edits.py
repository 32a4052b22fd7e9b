"""What a CDI spec holds, from where its devices are now."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from chassis.settings import Settings
from plugins.starts import StoredAnswer, refusal_of
from protos.bus_pb2 import Unit
from protos.deviceplugin_pb2 import ContainerAllocateResponse

Edits = dict[str, list[Any]]
Spec = dict[str, Any]


def why_unusable(
    title: str,
    units: Sequence[Unit],
    pods: Collection[str],
    identities: Collection[str],
    settings: Settings,
) -> str:
    """Why these units must be left out of the spec that was made for `identities`, if they must."""
    for unit in units:
        if unit.kernel_nodes and not (unit.nodes or unit.env or unit.cdi_devices) and unit.problem:
            return f"{title} is unhealthy: {unit.problem}"  # Discovery knows no paths for it.
    paths = [node.host_path for unit in units for node in unit.nodes]
    return refusal_of(
        StoredAnswer(title, paths, pods, identities, through_cdi=True), units, settings
    )


def spec_of(kind: str, entries: Mapping[str, tuple[str, Edits]]) -> Spec | None:
    """`entries` has a resource and its edits, by name. A file without any entry is invalid."""
    devices = [
        {"name": name, "containerEdits": _not_empty(edits, resource)}
        for name, (resource, edits) in entries.items()
    ]
    nodes = (node for _, edits in entries.values() for node in edits["deviceNodes"])
    # The lowest that fits, since a runtime refuses a version that it does not know.
    version = "0.5.0" if any("hostPath" in node for node in nodes) else "0.3.0"
    return {"cdiVersion": version, "kind": kind, "devices": devices} if devices else None


def edits_for(whole: ContainerAllocateResponse, units: Sequence[Unit]) -> Edits:
    """The part of an answer that is for these units."""
    nodes = {each.host_path for unit in units for each in unit.nodes}
    mounts = {each.host_path for unit in units for each in unit.mounts}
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


def _not_empty(edits: Edits, resource: str) -> Edits:
    """An entry without edits voids its whole file."""
    return {key: each for key, each in edits.items() if each} or {
        "env": [f"DRA_RESOURCE={resource}"]
    }
