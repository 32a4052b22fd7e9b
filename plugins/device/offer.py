"""One state of a resource, and the answers that follow from it. No I/O."""

import heapq
from collections import Counter
from collections.abc import Iterable

from chassis.kubelet.api import device_list
from plugins.device.topology import closest
from plugins.hand_over import Refusal, check_count, hand_over
from protos.bus_pb2 import Ids, Resource, Unit
from protos.deviceplugin_pb2 import ContainerAllocateResponse, ContainerPreferredAllocationRequest


class Offer:
    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.listing = device_list(resource)
        self.has_healthy_unit = any(not unit.problem for unit in resource.units)
        self.takes_turns = any(unit.overlapping for unit in resource.units)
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
        check_count(self.resource, len(ids))
        for unit in units:
            if unit.problem:
                device_id = min(set(ids).intersection(unit.ids))
                raise Refusal(
                    f"device {device_id!r} of {self.resource.name} is unhealthy: {unit.problem}"
                )
        return hand_over(self.resource, units, set(), len(ids))

    def prefer(
        self, request: ContainerPreferredAllocationRequest, follow: Ids | None = None
    ) -> list[str]:
        """Units that overlap `follow` come first, and then those that overlap anything."""
        chosen = list(request.must_include_deviceIDs)
        chosen_of = Counter(self._unit_index.get(device_id) for device_id in chosen)
        available = set(request.available_deviceIDs).difference(chosen)
        free = [
            [device_id for device_id in reversed(unit.ids) if device_id in available]
            for unit in self.resource.units
        ]

        if any(unit.closeness for unit in self.resource.units):
            return self._closest(chosen, free, request.allocation_size)

        def rank(index: int) -> tuple[int, ...]:
            overlapping = self.resource.units[index].overlapping
            steered = not any(_meet(each, follow) for each in overlapping), not overlapping
            if self.resource.placement == Resource.SPREAD:
                return chosen_of[index], -len(free[index]), index
            if self.resource.placement == Resource.PACK:
                return -chosen_of[index], len(free[index]), index
            return *steered, index

        units = enumerate(self.resource.units)
        queue = sorted(rank(index) for index, unit in units if free[index] and not unit.problem)
        while queue and len(chosen) < request.allocation_size:
            *_, index = heapq.heappop(queue)
            chosen.append(free[index].pop())
            chosen_of[index] += 1
            if free[index]:
                heapq.heappush(queue, rank(index))
        return chosen

    def _closest(self, chosen: list[str], free: list[list[str]], size: int) -> list[str]:
        """Of units that have one ID each."""
        units = self.resource.units
        closeness = [[one.closeness.get(other.name, 0) for other in units] for one in units]
        usable = [index for index, unit in enumerate(units) if free[index] and not unit.problem]
        given = [self._unit_index[each] for each in chosen if each in self._unit_index]
        more = closest(closeness, usable, given, size - len(chosen))
        return [*chosen, *(free[index][0] for index in more)]


def _meet(ours: Ids, theirs: Ids | None) -> bool:
    return bool(theirs and ours.resource == theirs.resource and {*ours.ids} & {*theirs.ids})
