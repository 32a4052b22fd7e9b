"""The inventory and the matched paths, brought up to date together and run through the rules."""

import time
from collections.abc import Callable

from discovery.inventory import Inventory
from discovery.model import Hardware
from discovery.rules.ruleset import Findings, RuleSet
from discovery.sources.paths import PathFinder
from discovery.sources.sysfs import link_name
from discovery.sources.udev import UdevReader

_SLICE = 0.005


class Survey:
    def __init__(self, rules: RuleSet, reader: UdevReader) -> None:
        self.rules = rules
        self._reader = reader
        self.inventory = Inventory(reader, rules.needs.subsystems)
        self.paths = PathFinder(rules.needs.globs)
        self.paths_outdated = True
        self.poll_is_due = False
        self._changed_globs: set[str] = set()
        self._findings: Findings | None = None

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.inventory.devices, self.paths.matches)

    @property
    def busy(self) -> bool:
        return self.paths_outdated or self.poll_is_due or self.inventory.busy

    def refresh_paths(self, watch: Callable[[], bool] = lambda: False) -> None:
        """`watch` is called once the interests are known; True means that it missed some time."""
        self._changed_globs |= self.paths.refresh()
        self.paths_outdated = watch()
        for matches in self.paths.matches.values():
            for match in matches:
                if match.syspath and match.syspath not in self.inventory.devices:
                    self.inventory.follow(match.syspath, link_name(match.syspath, "subsystem"))

    def poll(self) -> None:
        """Look at the attributes that rules depend on and no uevent tells of."""
        self.poll_is_due = False
        for syspath in self._findings.polled if self._findings else ():
            device = self.inventory.devices.get(syspath)
            if (
                device
                and self._reader.read_attributes(syspath, device.subsystem) != device.attributes
            ):
                self.inventory.read_again(syspath)

    def work(self) -> None:
        """Read devices for one short slice of time."""
        now = time.monotonic()
        self.inventory.work(now, lambda: time.monotonic() < now + _SLICE)

    def findings(self) -> Findings:
        changed = self.inventory.changed | self._changed_globs
        if self._findings is None or changed:
            polled = self._findings.polled if self._findings else set()
            self._findings = self.rules.evaluate(self.hardware, changed if self._findings else None)
            # A link may have changed between a device's reading and a rule's interest in it.
            self.poll_is_due |= not self._findings.polled <= polled
            self.inventory.changed.clear()
            self._changed_globs.clear()
        return self._findings

    def scan_once(self) -> Findings:
        """For commands: one whole scan, with no events."""
        self.refresh_paths()
        self.inventory.start_scan(counts_drift=False)
        while not self.inventory.complete:
            self.work()
            if not self.inventory.busy and (deadline := self.inventory.next_deadline):
                time.sleep(max(deadline - time.monotonic(), 0))
        return self.findings()
