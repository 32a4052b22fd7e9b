"""Our own `resources`."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from discovery.config.native import NativeResource
from discovery.model import Device, FileKind, Hardware, Node, Notice, PathMatch, Unit
from discovery.rules import identity
from discovery.rules.base import Candidate, Needs, Rule
from protos.bus_pb2 import Resource


class NativeRule(Rule):
    yields_to_others = True
    placement = Resource.SPREAD
    needs_udevd = True
    lists_paths = True

    def __init__(self, entry: NativeResource, domain: str) -> None:
        self.label = f"resources '{entry.name}'"
        self.fixed_resource = self._resource = f"{domain}/{entry.name}"
        self.needs = Needs(globs=frozenset({entry.match.path}))
        self._entry = entry

    def evaluate(self, hardware: Hardware) -> Iterator[Candidate | Notice]:
        seen = set()
        for match in hardware.matches[self._entry.match.path]:
            device = hardware.devices.get(match.syspath)
            if match.kind is FileKind.OTHER:
                yield Notice("a matched path is not a device", match.path, self._resource)
            # A device that sysfs has and the inventory has not is removed, or still with udevd.
            elif match.target not in seen and (device or not match.syspath):
                seen.add(match.target)
                yield Candidate(self._resource, self, self._unit(match, device))

    def _unit(self, match: PathMatch, device: Device | None) -> Unit:
        own_nodes = {match.target: match.inode}
        if device is None or not identity.stable_name(device):
            name = match.path.removeprefix("/dev/").strip("/").replace("/", "-")
            unit = self._named(name, match.path, match.path)
            return replace(unit, own_nodes=own_nodes, hardware=frozenset({match.target}))
        if device.node:
            own_nodes[device.node] = device.node_inode

        def variant(name: str, *, by_port: bool) -> Unit:
            path = identity.host_path(device, by_port=by_port)
            return replace(
                self._named(name, path if device.node_inode else match.path, match.path),
                numa_node=device.numa_node,
                own_nodes=own_nodes,
                hardware=frozenset({identity.hardware_key(device)}),
            )

        name = identity.stable_name(device)
        place = device.port if device.port and identity.name_by_serial(device) else device.name
        twin = variant(f"{name}@{place}", by_port=True)
        twin = replace(twin, place=twin.name)
        return replace(variant(name, by_port=False), place=twin.name, as_twin=twin)

    def _named(self, text: str, host_path: str, matched_path: str) -> Unit:
        name = identity.unit_name(text)
        container_path = self._entry.container_path or matched_path
        if container_path.endswith("/"):
            container_path += posixpath.basename(matched_path)
        return Unit(
            name=name,
            ids=identity.share_ids(name, self._entry.shares),
            nodes=(Node(host_path, container_path, self._entry.permissions),),
        )
