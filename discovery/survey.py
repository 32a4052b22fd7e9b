"""The inventory and the matched paths, brought up to date together and run through the rules."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from discovery.gpus import GpuReading
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Footprint, footprint, members_at
from discovery.hardware.host_use import HostUses
from discovery.hardware.sysfs import Ancestry, link_name
from discovery.inventory import Inventory
from discovery.model import Hardware
from discovery.rules.base import Needs
from discovery.rules.findings import Findings
from discovery.rules.ruleset import RuleSet
from discovery.sources.host_use import HostUseReader
from discovery.sources.paths import PathFinder, examine
from discovery.sources.udev import UdevReader

_SLICE = 0.005


class Survey:
    def __init__(self, rules: RuleSet, reader: UdevReader, kubelet_root: Path) -> None:
        self._reader = reader
        self._host_use_reader = HostUseReader(kubelet_root, reader.read)
        self.inventory = Inventory(reader, frozenset())
        self.poll_is_due = False
        self._gpus = GpuReading()
        self.adopt(rules)

    def adopt(self, rules: RuleSet, *, also: Needs | None = None) -> None:
        """The findings are of no use until a scan has finished."""
        needs = rules.needs | (also or Needs())
        self.rules = rules
        self._reader.attributes = needs.attributes
        self.inventory.want(needs.subsystems)
        self.paths = PathFinder(needs.globs, needs.handed_over)
        self.outdated_globs = set(needs.globs)
        self._is_watching = False
        # None until a rule asks, as only one that has matched a disk does.
        self.host_use: HostUses | None = None
        self._changed_globs: set[str] = set()
        self._all_changed = True

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.inventory.devices, self.paths.matches, self._host_use, self._gpus)

    @property
    def needs_udevd(self) -> bool:
        """Only udevd can tell of the signature of a disk that is on offer."""
        return self.rules.need_udevd or self.rules.findings.has_disks

    @property
    def paths_outdated(self) -> bool:
        return bool(self.outdated_globs) or not self._is_watching

    @property
    def busy(self) -> bool:
        return self.paths_outdated or self.poll_is_due or self.inventory.busy

    def start_scan(self, *, counts_drift: bool) -> None:
        self.doubt_paths()
        self._host_use_reader.forget()
        self.inventory.start_scan(counts_drift=counts_drift)

    def doubt_paths(self) -> None:
        self.outdated_globs.update(self.paths.matches)

    def refresh_paths(self, watch: Callable[[], bool] = lambda: False) -> None:
        """`watch` is called once the interests are known; True means that it missed some time."""
        globs, self.outdated_globs, self._is_watching = self.outdated_globs, set(), True
        self._changed_globs |= self.paths.refresh(globs)
        if watch():
            self.doubt_paths()
        for glob in globs:
            for syspath in (each for match in self.paths.matches[glob] for each in match.syspaths):
                if syspath not in self.inventory.devices:
                    self.inventory.follow(syspath, link_name(syspath, "subsystem"))

    def poll(self) -> None:
        """Look at what rules depend on and no uevent tells of."""
        self.poll_is_due = False
        for syspath in self.rules.findings.polled:
            device = self.inventory.devices.get(syspath)
            if (
                device
                and self._reader.read_attributes(syspath, device.subsystem) != device.attributes
            ):
                self.inventory.read_again(syspath)
        # A multipath disk gets no event when one of its controllers comes or goes.
        for syspath, device in self.inventory.devices.items():
            if "/nvme-subsystem/" in syspath and Ancestry(syspath).numa_node() != device.numa_node:
                self.inventory.read_again(syspath)
        self._read_host_use_again()

    def footprint_of(self, host_paths: Iterable[str]) -> Footprint:
        """What these lead to now, whether or not a rule wants it."""
        matches = list(filter(None, map(examine, host_paths)))
        readings = (self._reader.read(each) for match in matches for each in match.syspaths)
        devices = {device.syspath: device for device in readings if device}
        return footprint(each for match in matches for each in members_at(match, devices))

    def take_gpus(self, reading: GpuReading) -> None:
        if reading != self._gpus:
            self._gpus, self._all_changed = reading, True

    def work(self) -> None:
        """Read devices for one short slice of time."""
        now = time.monotonic()
        self.inventory.work(now, lambda: time.monotonic() < now + _SLICE)

    def findings(self) -> Findings:
        findings = self.rules.findings
        if self.inventory.changed or self._changed_globs or self._all_changed:
            # A disk must not be on offer for even a moment before we know of its use.
            arrived = filter(None, map(self.inventory.devices.get, self.inventory.changed))
            if any(map(_may_be_in_use, arrived)):
                self._read_host_use_again()
            changed = None if self._all_changed else self.inventory.changed | self._changed_globs
            self.rules.evaluate(self.hardware, changed)
            # A link may have changed between a device's reading and a rule's interest in it.
            self.poll_is_due |= findings.has_new_polls
            self.inventory.changed.clear()
            self._changed_globs.clear()
            self._all_changed = findings.has_new_polls = False
        return findings

    def scan_once(self) -> Findings:
        """For commands: one whole scan, with no events."""
        self.refresh_paths()
        self.inventory.start_scan(counts_drift=False)
        while not self.inventory.complete:
            self.work()
            if not self.inventory.busy and (deadline := self.inventory.next_deadline):
                time.sleep(max(deadline - time.monotonic(), 0))
        return self.findings()

    def _read_host_use_again(self) -> None:
        if self.host_use is not None and (uses := self._host_use_reader.read()) != self.host_use:
            self.host_use, self._all_changed = uses, True

    def _host_use(self) -> HostUses:
        if self.host_use is None:
            self.host_use = self._host_use_reader.read()
            self.inventory.listen_to(
                "block"
            )  # A rule may have matched only a node beside the disk.
        return self.host_use


def _may_be_in_use(device: Device) -> bool:
    """A blank disk is not, so its arrival need not wait for a look at all the others."""
    is_marked = device.properties.keys() & {"ID_FS_TYPE", "DM_MULTIPATH_DEVICE_PATH"}
    return device.reaches_disks and bool(device.subsystem != "block" or is_marked or device.backing)
