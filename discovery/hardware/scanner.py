"""The inventory and the matched paths, brought up to date together."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path

from chassis.kubelet.runtime import CdiSupport
from chassis.process.wakeup import next_tick
from chassis.state.volumes import Volume
from chassis.text import from_device
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Footprint, footprint, members_at
from discovery.hardware.host_use import HostUse, HostUses
from discovery.hardware.host_use_reader import HostUseReader
from discovery.hardware.host_use_signs import HostUseSigns
from discovery.hardware.identity import Places
from discovery.hardware.inventory import Inventory
from discovery.hardware.nic_use import NicUseReader
from discovery.hardware.paths import PathFinder, examine
from discovery.hardware.sysfs import Ancestry, link_name
from discovery.hardware.udev import UdevReader
from discovery.hardware.view import Hardware, Needs
from discovery.hardware.volume_disks import LinkedDisks
from discovery.hardware.volumes import VolumeFinder, Volumes

_SLICE = 0.005
_LONGEST_SLICE = 0.25
_POLL_EVERY = 1.0


class Scanner:
    def __init__(
        self, reader: UdevReader, kubelet_root: Path, places: Places | None = None
    ) -> None:
        self._reader = reader
        self._host_use_reader = HostUseReader(kubelet_root, reader.read)
        self._host_use_signs = HostUseSigns()
        self.inventory = Inventory(reader, frozenset())
        self._polled: Set[str] = frozenset()
        self._poll_at = self._left_busy_at = 0.0
        self._reports: Mapping[str, object] = {}
        self._cdi_support = CdiSupport()
        self.needs_volumes = False  # until a rule asks, as only one that has matched a disk does
        self._volume_finder = VolumeFinder(self._read_disk, {} if places is None else places)
        self._volumes = Volumes()
        self.adopt(Needs())

    def adopt(self, needs: Needs) -> None:
        """`hardware` is of no use until a scan has finished."""
        self._reader.attributes = needs.attributes
        self._offers_volumes = needs.volumes
        self.inventory.want(needs.subsystems)
        self.paths = PathFinder(needs.globs, needs.handed_over)
        self._outdated_globs = set(needs.globs)
        self._is_watching = False
        # None until a rule asks, as only one that has matched a disk does.
        self.host_use: HostUses | None = None
        self._nic_use_reader: NicUseReader | None = None  # likewise, for a PCI function
        self._host_use_reader.probes.want_none()
        self._changed_globs: set[str] = set()
        self._all_changed = True

    @property
    def hardware(self) -> Hardware:
        devices, matches = self.inventory.devices, self.paths.matches
        uses = self._host_use, self._volumes_for_rules, self._nic_uses
        return Hardware(devices, matches, *uses, self._reports, self._cdi_support)

    @property
    def known_volumes(self) -> Mapping[str, Volume]:
        return self._volumes.by_name

    @property
    def volume_disks(self) -> Mapping[str, LinkedDisks]:
        return self._volume_finder.disks

    @property
    def contested_links(self) -> Set[str]:
        return self._volumes.contested_links

    @property
    def volume_faults(self) -> Mapping[str, str]:
        return self._volume_finder.faults

    @property
    def paths_outdated(self) -> bool:
        return bool(self._outdated_globs) or not self._is_watching

    @property
    def busy(self) -> bool:
        return self.paths_outdated or not self._poll_at or self.inventory.busy

    @property
    def has_changes(self) -> bool:
        return self._all_changed or bool(self._changed_globs) or self.inventory.has_changes

    def start_scan(self, *, counts_drift: bool) -> None:
        self.doubt_paths()
        self._host_use_reader.forget()
        self._host_use_signs.forget()
        self._volume_finder.forget()
        self.inventory.start_scan(counts_drift=counts_drift)

    def doubt_paths(self, globs: Iterable[str] | None = None) -> None:
        self._outdated_globs.update(self.paths.matches if globs is None else globs)

    def refresh_paths(self, watch: Callable[[], bool] = lambda: False) -> None:
        """`watch` is called once the interests are known; True means that it missed some time."""
        globs, self._outdated_globs, self._is_watching = self._outdated_globs, set(), True
        self._changed_globs |= self.paths.refresh(globs)
        if watch():
            self.doubt_paths()
        for glob in globs:
            for syspath in (each for match in self.paths.matches[glob] for each in match.syspaths):
                if syspath not in self.inventory.devices:
                    self.inventory.follow(syspath, link_name(syspath, "subsystem"))

    def keep_polling(self, syspaths: Set[str]) -> None:
        if not syspaths <= self._polled:
            self.poll_soon()  # A link may have changed since its device was read.
        self._polled = syspaths

    def poll_soon(self) -> None:
        self._poll_at = 0.0

    def poll_if_due(self, now: float) -> None:
        """Look at what rules depend on and no uevent tells of."""
        if now < self._poll_at:
            return
        self._poll_at = next_tick(_POLL_EVERY, now)
        for syspath in self._polled:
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
        self._find_volumes()
        if self.host_use is not None and self._host_use_signs.call_for_reading(now):
            self._read_host_use_again()
        self._read_nic_use_again()
        self._all_changed |= self._host_use_reader.probes.refresh()

    def footprint_of(self, host_paths: Iterable[str]) -> Footprint:
        """What these lead to now, whether or not a rule wants it."""
        matches = list(filter(None, map(examine, host_paths)))
        readings = (self._reader.read(each) for match in matches for each in match.syspaths)
        devices = {device.syspath: device for device in readings if device}
        return footprint(each for match in matches for each in members_at(match, devices))

    def device_numbered(self, is_block: bool, number: int) -> Device | None:
        """Whether or not a rule wants it."""
        if not (syspath := _syspath_of("block" if is_block else "char", number)):
            return None
        return self.inventory.devices.get(syspath) or self._reader.read(syspath)

    def take_cdi_support(self, support: CdiSupport) -> None:
        if support != self._cdi_support:
            self._cdi_support, self._all_changed = support, True

    def take_volumes(self, known: Volumes) -> None:
        self._volumes = known
        self._all_changed |= self.needs_volumes
        self._find_volumes()
        self._read_host_use_again()  # A volume is made on the strength of what we say next.

    def take_reports(self, reports: Mapping[str, object]) -> None:
        if reports != self._reports:
            self._reports, self._all_changed = reports, True

    def work(self) -> None:
        """Read devices for one short slice of time."""
        now = time.monotonic()
        # With a backlog, the rules are not to be run anew after every few devices.
        pause = now - self._left_busy_at if self._left_busy_at else 0.0
        until = now + min(max(pause, _SLICE), _LONGEST_SLICE)
        self.inventory.work(now, lambda: time.monotonic() < until)
        self._left_busy_at = time.monotonic() if self.inventory.busy else 0.0

    def take_changes(self) -> Set[str] | None:
        """The syspaths and globs that have changed since the last call. None means everything."""
        syspaths = self.inventory.take_changes()
        # A disk must not be on offer for even a moment before we know of its use.
        if syspaths:
            self._find_volumes()
        if any(map(_may_be_in_use, filter(None, map(self.inventory.devices.get, syspaths)))):
            self._read_host_use_again()
        if any("/net/" in each and "/virtual/" not in each for each in syspaths):
            self._read_nic_use_again(anyway=True)
        changed = None if self._all_changed else syspaths | self._changed_globs
        self._changed_globs, self._all_changed = set(), False
        return changed

    def scan_once(self) -> None:
        """For commands: one whole scan, with no events."""
        self.refresh_paths()
        self.inventory.start_scan(counts_drift=False)
        while not self.inventory.complete:
            self.work()
            if not self.inventory.busy and (deadline := self.inventory.next_deadline):
                time.sleep(max(deadline - time.monotonic(), 0))

    def _read_disk(self, number: int) -> Device | None:
        """As it is now, where the inventory may be an event behind."""
        return self._reader.read(syspath) if (syspath := _syspath_of("block", number)) else None

    def _find_volumes(self) -> None:
        before, finder = self._volumes, self._volume_finder
        if before.by_name or self._offers_volumes or finder.placed:
            found = finder.look(before, self.inventory.devices.values())
            self._volumes, self._all_changed = found, self._all_changed or found != before
        for disk in (disk for each in finder.disks.values() for disk in each.own):
            self.inventory.follow(disk.syspath, "block")  # Its rule may have gone.

    def _volumes_for_rules(self) -> Volumes:
        self.needs_volumes = True
        return self._volumes

    def _read_host_use_again(self) -> None:
        if self.host_use is not None and (uses := self._read_host_use()) != self.host_use:
            self.host_use, self._all_changed = uses, True

    def _read_host_use(self) -> HostUses:
        return self._host_use_reader.read(self._volume_finder.placed)

    def _nic_uses(self) -> Mapping[str, HostUse]:
        self._nic_use_reader = self._nic_use_reader or NicUseReader()
        return self._nic_use_reader.uses

    def _read_nic_use_again(self, *, anyway: bool = False) -> None:
        if self._nic_use_reader and self._nic_use_reader.refresh(anyway=anyway):
            self._all_changed = True

    def _host_use(self, unit: Footprint) -> Iterable[HostUse]:
        if self.host_use is None:
            self.host_use = self._read_host_use()
            # A rule may have matched only a node beside the disk.
            self.inventory.listen_to("block")
        return self._host_use_reader.with_signatures_read(self.host_use.touching(unit))


def _syspath_of(kind: str, number: int) -> str:
    entry = f"/sys/dev/{kind}/{os.major(number)}:{os.minor(number)}"
    return from_device(os.path.realpath(entry)) if os.path.exists(entry) else ""


def _may_be_in_use(device: Device) -> bool:
    """A blank disk is not, so its arrival need not wait for a look at all the others."""
    is_marked = device.properties.keys() & {"ID_FS_TYPE", "DM_MULTIPATH_DEVICE_PATH"}
    return device.reaches_disks and bool(device.subsystem != "block" or is_marked or device.backing)
