"""A plugin process. It serves one resource or, under `isolation: shared`, all of them."""

import asyncio
from collections.abc import Callable, Set

from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.kubelet.api import KUBELET_SOCKET
from chassis.names import PLUGINS, process_name
from chassis.process.admission import Admission
from chassis.process.reporter import Reporter
from chassis.process.threads import reserve_grpc_threads
from chassis.process.wakeup import Wakeup
from chassis.process.watching import DirectoryWatcher
from chassis.settings import Settings
from plugins.device.directory import SOCKET_PREFIX, is_stranger, prefix_of
from plugins.device.kubelet import KubeletSocket, RegistrationQueue
from plugins.device.plugin import Plugin
from protos.bus_pb2 import Catalog

# Small beside the half second that a pod gives us after a kubelet restart.
_DEAF_AFTER_NOISE = 0.05
_COUNT_TASKS_AFTER = 1.0  # after a plugin's report, so once for a burst of them


class _Host:
    """One directory watch for however many plugins."""

    def __init__(self, settings: Settings) -> None:
        reserve_grpc_threads()
        self._settings = settings
        self._plugins: dict[str, set[Plugin]] = {}  # by the prefix of their sockets
        self.queue = RegistrationQueue()
        self.watcher = DirectoryWatcher(
            settings.runtime_dir, self._on_directory_change, deaf_after_noise=_DEAF_AFTER_NOISE
        )
        self._socket = KubeletSocket(settings.plugin_directory / KUBELET_SOCKET, self.watcher)
        self.watcher.watch({settings.plugin_directory: self._concerns_us})

    async def serve(self, resource: str, on_report: Callable[[], None] = lambda: None) -> None:
        plugin = Plugin(self._settings, resource, self.watcher, on_report)
        with_its_prefix = self._plugins.setdefault(plugin.directory.prefix, set())
        with_its_prefix.add(plugin)
        try:
            with logger.contextualize(resource=resource):
                await plugin.run(self._socket, self.queue)
        finally:
            with_its_prefix.discard(plugin)
            if not with_its_prefix:
                del self._plugins[plugin.directory.prefix]

    def _concerns_us(self, name: str) -> bool:
        return name == KUBELET_SOCKET or is_stranger(name) or prefix_of(name) in self._plugins

    def _on_directory_change(self, names: Set[str]) -> None:
        concerned, strangers = set(map(prefix_of, names)), set(filter(is_stranger, names))
        if not names or not all(name.startswith(SOCKET_PREFIX) for name in names):
            concerned = set(self._plugins)
            self._socket.on_directory_change()
        for prefix in concerned:
            for plugin in self._plugins.get(prefix, ()):
                plugin.on_directory_change(strangers)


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
            offered = Catalog.FromString(state or b"")
            wanted = admission.admit(offered, running.keys())
            host.queue.ranks = {name: rank for rank, name in enumerate(offered.resources)}
            reporter.touch()
            for resource in running.keys() - set(wanted):
                running[resource].cancel()
                await asyncio.wait([running.pop(resource)])
                runtime.remove_files_of(process_name(resource))
                logger.info("plugin removed", resource=resource, reason="it is no longer offered")
            for resource in wanted:
                if resource not in running:
                    serving = host.serve(resource, lambda: reporter.touch(_COUNT_TASKS_AFTER))
                    running[resource] = tasks.create_task(serving, name=resource)
                    logger.info("plugin added", resource=resource)
            while catalog.follower.state == state:
                await wakeup.wait()
                reporter.touch()
