"""The discovery process: one loop that owns the inventory and publishes the catalog."""

import asyncio
import contextlib
import signal
import time
from dataclasses import replace

from loguru import logger

from chassis.bell import Bell
from chassis.bus.publisher import Publisher
from chassis.errors import UsageError, UserError
from chassis.files import try_lock
from chassis.names import DISCOVERY, DRA, NVML
from chassis.reports import DiscoveryReport, Reporter, ResourceReport
from chassis.settings import Settings
from discovery import notices, snapshot
from discovery.catalog.catalog import Catalog, Listing
from discovery.catalog.entries import Memory
from discovery.catalog.holders import ADMISSION_GRACE, Holders
from discovery.config.source import find_config
from discovery.migration import migrate
from discovery.model import Notice
from discovery.publishing import Announcer, Company
from discovery.reloading import ConfigInForce
from discovery.requests import Answer, answer_requests
from discovery.rules.ruleset import RuleSet
from discovery.sources.claims import has_claims, with_claims
from discovery.sources.history import read_history
from discovery.sources.kubelet import UNKNOWN, KubeletReader, KubeletView
from discovery.sources.records import RecordOwners
from discovery.store import Store
from discovery.tracking import Tracker
from discovery.unlisted import UnlistedHolders

_ASK_KUBELET_EVERY = 5.0
_ASK_KUBELET_SOON = 0.5
_LOOK_AT_CONFIG_EVERY = 0.45  # Just under the loop's own idle pace, so it adds no wake-up.
# Devices that keep arriving must not put off a publication for ever.
_LONGEST_SCAN_WAIT = 6.0
# Lets a change reach the kubelet before we spend time on telling of it.
_TELL_AFTER = 0.02
_UNASKED = KubeletView(UNKNOWN)


