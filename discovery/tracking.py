"""Keeping the survey true: events, watched paths, and a scan whenever either may have failed."""

import time
from collections import Counter
from collections.abc import Set

from loguru import logger

from chassis.bell import Bell
from chassis.settings import Settings
from chassis.watching import DirectoryWatcher
from discovery.rules.ruleset import RuleSet
from discovery.sources.gpus import HelperReports
from discovery.sources.links import LinkListener
from discovery.sources.records import RecordOwners
from discovery.sources.udev import UdevReader, open_context
from discovery.sources.uevents import EventsLost, UeventListener
from discovery.survey import Survey

_CHECK_MONITORS_EVERY = 0.5
_POLL_EVERY = 1.0


class Tracker:
    """Rings `bell` when `take_in_changes` is due. Its owner runs `watcher`."""

    def __init__(
        self,
        rules: RuleSet,
        settings: Settings,
        records: RecordOwners,
        bell: Bell,
        *,
        scan_every: float,
    ) -> None:
        context = open_context()
        self._reader = UdevReader(context, records)
        self._records = records
        self._bell = bell
        self._next_scan = self._next_check = self._next_poll = 0.0
        self.survey = Survey(rules, self._reader, settings.kubelet_root)
        self.scans: Counter[str] = Counter()  # by cause
        self.udevd_expected = self._reader.udevd_expected()
        # Listening starts before the first scan, so that nothing falls between the two.
        self.events = UeventListener(context, bell.ring)
        self.watcher = DirectoryWatcher(settings.runtime_dir, self._on_path_change)
        self._gpu_reports = HelperReports(settings.runtime_dir)
        self._links: LinkListener | None = None
        self.reconfigure(rules, scan_every=scan_every)

    def reconfigure(self, rules: RuleSet, *, scan_every: float) -> None:
        self._scan_every = scan_every
        self.survey.adopt(rules)
        if not rules.needs.gpus:
            self._gpu_reports.forget()
        if "net" in rules.needs.subsystems and not self._links:
            self._links = LinkListener(self._on_link_change)
        self._scan("reload" if self.scans else "start")

    def close(self) -> None:
        self.events.close()
        if self._links:
            self._links.close()

    @property
    def next_deadline(self) -> float:
        inventory = self.survey.inventory.next_deadline
        return min(self._next_check, self._next_scan, inventory or self._next_check)

    def take_in_changes(self) -> None:
        """Works for one short slice of time. Call it again at once while the survey is busy."""
        survey, now = self.survey, time.monotonic()
        try:
            self._take_in_events(now)
        except EventsLost as lost:
            logger.warning("events may have been lost; scanning", reason=lost)
            survey.inventory.events_were_lost(now)
            self._scan(lost.cause)
        if now >= self._next_scan and not survey.inventory.busy:
            self._scan("timer")
        if survey.paths_outdated:
            survey.refresh_paths(lambda: self.watcher.watch(survey.paths.interests))
        if survey.poll_is_due or now >= self._next_poll:
            self._next_poll = now + _POLL_EVERY
            survey.poll()
        if survey.rules.needs.gpus:
            survey.take_gpus(self._gpu_reports.latest())
        drift = survey.inventory.drift
        survey.work()
        if found := survey.inventory.drift - drift:
            logger.warning("a scan found changes that no event told of", count=found)

    def _take_in_events(self, now: float) -> None:
        if now >= self._next_check:
            self._next_check = now + _CHECK_MONITORS_EVERY
            self.udevd_expected = self._reader.udevd_expected()
            self.events.check()
        paths = self.survey.paths
        for event in self.events.drain():
            self.survey.inventory.on_event(event, now)
            # A node can outlive its device, or be there before it.
            if event.from_udevd or not self.udevd_expected:
                if event.action == "add":
                    self.survey.outdated_globs |= paths.globs_for_new_device(event.paths)
                elif event.action == "remove":
                    self.survey.outdated_globs |= paths.globs_to(event.syspath)

    def _scan(self, cause: str) -> None:
        self.scans[cause] += 1
        self._next_scan = time.monotonic() + self._scan_every
        self._records.forget_the_removed()
        self.survey.start_scan(counts_drift=cause == "timer")

    def _on_link_change(self) -> None:
        self.survey.poll_is_due = True
        self._bell.ring()

    def _on_path_change(self, names: Set[str]) -> None:
        if names:
            self.survey.outdated_globs |= self.survey.paths.globs_through(names)
        else:
            self.survey.doubt_paths()
        self._bell.ring()
