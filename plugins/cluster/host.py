"""The cluster process, or its part of the DRA driver's process."""

import asyncio
import contextlib
import time

from loguru import logger

from chassis.bus import CATALOG_TOPIC, HOLDERS_TOPIC, VOLUMES_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.names import CLUSTER
from chassis.process.backoff import Backoff
from chassis.process.garbage import keep_collecting
from chassis.process.reporter import Reporter
from chassis.process.reports import ClusterReport
from chassis.process.threads import reserve_threads
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.cluster import extended, rebooted
from plugins.cluster.actions import Actions
from plugins.cluster.client import Client
from plugins.cluster.events import Events
from plugins.cluster.news import News
from plugins.cluster.pods import Pod
from plugins.cluster.replacing import Replacing
from plugins.cluster.troubles import Troubles
from plugins.cluster.volumes import VolumeKeeper
from plugins.cluster.watches import Watches
from plugins.leader_lock import LeaderLock
from protos.bus_pb2 import Catalog, Holders

_TRY_TO_LEAD_EVERY = 1.0
_LONGEST_PAUSE = 60.0
_BETWEEN_ROUNDS = 0.05  # A watch begins with every pod at once.


class _Cluster:
    def __init__(self, settings: Settings, wakeup: Wakeup, driver: rebooted.Driver | None) -> None:
        self._settings, self._wakeup, self._driver = settings, wakeup, driver
        runtime = settings.runtime_dir
        self._catalog = Subscriber(runtime.bus, CATALOG_TOPIC, wakeup.notify)
        self._holders = Subscriber(runtime.bus, HOLDERS_TOPIC, wakeup.notify)
        self._wanted_volumes = Subscriber(runtime.bus, VOLUMES_TOPIC, wakeup.notify)
        self._leader_lock = LeaderLock(settings.state_dir / f"{CLUSTER}.lock")
        self._client = Client(settings.kubeconfig, idle_connections=0)  # Its requests are rare.
        self._troubles = Troubles(self._report_soon)
        self._watches = Watches(settings, self._client, self._troubles, wakeup)
        self._events = Events(settings.node_name, self._client, self._troubles, self._report_soon)
        self._actions = Actions(self._client, self._troubles)
        self._news = News(self._watches, self._events, self._actions)
        self._replacing = Replacing(self._watches, self._events, self._actions)
        self._volumes = VolumeKeeper(settings, self._wanted_volumes, self._watches, self._actions)
        if driver:
            driver.follow(self._pods)
        self._acts = False
        self._explanation: tuple[int, list[str]] = 0, []
        self._reported: ClusterReport | None = None
        self._reporter = Reporter(runtime, CLUSTER, self._report)

    async def run(self) -> None:
        with contextlib.closing(self._leader_lock), contextlib.closing(self._reporter):
            async with contextlib.aclosing(self._client), asyncio.TaskGroup() as tasks:
                tasks.create_task(self._catalog.follow(), name="catalog")
                tasks.create_task(self._holders.follow(), name="holders")
                tasks.create_task(self._wanted_volumes.follow(), name="volumes")
                tasks.create_task(self._volumes.kept.keep(), name="volumes.json")
                tasks.create_task(self._watches.follow(), name="watches")
                tasks.create_task(self._events.send(), name="events")
                tasks.create_task(self._explain(), name="explanations")
                while True:
                    await self._round_and_pause()

    async def _round_and_pause(self) -> None:
        seen = self._wakeup.count
        await self._round()
        if (report := self._report()) != self._reported:
            self._reported = report
            self._report_soon()
        pause = min(self._actions.wake_at - time.monotonic(), _LONGEST_PAUSE)
        await self._wakeup.wait_for(lambda: self._wakeup.count != seen, pause)
        await asyncio.sleep(_BETWEEN_ROUNDS)

    async def _round(self) -> None:
        settings, actions, events = self._settings, self._actions, self._events
        actions.begin_round()
        self._acts = self._leader_lock.take() or bool(self._leader_lock.trouble)
        await self._volumes.look(may_act=self._acts)
        if not self._acts:
            actions.has_come(time.monotonic() + _TRY_TO_LEAD_EVERY)
            return
        pods = self._pods()
        if self._driver:
            await rebooted.nudge_waiting(pods, self._driver, actions, events)
            for claim, why in self._driver.take_refusals().items():
                for pod in (p for p in pods if claim in (f"{p.namespace}/{c}" for c in p.claims)):
                    events.add(pod, "DeviceStartRefused", f"{pod.title} may not start: {why}")
        # What discovery last said before it fell silent may no longer be true.
        if not self._holders.staleness:
            holders = Holders.FromString(self._holders.follower.state or b"").holders
            self._news.tell(holders)
            await self._replacing.act(holders)
        catalog = Catalog.FromString(self._catalog.follower.state or b"")
        ours = {*catalog.resources, *catalog.dra_resources}
        await rebooted.delete_rejected(pods, ours, actions, events)
        node = settings.node_name, self._watches.node_status, settings.plugin_directory
        await extended.clear_leftovers(catalog.dra_resources, *node, actions, events)

    def _pods(self) -> list[Pod]:
        return list(self._watches.pods.values())

    async def _explain(self) -> None:
        while True:
            state = self._holders.follower.state
            asked = Holders.FromString(state or b"")
            if asked.explained and asked.explanations != self._explanation[0]:
                notes = await extended.notes_on_class(asked.explained, self._client, self._troubles)
                self._explanation = asked.explanations, notes
                self._report_soon()
            while self._holders.follower.state is state:
                await self._wakeup.wait()

    def _report_soon(self) -> None:
        self._reporter.touch()

    def _report(self) -> ClusterReport:
        return ClusterReport(
            acts=self._acts,
            actions=dict(self._actions.counts),
            events=self._events.sent,
            volumes=self._volumes.report,
            warnings=[*self._troubles.warnings, *map(str, self._volumes.kept.troubles)],
            explanations=self._explanation[0],
            notes=self._explanation[1],
        )


async def serve(settings: Settings) -> None:
    reserve_threads(1)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_collecting(), name="garbage")
        await _Cluster(settings, Wakeup(), None).run()


async def serve_beside(driver: rebooted.Driver, settings: Settings, wakeup: Wakeup) -> None:
    """`wakeup` is notified of the driver's changes. A bug here must not end the driver."""
    retries = Backoff(first=1.0, cap=60.0)
    while True:
        try:
            await _Cluster(settings, wakeup, driver).run()
        except Exception:
            logger.exception("crashed", part=CLUSTER)
        await asyncio.sleep(retries.next_delay())
