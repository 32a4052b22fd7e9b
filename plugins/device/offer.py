"""One state of a resource, and the answers that follow from it. No I/O."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable

from chassis.kubelet import device_list
from protos.bus_pb2 import Resource, Unit
from protos.deviceplugin_pb2 import ContainerAllocateResponse, ContainerPreferredAllocationRequest


class Refusal(Exception):
    """Its message reaches the pod's events."""


class Offer:
    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.listing = device_list(resource)
        self.has_healthy_unit = any(not unit.problem for unit in resource.units)
        self._unit_index = {
            device_id: index for index, unit in enumerate(resource.units) for device_id in unit.ids
        }

    def units_of(self, ids: Iterable[str]) -> list[Unit]:
        """Each unit once, in the resource's order: the kubelet's order is arbitrary."""
        try:
            indexes = {self._unit_index[device_id] for device_id in ids}
        except KeyError as unknown:
            raise Refusal(f"{self.resource.name} has no device {unknown.args[0]!r}") from None
        return [self.resource.units[index] for index in sorted(indexes)]

    def allocate(self, ids: Iterable[str]) -> ContainerAllocateResponse:
        ids = list(ids)
        units = self.units_of(ids)
        if 0 < (most := self.resource.most_per_container) < len(ids):
            raise Refusal(
                f"a container may have at most {most} of {self.resource.name}, not {len(ids)}"
            )
        for unit in units:
            if unit.problem:
                device_id = min(set(ids).intersection(unit.ids))
                raise Refusal(
                    f"device {device_id!r} of {self.resource.name} is unhealthy: {unit.problem}"
                )
        answer = ContainerAllocateResponse()
        taken: set[str] = set()
        nodes = ((n.host_path, n.container_path, n.permissions) for u in units for n in u.nodes)
        for host_path, wanted, permissions in dict.fromkeys(nodes):
            answer.devices.add(
                host_path=host_path, container_path=_claim(wanted, taken), permissions=permissions
            )
        mounts = ((m.host_path, m.container_path, m.read_only) for u in units for m in u.mounts)
        for host_path, wanted, read_only in dict.fromkeys(mounts):
            answer.mounts.add(
                host_path=host_path, container_path=_claim(wanted, taken), read_only=read_only
            )
        for name in dict.fromkeys(name for unit in units for name in unit.cdi_devices):
            answer.cdi_devices.add(name=name)
        if self.resource.paths_variable:
            paths = (device.container_path for device in answer.devices)
            answer.envs[self.resource.paths_variable] = ",".join(paths)
        answer.envs.update(_merged_variables(units))
        return answer

    def prefer(self, request: ContainerPreferredAllocationRequest) -> list[str]:
        chosen = list(request.must_include_deviceIDs)
        chosen_of = Counter(self._unit_index.get(device_id) for device_id in chosen)
        available = set(request.available_deviceIDs).difference(chosen)
        free = [
            [device_id for device_id in reversed(unit.ids) if device_id in available]
            for unit in self.resource.units
        ]

        def rank(index: int) -> tuple[int, int, int]:
            if self.resource.placement == Resource.SPREAD:
                return chosen_of[index], -len(free[index]), index
            if self.resource.placement == Resource.PACK:
                return -chosen_of[index], len(free[index]), index
            return 0, 0, index

        units = enumerate(self.resource.units)
        queue = sorted(rank(index) for index, unit in units if free[index] and not unit.problem)
        while queue and len(chosen) < request.allocation_size:
            *_, index = heapq.heappop(queue)
            chosen.append(free[index].pop())
            chosen_of[index] += 1
            if free[index]:
                heapq.heappush(queue, rank(index))
        return chosen


def _claim(path: str, taken: set[str]) -> str:
    """`path`, or `path-2` and so on: of two devices at one path the kubelet silently drops one."""
    numbered = (f"{path}-{number}" for number in itertools.count(2))
    free = next(choice for choice in itertools.chain([path], numbered) if choice not in taken)
    taken.add(free)
    return free


def _merged_variables(units: list[Unit]) -> dict[str, str]:
    """A variable that several units set holds all their values, joined by commas."""
    values: dict[str, list[str]] = {}
    for unit in units:
        for name, value in unit.env.items():
            values.setdefault(name, []).append(value)
    return {name: ",".join(dict.fromkeys(each)) for name, each in values.items()}
