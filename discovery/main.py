"""The discovery process: one loop that owns the inventory and publishes the catalog."""

import asyncio
import contextlib
import time
from collections import Counter

from loguru import logger

from chassis.bell import Bell
from chassis.bus.publisher import Publisher
from chassis.errors import UserError
from chassis.files import try_lock
from chassis.names import DISCOVERY
from chassis.reports import DiscoveryReport, Reporter, ResourceReport, UnitReport
from chassis.settings import Settings
from chassis.watching import DirectoryWatcher
from discovery.catalog.catalog import Catalog, Listing
from discovery.catalog.holders import ADMISSION_GRACE
from discovery.config.loading import load_config
from discovery.config.schema import Config
from discovery.config.source import read_config
from discovery.model import Notice
from discovery.publishing import Announcer
from discovery.rules.ruleset import RuleSet
from discovery.sources.kubelet import POD_RESOURCES, UNKNOWN, KubeletView, ask_kubelet
from discovery.sources.udev import UdevReader, open_context
from discovery.sources.uevents import EventsLost, UeventListener
from discovery.store import Store
from discovery.survey import Survey

_CHECK_MONITORS_EVERY = 0.5
_ASK_KUBELET_EVERY = 5.0
_ASK_KUBELET_SOON = 0.5
# Devices that keep arriving must not put off the first publication for ever.
_LONGEST_FIRST_WAIT = 6.0

NO_UDEVD = Notice(
    "udevd not found; using sysfs and kernel events",
    "labels come from the kernel, and host paths are kernel nodes. "
    "In a container, mount the host's /run/udev",
)
DEAF = Notice(
    "no events arrive from udevd",
    "changes are noticed late. Check that udevd runs; "
    "a container needs the host's network (hostNetwork: true) and all of /run/udev",
)


