"""The DRA driver's process. After a change of `dra_driver` it serves the old name too, until the
last claim under that name is unprepared."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Mapping

from chassis.names import CLUSTER, DRA
from chassis.process.garbage import keep_collecting
from chassis.process.reporter import Reporter
from chassis.process.reports import DriverReport, PluginReport
from chassis.process.threads import reserve_grpc_threads, reserve_threads
from chassis.process.watching import DirectoryWatcher
from chassis.settings import Settings
from plugins.cluster.host import serve_beside
from plugins.dra.damping import QUIET
from plugins.dra.devices import is_hidden_from_multus
from plugins.dra.driver import Driver
from plugins.dra.shared import Shared
from plugins.dra.waiting_pods import WaitingPods

# Within what supervisord allows.
_FINISH_CALLS_WITHIN = 15.0
_WITHDRAW_WITHIN = 2.0
_END_WITHIN = 2.0
_THREADS = 3  # for the record of claims, the API client and a server that stops


class _Host:
    def __init__(self, settings: Settings) -> None:
        self._shared = shared = Shared(settings)
        self._wakeup, self._api = shared.wakeup, shared.api
        self._store, self._feed = shared.store, shared.feed
        self._watcher = DirectoryWatcher(settings.runtime_dir, lambda names: self._wakeup.notify())
        self._watcher.watch({settings.plugin_registry: lambda name: name.endswith(".sock")})
        self._drivers: dict[str, Driver] = {}
        self._reporter = Reporter(settings.runtime_dir, DRA, self._report)

    async def run(self) -> None:
        async with contextlib.aclosing(self._api.client), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._feed.follow(), name="feed")
            tasks.create_task(self._watcher.run(), name="watcher")
            tasks.create_task(keep_collecting(), name="garbage")
            if (settings := self._shared.settings).uses_cluster:
                beside = serve_beside(
                    WaitingPods(self._drivers, self._shared), settings, self._wakeup
                )
                tasks.create_task(beside, name=CLUSTER)
            running: dict[str, asyncio.Task[None]] = {}
            while True:
                wanted = self._wanted_names()
                for name in wanted - running.keys():
                    self._drivers[name] = Driver(name, self._shared)
                    running[name] = tasks.create_task(self._drivers[name].run(), name=name)
                for name in running.keys() - wanted:
                    driver = self._drivers[name]
                    if not driver.slices.out_of_sync and not driver.service.calls_in_flight:
                        running.pop(name).cancel()
                        del self._drivers[name]
                self._reporter.touch()
                await self._wakeup.wait()

    def _wanted_names(self) -> set[str]:
        if not self._feed.is_known:
            return set()
        with_claims = {driver for driver, _ in self._store.claims}
        return {self._feed.catalog.dra_driver, *with_claims} - {""}

    async def wind_down(self) -> None:
        """Calls end before the sockets go: the kubelet hangs up on a driver that deregisters.

        The slices stay for our successor, unless the config no longer asks for them.
        """

        def calls_have_ended() -> bool:
            return not any(each.service.calls_in_flight for each in self._drivers.values())

        def have_withdrawn() -> bool:
            former = (d for d in self._drivers.values() if d.name != self._feed.catalog.dra_driver)
            return not any(driver.slices.out_of_sync for driver in former)

        await self._wakeup.wait_for(have_withdrawn, _WITHDRAW_WITHIN)
        await self._wakeup.wait_for(calls_have_ended, _FINISH_CALLS_WITHIN)

    def _report(self) -> DriverReport:
        feed, drivers = self._feed, self._drivers.values()
        current = self._drivers.get(feed.catalog.dra_driver)
        waiting = "" if feed.is_known else "waiting for discovery"
        troubles = [waiting, self._store.trouble, *(driver.out_of_sync for driver in drivers)]
        out_of_sync = feed.catalog_subscriber.staleness or next(filter(None, troubles), "")
        warnings = [
            self._store.warning,
            self._store.why_blocked,
            *(
                f"{resource}: '{unit}' keeps failing; it is offered after {QUIET:g} s of health"
                for resource, unit in feed.damper.held_until
            ),
            *(
                f"{resource.name}: Multus cannot find its devices; use a name of at most 64 bytes"
                for resource in filter(is_hidden_from_multus, feed.dra_resources())
            ),
        ]
        return DriverReport(
            out_of_sync=out_of_sync,
            resources={
                name: self._resource_report(name, current)
                for name in feed.catalog.dra_resources
                if current and name in feed.subscribers
            },
            api_version=self._api.version,
            publishes=bool(current and current.slices.leader_lock.is_ours),
            claims=len(self._store.claims),
            api_calls=_nested(self._api.client.calls),
            calls=_nested(sum((driver.preparer.calls for driver in drivers), Counter())),
            warnings=list(filter(None, warnings)),
        )

    def _resource_report(self, name: str, driver: Driver) -> PluginReport:
        subscriber = self._feed.subscribers[name]
        return PluginReport(
            out_of_sync=subscriber.staleness or driver.out_of_sync,
            epoch=subscriber.follower.epoch,
            sequence=subscriber.follower.sequence,
            endpoint=driver.registration.endpoint,
            watching=self._watcher.method,
            registrations=dict(driver.registration.counts),
            gaps=subscriber.gaps,
            allocations=driver.preparer.allocations[name, "ok"],
            allocation_errors=driver.preparer.allocations[name, "refused"],
            refused_starts=0,
        )


def _nested(counts: Mapping[tuple[str, str], int]) -> dict[str, dict[str, int]]:
    nested: dict[str, dict[str, int]] = {}
    for (verb, result), count in counts.items():
        nested.setdefault(verb, {})[result] = count
    return nested


async def serve(settings: Settings) -> None:
    reserve_threads(_THREADS)
    reserve_grpc_threads()
    host = _Host(settings)
    work = asyncio.create_task(host.run(), name="driver")
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await host.wind_down()
        work.cancel()
        # The HTTP client can swallow a cancellation that comes as it connects.
        if (await asyncio.wait([work], timeout=_END_WITHIN))[0]:
            await work
        raise
