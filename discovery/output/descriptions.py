"""Resources as the commands' JSON has them."""

from typing import Any

from chassis.names import Api
from chassis.state.volumes import path_of
from plugins.dra.devices import attributes_of, device_name, quantity
from plugins.hand_over import hand_over
from protos.bus_pb2 import Resource, Unit, WantedVolume


def describe_resource(resource: Resource, rule: str) -> dict[str, Any]:
    return {
        "name": resource.name,
        "rule": rule,
        "api": resource.api,
        "healthy": sum(len(unit.ids) for unit in resource.units if not unit.problem),
        "total": sum(len(unit.ids) for unit in resource.units),
        "units": [_describe_unit(resource, unit) for unit in resource.units],
    }


def _describe_unit(resource: Resource, unit: Unit) -> dict[str, Any]:
    """With the answer that the plugin's own code gives for it, when it is healthy."""
    alone = Resource(paths_variable=resource.paths_variable)
    answer = hand_over(alone, [unit] if unit.ids and resource.api != Api.VOLUME else [], set(), 1)
    return {
        "name": unit.name,
        "ids": list(unit.ids),
        "healthy": not unit.problem,
        "reason": unit.problem or None,
        "numa_node": unit.numa_node if unit.HasField("numa_node") else None,
        "nodes": [_fields(each, "permissions") for each in answer.devices],
        "mounts": [_fields(each, "read_only") for each in answer.mounts],
        "cdi_devices": [device.name for device in answer.cdi_devices],
        "annotations": dict(sorted(answer.annotations.items())),
        "env": dict(sorted(answer.envs.items())),
        "dra": _describe_for_claims(resource, unit) if resource.api == Api.DRA else None,
        "volume": _describe_volume(unit.volume) if unit.volume.links else None,
    }


def _fields(spec: object, mode: str) -> dict[str, Any]:
    return {key: getattr(spec, key) for key in ("host_path", "container_path", mode)}


def _describe_for_claims(resource: Resource, unit: Unit) -> dict[str, Any]:
    return {
        "devices": [device_name(resource.name, device_id) for device_id in unit.ids],
        "attributes": attributes_of(resource, unit),
        "size": quantity(unit.attributes.size),
    }


def _describe_volume(volume: WantedVolume) -> dict[str, Any]:
    return {
        "name": volume.name,
        "storage_class": volume.storage_class,
        "path": path_of(volume.name),
        "udev_link": volume.links[0],
        "size": quantity(volume.size),
        "labels": dict(sorted(volume.labels.items())),
    }
