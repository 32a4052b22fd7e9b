"""What one container gets for some units of a resource, through either API. No I/O."""

import itertools
import json
from collections.abc import Iterable, Mapping

from protos.bus_pb2 import Resource, Unit
from protos.deviceplugin_pb2 import ContainerAllocateResponse


class Refusal(Exception):
    """Its message reaches the pod's events."""


def check_count(resource: Resource, ids: int) -> None:
    if 0 < (most := resource.most_per_container) < ids:
        raise Refusal(f"a container may have at most {most} of {resource.name}, not {ids}")


def hand_over(
    resource: Resource, units: list[Unit], taken: set[str], ids: int
) -> ContainerAllocateResponse:
    """`taken` has the container's paths that are in use, and gains ours. `ids` is a count."""
    answer = ContainerAllocateResponse()
    nodes = ((n.host_path, n.container_path, n.permissions) for u in units for n in u.nodes)
    for host_path, wanted, permissions in dict.fromkeys(nodes):
        answer.devices.add(
            host_path=host_path, container_path=_free_path(wanted, taken), permissions=permissions
        )
    mounts = ((m.host_path, m.container_path, m.read_only) for u in units for m in u.mounts)
    for host_path, wanted, read_only in dict.fromkeys(mounts):
        answer.mounts.add(
            host_path=host_path, container_path=_free_path(wanted, taken), read_only=read_only
        )
    for name in dict.fromkeys(name for unit in units for name in unit.cdi_devices):
        answer.cdi_devices.add(name=name)
    if resource.paths_variable:
        paths = (device.container_path for device in answer.devices)
        answer.envs[resource.paths_variable] = ",".join(paths)
    answer.envs.update(_joined(unit.env for unit in units) | _merged_objects(units))
    for name, portion in (each for unit in units for each in unit.portions.items()):
        answer.envs[name] = portion.form.format(ids * portion.whole // portion.parts)
    answer.annotations.update(_joined(unit.annotations for unit in units))
    _add_second_paths(resource, answer, taken)
    return answer


def _add_second_paths(
    resource: Resource, answer: ContainerAllocateResponse, taken: set[str]
) -> None:
    """Whichever resource wins a contested path, each device is also at PATH-NAME."""
    name = resource.name.partition("/")[2]
    for specs in (answer.devices, answer.mounts) if resource.contested_paths else ():
        for spec in [each for each in specs if each.container_path in resource.contested_paths]:
            second = specs.add()
            second.MergeFromString(spec.SerializeToString())
            second.container_path = _free_path(f"{spec.container_path}-{name}", taken)


def _free_path(path: str, taken: set[str]) -> str:
    """`path`, or `path-2` and so on: of two devices at one path the kubelet silently drops one."""
    numbered = (f"{path}-{number}" for number in itertools.count(2))
    free = next(choice for choice in itertools.chain([path], numbered) if choice not in taken)
    taken.add(free)
    return free


def _joined(of_each_unit: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """A name that several units set holds all their values, joined by commas."""
    values: dict[str, list[str]] = {}
    for mapping in of_each_unit:
        for name, value in mapping.items():
            values.setdefault(name, []).append(value)
    return {name: ",".join(dict.fromkeys(each)) for name, each in values.items()}


def _merged_objects(units: list[Unit]) -> dict[str, str]:
    objects: dict[str, dict[str, object]] = {}
    for unit in units:
        for name, text in unit.json_env.items():
            objects.setdefault(name, {}).update(json.loads(text))
    return {n: json.dumps(o, sort_keys=True, separators=(",", ":")) for n, o in objects.items()}
