"""All of this node's devices, beside the rules and what they offer.

The resources come from the running service, unless a config is named or none is running.
"""

import asyncio
import base64
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from chassis.errors import UsageError
from chassis.files import connect_error
from chassis.settings import Given, Settings
from devherd.descriptions import describe_resource
from devherd.preview import Preview, preview
from devherd.setup import read_setup, setup_from
from discovery.config.problems import ConfigError
from discovery.config.schema import Config
from discovery.config.source import ConfigText
from discovery.hardware.devices import ANY_WITH_A_NODE, Device
from discovery.requests import ask_discovery
from discovery.rules.base import Needs
from discovery.rules.selection import NODELESS_SUBSYSTEMS
from discovery.snapshot import ResourceSnapshot, snapshot
from discovery.sources.claims import with_claims
from discovery.sources.kubelet import ask_kubelet
from protos.bus_pb2 import Resource

_WITHOUT_NODES = (*NODELESS_SUBSYSTEMS, "pci", "mdev")
_EVERYTHING = Needs(subsystems=frozenset({ANY_WITH_A_NODE, *_WITHOUT_NODES}))


@dataclass(frozen=True)
class NodeView:
    is_live: bool
    local: Preview
    snapshots: dict[str, ResourceSnapshot]

    @cached_property
    def devices(self) -> list[Device]:
        devices = self.local.hardware.devices.values()
        usable = (each for each in devices if each.node or each.subsystem in _WITHOUT_NODES)
        return sorted(usable, key=lambda each: (each.subsystem, len(each.name), each.name))

    @cached_property
    def messages(self) -> dict[str, Resource]:
        encoded = {name: base64.b64decode(each["message"]) for name, each in self.snapshots.items()}
        return {name: Resource.FromString(data) for name, data in encoded.items()}

    def described(self, resource: str) -> dict[str, Any]:
        found = self.snapshots[resource]
        described = describe_resource(self.messages[resource], found["rule"])
        for unit in described["units"]:
            details = found["units"][unit["name"]]
            since = details["since"] and datetime.fromtimestamp(details["since"], UTC)
            unit["since"] = since.strftime("%Y-%m-%dT%H:%M:%SZ") if since else None
            unit["holders"] = details["holders"]
        return described

    def units_with(self, device: Device) -> list[tuple[str, str]]:
        """Each as its resource and its name."""
        return sorted(
            {*self._units_by_key.get(device.node, ()), *self._units_by_key.get(device.syspath, ())}
        )

    @cached_property
    def _units_by_key(self) -> dict[str, list[tuple[str, str]]]:
        index: dict[str, list[tuple[str, str]]] = {}
        for name, message in self.messages.items():
            for unit in message.units:
                for key in (
                    *unit.kernel_nodes,
                    *self.snapshots[name]["units"][unit.name]["syspaths"],
                ):
                    index.setdefault(key, []).append((name, unit.name))
        return index

    def find_device(self, name: str) -> Device | None:
        path = os.path.realpath(name if "/" in name and os.path.lexists(name) else f"/dev/{name}")
        for device in self.devices:
            if name in (device.name, device.node, *device.links) or path in (
                device.node,
                device.syspath,
            ):
                return device
        # sysfs does not know every node: ptys, and those whose module loads on first use.
        is_offered = path in self._units_by_key
        if is_offered or (
            os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
        ):
            return Device(
                "",
                "",
                os.path.basename(path),
                node=path,
                links=(os.path.abspath(name),) * ("/" in name),
            )
        return None


def look_at_node(flags: Given, *, needs_config: bool) -> NodeView:
    settings = Settings.resolve(flags)
    names_config = any(
        flags.get(option) for option in ("config", "device", "domain", "allow_host_use")
    )
    if not names_config and connect_error(settings.runtime_dir.requests) is None:
        live = ask_discovery(settings.runtime_dir, "explain")
        text = ConfigText("the config in force", live["config"], live["named_files"])
        setup = setup_from(live["settings"], "", text)
        local = preview(setup.loaded.config, setup.settings, also=_EVERYTHING)
        return NodeView(True, local, live["resources"])
    config = Config.model_validate({})
    try:
        setup = read_setup(flags)
        config, settings = setup.loaded.config, setup.settings
    except UsageError as error:
        if needs_config or names_config:
            raise
        if isinstance(error, ConfigError):
            print(f"devherd: resources are not shown: {error.lines[0]}", file=sys.stderr)
    local = preview(config, settings, also=_EVERYTHING)
    kubelet = asyncio.run(ask_kubelet(settings.pod_resources_socket, settings.plugin_directory))
    kubelet = with_claims(kubelet, settings.state_dir)
    is_known = kubelet.healthy is not None or (kubelet.holders and kubelet.holders.claims)
    holders = kubelet.holders if is_known else None
    return NodeView(False, local, snapshot(local.listings, holders, {}))
