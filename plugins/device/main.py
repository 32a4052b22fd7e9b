"""One resource's plugin: the subscription, the directory watch and the registration loop."""

import asyncio

from loguru import logger

from chassis.bus.subscriber import Subscriber
from chassis.names import process_name
from chassis.reports import PluginReport, Reporter
from chassis.settings import Settings
from chassis.watching import DirectoryWatcher
from plugins.device.directory import PluginDirectory
from plugins.device.offer import Offer
from plugins.device.registration import stay_registered
from plugins.device.state import PluginState
from protos.bus_pb2 import Resource


class Plugin:
    def __init__(self, settings: Settings, resource: str) -> None:
        runtime = settings.runtime_dir
        self._state = PluginState(resource, Offer(Resource()), self._report_soon)
        self._directory = PluginDirectory(settings.plugin_directory, resource)
        self._subscriber = Subscriber(runtime.bus, resource, self._on_bus_change)
        self._watcher = DirectoryWatcher(runtime, self._on_directory_change)
        self._watcher.watch({self._directory.path: self._directory.concerns_us})
        self._watching = self._watcher.method
        self._reporter = Reporter(runtime, process_name(resource), self._report)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._subscriber.follow(), name="subscriber")
            tasks.create_task(self._watcher.run(), name="watcher")
            # Never announce ignorance: an empty list would tell the kubelet that all is gone.
            await self._state.bell.wait_for(lambda: self._subscriber.follower.state is not None)
            await stay_registered(self._state, self._directory)

    def _report_soon(self) -> None:
        self._reporter.touch()

    def _on_bus_change(self) -> None:
        if (encoded := self._subscriber.follower.state) is not None:
            self._state.offer = Offer(Resource.FromString(encoded))
            self._state.bell.ring()
        self._reporter.touch()

    def _on_directory_change(self) -> None:
        self._state.directory_changed = True
        self._state.bell.ring()
        if self._watching != self._watcher.method:
            self._watching = self._watcher.method
            self._reporter.touch()

    def _report(self) -> PluginReport:
        state, subscriber = self._state, self._subscriber
        return PluginReport(
            out_of_sync=subscriber.staleness or state.disconnected,
            epoch=subscriber.follower.epoch,
            sequence=subscriber.follower.sequence,
            endpoint=state.endpoint,
            watching=self._watching,
            registrations=dict(state.registrations),
            gaps=subscriber.gaps,
            allocations=state.allocations,
            allocation_errors=state.allocation_errors,
            refused_starts=state.refused_starts,
        )


async def serve(settings: Settings, resource: str) -> None:
    with logger.contextualize(resource=resource):
        await Plugin(settings, resource).run()
