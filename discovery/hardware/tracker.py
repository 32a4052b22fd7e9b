"""Keeping the scanner true: events, watched paths, and a scan whenever either may have failed."""

import pkgutil
import time
from collections import Counter
from collections.abc import Mapping, Set
from typing import Any

from loguru import logger

from chassis.kubelet.runtime import RuntimeFollower
from chassis.process.wakeup import Wakeup, next_tick
from chassis.process.watching import DirectoryWatcher
from chassis.settings import Settings
from discovery.hardware.identity import Places
from discovery.hardware.links import LinkListener
from discovery.hardware.records import RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.hardware.uevents import EventsLost, UeventListener
from discovery.hardware.view import Needs

_CHECK_MONITORS_EVERY = 0.5


class Tracker:
    """Notifies `wakeup` when `take_in_changes` is due. Its owner runs `watcher`."""

    def __init__(
        self,
        settings: Settings,
        records: RecordOwners,
        places: Places,
        runtime: RuntimeFollower,
        wakeup: Wakeup,
    ) -> None:
        context = open_context()
        self._reader = UdevReader(context, records)
        self._records = records
        self._wakeup = wakeup
        self._next_scan = self._next_check = 0.0
        self.scanner = Scanner(self._reader, settings.kubelet_root, places)
        self.scans: Counter[str] = Counter()  # by cause
        self.udevd_expected = self._reader.udevd_expected()
        # Listening starts before the first scan, so that nothing falls between the two.
        self.events = UeventListener(context, wakeup.notify)
        self.watcher = DirectoryWatcher(settings.runtime_dir, self._on_path_change)
        self._settings = settings
        self._followers: dict[str, Any] = {}
        self._links: LinkListener | None = None
        self._runtime = runtime

    def reconfigure(self, needs: Needs, followers: Mapping[str, str], scan_every: float) -> None:
        """`followers` names, by role, what reads each helper's report."""
        self._scan_every, self._may_need_cdi = scan_every, needs.cdi
        self._questions = needs.questions
        self.scanner.adopt(needs)
        self._followers = {
            role: self._followers.get(role) or pkgutil.resolve_name(name)(self._settings)
            for role, name in followers.items()
        }
        if "net" in needs.subsystems and not self._links:
            self._links = LinkListener(self._on_link_change)
        self._scan("reload" if self.scans else "start")

    def close(self) -> None:
        self.events.close()
        if self._links:
            self._links.close()

    @property
    def next_deadline(self) -> float:
        inventory = self.scanner.inventory.next_deadline
        return min(self._next_check, self._next_scan, inventory or self._next_check)

    def take_in_changes(self) -> None:
        """Works for one short slice of time. Call it again at once while the scanner is busy."""
        scanner, now = self.scanner, time.monotonic()
        try:
            self._take_in_events(now)
        except EventsLost as lost:
            logger.warning("events may have been lost; scanning", reason=lost)
            scanner.inventory.events_were_lost(now)
            self._scan(lost.cause)
        if now >= self._next_scan and not scanner.inventory.busy:
            self._scan("timer")
        if scanner.paths_outdated:
            scanner.refresh_paths(lambda: self.watcher.watch(scanner.paths.interests))
        scanner.poll_if_due(now)
        followers = self._followers.items()
        scanner.take_reports({role: each.latest(self._questions) for role, each in followers})
        if self._may_need_cdi:
            scanner.take_cdi_support(self._runtime.latest(now))
        drift = scanner.inventory.drift
        scanner.work()
        if found := scanner.inventory.drift - drift:
            logger.warning("a scan found changes that no event told of", count=found)

    def _take_in_events(self, now: float) -> None:
        if now >= self._next_check:
            self._next_check = next_tick(_CHECK_MONITORS_EVERY, now)
            self.udevd_expected = self._reader.udevd_expected()
            self.events.check()
        paths = self.scanner.paths
        for event in self.events.drain():
            self.scanner.inventory.on_event(event, now)
            # A node can outlive its device, or be there before it.
            if event.from_udevd or not self.udevd_expected:
                if event.action == "add":
                    self.scanner.doubt_paths(paths.globs_for_new_device(event.paths))
                elif event.action == "remove":
                    self.scanner.doubt_paths(paths.globs_to(event.syspath))

    def _scan(self, cause: str) -> None:
        self.scans[cause] += 1
        self._next_scan = time.monotonic() + self._scan_every
        self._records.forget_the_removed()
        self.scanner.start_scan(counts_drift=cause == "timer")

    def _on_link_change(self) -> None:
        self.scanner.poll_soon()
        self._wakeup.notify()

    def _on_path_change(self, names: Set[str]) -> None:
        self.scanner.doubt_paths(self.scanner.paths.globs_through(names) if names else None)
        self._wakeup.notify()
