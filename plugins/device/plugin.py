"""One resource's plugin: its subscription, its registration loop and its report."""

import asyncio
import contextlib
from collections.abc import Callable, Set

from chassis.bus.subscriber import Subscriber
from chassis.names import Api, process_name
from chassis.process.reporter import Reporter
from chassis.process.reports import PluginReport
from chassis.process.wakeup import until_tick
from chassis.process.watching import DirectoryWatcher
from chassis.settings import Settings
from plugins.device.directory import PluginDirectory
from plugins.device.kubelet import KubeletSocket, RegistrationQueue
from plugins.device.offer import Offer
from plugins.device.registration import stay_registered
from plugins.device.specs import LOOK_AGAIN_AFTER, Specs
from plugins.device.state import PluginState
from protos.bus_pb2 import Resource


class Plugin:
    def __init__(
        self,
        settings: Settings,
        resource: str,
        watcher: DirectoryWatcher,
        on_report: Callable[[], None],
    ) -> None:
        self._on_report = on_report
        runtime = settings.runtime_dir
        specs = Specs(settings, resource)
        self._state = PluginState(settings, resource, Offer(Resource()), self._report_soon, specs)
        self.directory = PluginDirectory(settings.plugin_directory, resource)
        self._subscriber = Subscriber(runtime.bus, resource, self._on_bus_change)
        self._watcher = watcher
        self._watching = watcher.method
        self._reporter = Reporter(
            runtime, process_name(resource), self._report, counts_tasks=not settings.is_shared
        )

    async def run(self, socket: KubeletSocket, queue: RegistrationQueue) -> None:
        with contextlib.closing(self._reporter):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._subscriber.follow(), name="subscriber")
                # An empty list would tell the kubelet that all is gone.
                await self._state.wakeup.wait_for(
                    lambda: self._subscriber.follower.state is not None
                )
                tasks.create_task(self._keep_specs(), name="specs")
                await stay_registered(self._state, self.directory, socket, queue)

    async def _keep_specs(self) -> None:
        state = self._state
        while True:
            await state.wakeup.wait_for(lambda: state.specs.are_needed(state.offer))
            await asyncio.sleep(until_tick(LOOK_AGAIN_AFTER))
            self._look_at_specs()

    def _look_at_specs(self) -> None:
        specs, trouble = self._state.specs, self._state.specs.trouble
        if specs.are_needed(self._state.offer):
            specs.look(self._state.offer)
        if specs.trouble != trouble:
            self._reporter.touch()

    def _report_soon(self) -> None:
        self._reporter.touch()

    def _on_bus_change(self) -> None:
        if (encoded := self._subscriber.follower.state) is not None:
            resource = Resource.FromString(encoded)
            # After a move to another API the keeper is about to remove us, unless it is down.
            if resource.api != Api.DEVICE_PLUGIN:
                del resource.units[:]
            self._watcher.catch_up()  # Whether a rival came before this list or after it matters.
            self._state.offer = Offer(resource)
            self._look_at_specs()  # So they are back before we register, as after a reboot.
            self._state.wakeup.notify()
        self._reporter.touch()

    def on_directory_change(self, strangers: Set[str]) -> None:
        self._state.directory_changed = True
        self._state.strangers_heard_of.update(strangers)
        self._state.wakeup.notify()
        if self._watching != self._watcher.method:
            self._watching = self._watcher.method
            self._reporter.touch()

    def _report(self) -> PluginReport:
        self._on_report()
        state, subscriber = self._state, self._subscriber
        return PluginReport(
            out_of_sync=subscriber.staleness or state.disconnected or state.specs.trouble,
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