class Discovery:
    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings = settings
        self._config = config
        self._bell = Bell()
        self._kubelet_bell = Bell()
        context = open_context()
        rules = RuleSet(config)
        self._reader = UdevReader(context, rules.needs.attributes)
        self._survey = Survey(rules, self._reader)
        # Listening starts before the first scan, so that nothing falls between the two.
        self._events = UeventListener(context, self._bell.ring)
        self._watcher = DirectoryWatcher(settings.runtime_dir, self._on_path_change)
        self._store = Store(settings.state_dir)
        self._catalog = Catalog(rules.rules, self._store.load(), forget_after=config.forget_after)
        self._publisher = Publisher(settings.runtime_dir.bus)
        self._announcer = Announcer(self._publisher)
        self._kubelet = KubeletView(UNKNOWN)
        self._notices: set[Notice] = set()
        self._scans: Counter[str] = Counter()
        self._udevd_expected = self._reader.udevd_expected()
        self._next_scan = self._next_check = 0.0
        self._drift = 0

    async def run(self) -> None:
        with contextlib.closing(self._events):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watcher.run(), name="watcher")
                await self._first_scan()
                self._announcer.announce(self._catalog.listings, self._update_catalog())
                with self._publisher.bound():
                    self._reporter = Reporter(self._settings.runtime_dir, DISCOVERY, self._report)
                    tasks.create_task(self._publisher.answer_subscriptions())
                    tasks.create_task(self._publisher.send_heartbeats())
                    tasks.create_task(self._store.keep_saved(self._catalog.memory, self._bell))
                    tasks.create_task(self._follow_kubelet())
                    self._store.save_soon()
                    await self._follow_hardware()

    async def _first_scan(self) -> None:
        """Never announce ignorance: a partial scan would report present devices as gone."""
        self._scan("start")
        patience = time.monotonic() + _LONGEST_FIRST_WAIT
        while True:
            self._take_in_changes()
            waited_enough = self._survey.inventory.complete or time.monotonic() > patience
            if waited_enough and not self._survey.busy:
                return
            await self._pause()

    async def _follow_hardware(self) -> None:
        while True:
            self._take_in_changes()
            vacated = list(self._catalog.memory.vacated)
            if changed := self._update_catalog():
                self._announcer.announce(self._catalog.listings, changed)
                self._kubelet_bell.ring()
            if changed or vacated != self._catalog.memory.vacated:
                self._store.save_soon()
                self._reporter.touch(0.02)
            self._tell_of_notices()
            await self._pause()

    def _take_in_changes(self) -> None:
        survey, now = self._survey, time.monotonic()
        try:
            if now >= self._next_check:
                self._next_check = now + _CHECK_MONITORS_EVERY
                self._udevd_expected = self._reader.udevd_expected()
                self._events.check()
            for event in self._events.drain():
                survey.inventory.on_event(event, now)
                # A node can outlive its device, or be there before it.
                survey.paths_outdated |= event.from_udevd and event.action in ("add", "remove")
        except EventsLost as lost:
            logger.warning("events may have been lost; scanning", reason=lost)
            survey.inventory.events_were_lost(now)
            self._scan(lost.cause)
        if now >= self._next_scan and not survey.inventory.busy:
            self._scan("timer")
        if survey.paths_outdated:
            survey.refresh_paths(lambda: self._watcher.watch(survey.paths.interests))
        survey.work()

    def _scan(self, cause: str) -> None:
        self._scans[cause] += 1
        self._next_scan = time.monotonic() + self._config.reconcile_interval
        self._survey.paths_outdated = True
        self._survey.inventory.start_scan(counts_drift=cause == "timer")

    def _update_catalog(self) -> set[str]:
        candidates = self._survey.findings().candidates
        return self._catalog.update(candidates, self._kubelet.holders, time.monotonic())

    async def _pause(self) -> None:
        if self._survey.busy:
            await asyncio.sleep(0)
            return
        moments = (self._survey.inventory.next_deadline, self._catalog.recheck_at)
        wake_at = min(self._next_check, self._next_scan, *filter(None, moments))
        await self._bell.wait(wake_at - time.monotonic())

    def _on_path_change(self) -> None:
        self._survey.paths_outdated = True
        self._bell.ring()

    async def _follow_kubelet(self) -> None:
        settings = self._settings
        while True:
            asked_at = time.monotonic()
            self._kubelet = await ask_kubelet(
                settings.pod_resources_socket, settings.plugin_directory
            )
            self._announcer.audit(self._kubelet.healthy, asked_at)
            self._bell.ring()
            self._reporter.touch(0.02)
            await asyncio.sleep(_ASK_KUBELET_SOON)
            if not self._announcer.in_doubt and not self._catalog.awaits_holders:
                await self._kubelet_bell.wait_for(
                    lambda: self._catalog.awaits_holders, _ASK_KUBELET_EVERY - _ASK_KUBELET_SOON
                )
                if self._catalog.awaits_holders:
                    await asyncio.sleep(ADMISSION_GRACE)

    def _tell_of_notices(self) -> None:
        inventory = self._survey.inventory
        if inventory.drift > self._drift:
            logger.warning(
                "a scan found changes that no event told of", count=inventory.drift - self._drift
            )
            self._drift = inventory.drift
        notices = self._survey.findings().notices | self._catalog.notices | self._store.notices
        if not self._udevd_expected:
            notices.add(NO_UDEVD)
        if inventory.deaf:
            notices.add(DEAF)
        if self._events.failure:
            notices.add(Notice("cannot listen for device events", self._events.failure))
        if self._kubelet.source != POD_RESOURCES and self._kubelet.why_not_pod_resources:
            message = "no pod-resources API; holders come from the kubelet's checkpoint"
            notices.add(Notice(message, self._kubelet.why_not_pod_resources))
        for notice in sorted(notices ^ self._notices):
            log = logger.bind(resource=notice.resource) if notice.resource else logger
            if notice in notices:
                log.bind(detail=notice.detail).warning(notice.message)
            else:
                log.info("warning cleared", warning=notice.message, detail=notice.detail)
            self._reporter.touch(0.02)
        self._notices = notices

    def _report(self) -> DiscoveryReport:
        return DiscoveryReport(
            epoch=self._publisher.journal.epoch,
            events="udevd" if self._udevd_expected else "kernel",
            holders_source=self._kubelet.source,
            plugin_directory=str(self._settings.plugin_directory),
            pod_resources_socket=str(self._settings.pod_resources_socket),
            resources={
                name: self._resource_report(name, listing)
                for name, listing in self._catalog.listings.items()
            },
            warnings=[str(notice) for notice in sorted(self._notices)],
            scans=dict(self._scans),
            drift=self._drift,
        )

    def _resource_report(self, name: str, listing: Listing) -> ResourceReport:
        holders, latest = self._kubelet.holders, self._publisher.journal.latest(name)
        units = [
            UnitReport(
                name=unit.name,
                ids=list(unit.ids),
                problem=unit.problem,
                stale=unit.name in listing.stale,
                holders=holders.of(name, unit.ids) if holders else [],
            )
            for unit in listing.units
        ]
        return ResourceReport(sequence=latest.sequence if latest else 0, units=units)


async def serve(settings: Settings) -> None:
    if try_lock(settings.runtime_dir.lock(DISCOVERY)) is None:
        raise UserError(f"another discovery process is using {settings.runtime_dir}")
    await Discovery(settings, load_config(read_config(settings.config)).config).run()
