"""A plugin process. It serves one resource or, under `isolation: shared`, all of them."""

import asyncio
from collections.abc import Set

import grpc
from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.names import PLUGINS, process_name
from chassis.process.admission import Admission
from chassis.process.reports import Reporter
from chassis.process.wakeup import Wakeup
from chassis.process.watching import DirectoryWatcher
from chassis.settings import Settings
from plugins.device.directory import SOCKET_PREFIX
from plugins.device.plugin import Plugin
from protos.bus_pb2 import Catalog

# Small beside the half second that a pod gives us after a kubelet restart.
_DEAF_AFTER_NOISE = 0.05


class _Host:
    """One directory watch for however many plugins."""

    def __init__(self, settings: Settings) -> None:
        # Or gRPC would stop its threads with each registration, and start them for the next.
        grpc.aio.init_grpc_aio()
        self._settings = settings
        self._plugins: set[Plugin] = set()
        self.watcher = DirectoryWatcher(
            settings.runtime_dir, self._on_directory_change, deaf_after_noise=_DEAF_AFTER_NOISE
        )
        self.watcher.watch({settings.plugin_directory: self._concerns_us})

    async def serve(self, resource: str) -> None:
        plugin = Plugin(self._settings, resource, self.watcher)
        self._plugins.add(plugin)
        try:
            with logger.contextualize(resource=resource):
                await plugin.run()
        finally:
            self._plugins.discard(plugin)

    def _concerns_us(self, name: str) -> bool:
        return any(plugin.directory.concerns_us(name) for plugin in self._plugins)

    def _on_directory_change(self, names: Set[str]) -> None:
        only_sockets = names and all(name.startswith(SOCKET_PREFIX) for name in names)
        for plugin in self._plugins:
            if not only_sockets or any(map(plugin.directory.concerns_us, names)):
                plugin.on_directory_change(names)


async def serve_one(settings: Settings, resource: str) -> None:
    with logger.contextualize(resource=resource):
        host = _Host(settings)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(host.watcher.run(), name="watcher")
            await host.serve(resource)


async def serve_all(settings: Settings) -> None:
    runtime, wakeup = settings.runtime_dir, Wakeup()
    host, admission = _Host(settings), Admission(shared=True)
    catalog = Subscriber(runtime.bus, CATALOG_TOPIC, wakeup.notify)
    reporter = Reporter(
        runtime, PLUGINS, lambda: {"not_started": admission.refused, "gaps": catalog.gaps}
    )
    running: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(host.watcher.run(), name="watcher")
        tasks.create_task(catalog.follow(), name="catalog")
        while True:
            state = catalog.follower.state
            offered = list(Catalog.FromString(state or b"").resources)
            wanted = admission.admit(offered, running.keys())
            reporter.touch()
            for resource in running.keys() - set(wanted):
                running[resource].cancel()
                await asyncio.wait([running.pop(resource)])
                runtime.remove_files_of(process_name(resource))
                logger.info("plugin removed", resource=resource, reason="it is no longer offered")
            for resource in wanted:
                if resource not in running:
                    running[resource] = tasks.create_task(host.serve(resource), name=resource)
                    logger.info("plugin added", resource=resource)
            while catalog.follower.state == state:
                await wakeup.wait()
                reporter.touch()