class Discovery:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bell = Bell()
        self._kubelet_bell = Bell()
        self._in_force = ConfigInForce(settings)
        self._store = Store(settings.state_dir)
        memory, config = self._store.load(), self._in_force.config
        rules = self._rules(memory)
        self._records = RecordOwners(memory.udev_records)
        self._tracker = Tracker(
            rules, settings, self._records, self._bell, scan_every=config.reconcile_interval
        )
        self._survey = self._tracker.survey
        self._catalog = Catalog(rules.rules, memory, forget_after=config.forget_after)
        self._publisher = Publisher(settings.runtime_dir.bus)
        self._announcer = Announcer(self._publisher)
        self._kubelet_reader = KubeletReader(
            settings.plugin_directory, settings.pod_resources_socket, self._survey.footprint_of
        )
        self._kubelet = _UNASKED
        self._saved: object = None
        self._holders: Holders | None = None
        self._has_claims = False
        self._notices: set[Notice] = set()
        self._tell_at: float | None = None  # Set while a change of the catalog is untold.
        self._reported: object = None
        self._reload_requests: list[asyncio.Future[Answer]] = []
        self._before_untold_edits: dict[str, Listing] | None = None

    async def run(self) -> None:
        runtime = self._settings.runtime_dir
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._request_reload)
        with contextlib.closing(self._tracker), contextlib.ExitStack() as at_exit:
            at_exit.callback(self._announcer.tell)
            async with asyncio.TaskGroup() as self._tasks:
                start = self._tasks.create_task
                start(self._tracker.watcher.run())
                await self._finish_scan()
                self._announcer.note_contested_paths(self._survey.findings().contested_paths)
                self._announcer.announce(
                    self._catalog.listings, self._update_catalog(), self._company
                )
                self._announcer.tell()
                with self._publisher.bound():
                    self._reporter = Reporter(runtime, DISCOVERY, self._report)
                    start(self._publisher.answer_subscriptions())
                    start(self._publisher.send_heartbeats())
                    start(self._store.keep_saved(self._catalog.memory, self._bell))
                    start(self._follow_kubelet())
                    start(self._in_force.keep_copies())
                    handlers = {"explain": self._explain, "reload": self._reload_on_command}
                    start(answer_requests(runtime, handlers))
                    self._store.save_soon()
                    await self._follow_hardware()

    @property
    def _company(self) -> Company:
        rules = self._survey.rules
        # A pod cannot finish until its claim is unprepared, so the driver outlasts its rules.
        needed = {NVML: rules.needs.gpus, DRA: rules.dra_driver or self._has_claims}
        rosters = self._catalog.memory.rosters
        undecided = sorted(name for name in self._catalog.undecided if rosters[name].through_dra)
        helpers = tuple(role for role in needed if needed[role])
        return Company(helpers, rules.dra_driver, tuple(undecided))

    def _rules(self, memory: Memory) -> RuleSet:
        history = read_history(self._settings.plugin_directory, memory.rosters)
        rules = RuleSet(
            self._in_force.config, history, allow_host_use=self._settings.allows_host_use
        )
        if rules.why_this_domain:
            logger.info("no domain is given", domain=rules.domain, reason=rules.why_this_domain)
        for resource in rules.left_to_virt_handler:
            reason = "externalResourceProvider is not true"
            logger.info("virt-handler serves this resource", resource=resource, reason=reason)
        return rules

    async def _finish_scan(self) -> None:
        """Never announce ignorance: a partial scan would report present devices as gone."""
        patience = time.monotonic() + _LONGEST_SCAN_WAIT
        while True:
            self._tracker.take_in_changes()
            waited_enough = self._survey.inventory.complete or time.monotonic() > patience
            if waited_enough and not self._survey.busy:
                break
            await self._pause()
        self._survey.findings()
        # Pods may hold this hardware under other IDs, and a disk's use may be a pod's own.
        await self._ask_kubelet()

    async def _follow_hardware(self) -> None:
        look_at_config = 0.0
        while True:
            if (now := time.monotonic()) >= look_at_config:
                look_at_config = now + _LOOK_AT_CONFIG_EVERY
                if self._in_force.file_has_changed():
                    self._request_reload()
            if self._reload_requests:
                await self._serve_reload_requests()
            self._tracker.take_in_changes()
            self._publish_changes()
            if self._tell_at is None or now >= self._tell_at:
                self._tell()
            await self._pause(self._tell_at, self._catalog.recheck_at)

    def _publish_changes(self) -> None:
        changed, company = self._update_catalog(), self._company
        if changed or company != self._announcer.company:
            self._announcer.announce(self._catalog.listings, changed, company)
        if self._catalog.awaits_holders:
            self._kubelet_bell.ring()
        # The memory can change with no listing changed.
        before, self._saved = self._saved, (self._catalog.revision, self._records.changes)
        if self._tell_at is None and (changed or before != self._saved):
            self._tell_at = time.monotonic() + _TELL_AFTER

    def _update_catalog(self) -> set[str]:
        findings = self._survey.findings()
        touched, findings.changed = findings.changed, set()
        if touched and migrate(
            self._catalog.memory, self._survey.inventory.devices, findings.candidates, self._holders
        ):
            self._catalog.reconsider()
        return self._catalog.update(
            findings.candidates, self._holders, time.monotonic(), findings.undecided, touched
        )

    def _tell(self) -> None:
        """All that the kubelet does not wait for: the log, the report and the state file."""
        self._announcer.tell()
        if self._tell_at is not None:
            self._tell_at = self._reported = None
            self._store.save_soon()
        findings, holders = self._survey.findings(), self._holders
        self._announcer.note_contested_paths(findings.contested_paths)
        current = findings.notices | self._catalog.notices | self._store.notices
        current.update(notices.circumstances(self._tracker, self._kubelet, self._in_force))
        notices.log_changes(self._notices, current)
        self._notices = current
        news = (
            current,
            findings.idle_rules,
            self._catalog.undecided,
            self._announcer.publications,
            (self._tracker.scans.total(), self._survey.inventory.drift),
            self._tracker.udevd_expected,
            self._kubelet is _UNASKED,
            holders and (holders.pods, holders.claims),
        )
        if news != self._reported:
            self._reported = news
            self._reporter.touch(0)

    async def _pause(self, *deadlines: float | None) -> None:
        if self._survey.busy:
            await asyncio.sleep(0)
            return
        until = min((self._tracker.next_deadline, *filter(None, deadlines)))
        await self._bell.wait(until - time.monotonic())

    def _request_reload(self) -> asyncio.Future[Answer]:
        self._reload_requests.append(asyncio.get_running_loop().create_future())
        self._bell.ring()
        return self._reload_requests[-1]

    async def _serve_reload_requests(self) -> None:
        requests, self._reload_requests = self._reload_requests, []
        try:
            answer = await self._reload()
        except UsageError as error:
            logger.warning("cannot reload", reason=error)
            answer = {"errors": error.lines}
        self._reported = None
        self._tell()
        for request in requests:
            if not request.done():
                request.set_result(answer)

    async def _reload(self) -> Answer:
        former_config, former = self._in_force.config, self._catalog
        if (config := self._in_force.reload()) is None:
            return {"errors": self._in_force.errors}
        before = dict(former.listings)
        if config != former_config and self._before_untold_edits is None:
            self._before_untold_edits = before
        if config != former_config:
            rules = self._rules(former.memory)
            self._tracker.reconfigure(rules, scan_every=config.reconcile_interval)
            await self._finish_scan()
            self._catalog = Catalog(rules.rules, former.memory, forget_after=config.forget_after)
            self._catalog.listings = former.listings
            self._publish_changes()
        changes = snapshot.differences(before, self._catalog.listings)
        logger.info("config reloaded", **{key: ",".join(names) for key, names in changes.items()})
        self._tasks.create_task(self._in_force.keep_copies())
        return {"errors": [], **changes, "needs_restart": self._in_force.awaiting_restart}

    async def _reload_on_command(self) -> Answer:
        """The watch is often quicker than the operator, who wants to know what their edit did."""
        answer = await self._request_reload()
        if not answer["errors"] and (before := self._before_untold_edits) is not None:
            self._before_untold_edits = None
            return {**answer, **snapshot.differences(before, self._catalog.listings)}
        return answer

    async def _explain(self) -> Answer:
        await self._ask_kubelet()
        self._announcer.tell()
        listings, since = self._catalog.listings, self._announcer.health_since
        return {
            "config": self._in_force.text.text,
            "named_files": self._in_force.text.named_files,
            "settings": self._settings.as_flags(),
            "resources": snapshot.snapshot(listings, self._kubelet.holders, since),
        }

    async def _ask_kubelet(self) -> None:
        settings = self._settings
        view = await self._kubelet_reader.ask()
        self._kubelet = with_claims(view, settings.state_dir)
        holders = self._kubelet.holders
        self._holders = holders and replace(holders, on_offer=view.healthy or {})
        self._has_claims = has_claims(settings.state_dir)
        self._bell.ring()

    async def _follow_kubelet(self) -> None:
        unlisted = UnlistedHolders()
        while True:
            asked_at = time.monotonic()
            await self._ask_kubelet()
            self._announcer.audit(self._kubelet.healthy, asked_at)
            if unlisted.need_confirming(
                self._kubelet.unlisted, asked_at, urgently=self._catalog.awaits_holders
            ):
                self._announcer.have_checkpoint_written()
            await asyncio.sleep(_ASK_KUBELET_SOON)
            if not self._announcer.in_doubt and not self._catalog.awaits_holders:
                await self._kubelet_bell.wait_for(
                    lambda: self._catalog.awaits_holders, _ASK_KUBELET_EVERY - _ASK_KUBELET_SOON
                )
                if self._catalog.awaits_holders:
                    await asyncio.sleep(ADMISSION_GRACE)

    def _report(self) -> DiscoveryReport:
        journal, in_force = self._publisher.journal, self._in_force
        return DiscoveryReport(
            epoch=journal.epoch,
            dra_driver=self._survey.rules.dra_driver,
            has_asked_kubelet=self._kubelet != _UNASKED,
            undecided=sorted(self._catalog.undecided),
            events="udevd" if self._tracker.udevd_expected else "kernel",
            plugin_directory=str(self._settings.plugin_directory),
            pod_resources_socket=str(self._settings.pod_resources_socket),
            resources={
                name: ResourceReport(
                    sequence=latest.sequence if (latest := journal.latest(name)) else 0,
                    through_dra=listing.rule.through_dra,
                    units=snapshot.unit_reports(name, listing, self._kubelet.holders),
                )
                for name, listing in self._catalog.listings.items()
            },
            idle_rules={rule.label: rule.title for rule in self._survey.rules.findings.idle_rules},
            warnings=[str(notice) for notice in sorted(self._notices)],
            scans=dict(self._tracker.scans),
            drift=self._survey.inventory.drift,
            config_errors=in_force.errors,
            started_on_last_good=in_force.started_on_last_good,
            reloads=dict(in_force.reloads),
        )


async def serve(settings: Settings) -> None:
    if try_lock(settings.runtime_dir.lock(DISCOVERY)) is None:
        raise UserError(f"another discovery process is using {settings.runtime_dir}")
    await Discovery(replace(settings, config=find_config(settings))).run()
