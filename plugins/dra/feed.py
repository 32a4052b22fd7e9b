"""What discovery says of the resources that concern the driver."""

import asyncio
import functools
import time
from collections.abc import Callable, Set
from pathlib import Path

from chassis.bus import CATALOG_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.names import Api
from chassis.process.wakeup import Wakeup
from plugins.dra.damping import Damper
from plugins.dra.devices import OfferedDevice, devices_of
from protos.bus_pb2 import Catalog, Resource

# NVML takes seconds to start. If it never does, the other resources must not wait for it.
_UNDECIDED_PATIENCE = 20.0


class Feed:
    """Also follows a resource that has left DRA, for as long as a claim holds a device of it."""

    def __init__(self, bus: Path, wakeup: Wakeup, claimed: Callable[[], Set[str]]) -> None:
        self.catalog = Catalog()
        self.is_known = False  # Nothing is done until this is True.
        self.version = 0  # grows with each change of content
        self.damper = Damper()
        self.subscribers: dict[str, Subscriber] = {}
        self.catalog_subscriber = Subscriber(bus, CATALOG_TOPIC, self._on_catalog)
        self._patient_until = time.monotonic() + _UNDECIDED_PATIENCE
        self._bus = bus
        self._wakeup = wakeup
        self._claimed = claimed
        self._resources: dict[str, Resource] = {}
        self._by_id: dict[str, dict[str, OfferedDevice]] = {}  # by resource, then ID
        self._offered: dict[str, OfferedDevice] | None = None

    def offered(self, driver: str) -> dict[str, OfferedDevice]:
        """By name, healthy or not."""
        if self._offered is None:
            self._offered = {
                device.name: device
                for resource in self.dra_resources()
                for device in self._by_id[resource.name].values()
            }
        return self._offered if driver == self.catalog.dra_driver else {}

    def dra_resources(self) -> list[Resource]:
        return [each for _, each in sorted(self._resources.items()) if each.api == Api.DRA]

    def find(self, resource: str, device_id: str) -> OfferedDevice | None:
        return self._by_id.get(resource, {}).get(device_id)

    def is_awaited(self, resource: str) -> bool:
        listed = resource in self.catalog.dra_resources or resource in self._of_other_apis()
        return listed and resource not in self._resources

    async def follow(self) -> None:
        asyncio.get_running_loop().call_later(_UNDECIDED_PATIENCE, self._changed)
        running: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.catalog_subscriber.follow(), name="catalog")
            while True:
                await self._wakeup.wait_for(lambda: self._wanted() != running.keys())
                wanted = self._wanted()
                for name in running.keys() - wanted:
                    running.pop(name).cancel()
                    del self.subscribers[name]
                    self._resources.pop(name, None)
                    self._by_id.pop(name, None)
                for name in wanted - running.keys():
                    on_change = functools.partial(self._on_resource, name)
                    self.subscribers[name] = Subscriber(self._bus, name, on_change)
                    running[name] = tasks.create_task(self.subscribers[name].follow(), name=name)
                self._changed()

    def _wanted(self) -> set[str]:
        return {*self.catalog.dra_resources, *(self._of_other_apis() & self._claimed())}

    def _of_other_apis(self) -> set[str]:
        return {*self.catalog.resources, *self.catalog.volume_resources}

    def _on_catalog(self) -> None:
        if (state := self.catalog_subscriber.follower.state) is not None:
            self.catalog = Catalog.FromString(state)
        self._changed()

    def _on_resource(self, name: str) -> None:
        state = self.subscribers[name].follower.state
        if state is None or (resource := Resource.FromString(state)) == self._resources.get(name):
            self._wakeup.notify()  # Only its freshness has changed.
            return
        self._resources[name] = resource
        self._by_id[name] = {device.id: device for device in devices_of(resource)}
        self._changed()

    def review_flapping(self) -> None:
        """Call it when a time in `damper.held_until` has come."""
        self._changed()

    def _changed(self) -> None:
        healthy = {
            (name, unit.name)
            for name, resource in self._resources.items()
            for unit in resource.units
            if resource.api == Api.DRA and not unit.problem
        }
        self.damper.see(healthy, time.monotonic())
        self._offered = None
        self.version += 1
        has_catalog = self.catalog_subscriber.follower.state is not None
        is_decided = not self.catalog.dra_undecided or time.monotonic() >= self._patient_until
        self.is_known |= has_catalog and is_decided and self._wanted() <= self._resources.keys()
        self._wakeup.notify()
