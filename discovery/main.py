"""The discovery process: one loop that owns the inventory and publishes the catalog."""

import asyncio
import contextlib
import time
from dataclasses import replace

from loguru import logger

from chassis.bell import Bell
from chassis.bus.publisher import Publisher
from chassis.errors import UserError
from chassis.files import try_lock
from chassis.names import DISCOVERY
from chassis.reports import DiscoveryReport, Reporter, ResourceReport, UnitReport
from chassis.settings import Settings
from discovery.catalog.catalog import Catalog, Listing
from discovery.catalog.holders import ADMISSION_GRACE
from discovery.config.loading import load_config
from discovery.config.schema import Config
from discovery.config.source import read_config
from discovery.model import Notice
from discovery.publishing import Announcer
from discovery.rules.ruleset import RuleSet
from discovery.sources.history import read_history
from discovery.sources.kubelet import POD_RESOURCES, UNKNOWN, KubeletView, ask_kubelet
from discovery.store import Store
from discovery.tracking import Tracker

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
        self._bell = Bell()
        self._kubelet_bell = Bell()
        self._store = Store(settings.state_dir)
        memory = self._store.load()
        rules = RuleSet(config, read_history(settings.plugin_directory, memory.rosters))
        if rules.why_this_domain:
            logger.info("no domain is given", domain=rules.domain, reason=rules.why_this_domain)
        self._tracker = Tracker(
            rules, settings.runtime_dir, self._bell, scan_every=config.reconcile_interval
        )
        self._survey = self._tracker.survey
        self._catalog = Catalog(rules.rules, memory, forget_after=config.forget_after)
        self._publisher = Publisher(settings.runtime_dir.bus)
        self._announcer = Announcer(self._publisher)
        self._kubelet = KubeletView(UNKNOWN)
        self._notices: set[Notice] = set()

    async def run(self) -> None:
        with contextlib.closing(self._tracker):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._tracker.watcher.run(), name="watcher")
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
        patience = time.monotonic() + _LONGEST_FIRST_WAIT
        while True:
            self._tracker.take_in_changes()
            waited_enough = self._survey.inventory.complete or time.monotonic() > patience
            if waited_enough and not self._survey.busy:
                return
            await self._pause()

    async def _follow_hardware(self) -> None:
        reported = None
        while True:
            self._tracker.take_in_changes()
            if (counts := (self._tracker.scans.total(), self._survey.inventory.drift)) != reported:
                reported = counts
                self._reporter.touch(0.02)
            vacated = list(self._catalog.memory.vacated)
            if changed := self._update_catalog():
                self._announcer.announce(self._catalog.listings, changed)
                self._kubelet_bell.ring()
            if changed or vacated != self._catalog.memory.vacated:
                self._store.save_soon()
                self._reporter.touch(0.02)
            self._tell_of_notices()
            await self._pause()

    def _update_catalog(self) -> set[str]:
        candidates = self._survey.findings().candidates
        holders = self._kubelet.holders
        if holders and self._kubelet.healthy:
            holders = replace(holders, on_offer=self._kubelet.healthy)
        return self._catalog.update(candidates, holders, time.monotonic())

    async def _pause(self) -> None:
        if self._survey.busy:
            await asyncio.sleep(0)
            return
        wake_at = min(filter(None, (self._tracker.next_deadline, self._catalog.recheck_at)))
        await self._bell.wait(wake_at - time.monotonic())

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
        notices = self._survey.findings().notices | self._catalog.notices | self._store.notices
        if self._survey.rules.need_udevd and not self._tracker.udevd_expected:
            notices.add(NO_UDEVD)
        if self._survey.inventory.deaf:
            notices.add(DEAF)
        if self._tracker.events.failure:
            notices.add(Notice("cannot listen for device events", self._tracker.events.failure))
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
            events="udevd" if self._tracker.udevd_expected else "kernel",
            holders_source=self._kubelet.source,
            plugin_directory=str(self._settings.plugin_directory),
            pod_resources_socket=str(self._settings.pod_resources_socket),
            resources={
                name: self._resource_report(name, listing)
                for name, listing in self._catalog.listings.items()
            },
            warnings=[str(notice) for notice in sorted(self._notices)],
            scans=dict(self._tracker.scans),
            drift=self._survey.inventory.drift,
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
    await Discovery(settings, load_config(read_config(settings.config), settings).config).run()
