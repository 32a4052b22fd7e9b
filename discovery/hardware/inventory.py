"""The devices of this node, kept true through events and scans. No I/O of its own.

An event only means "read this device again", except `remove`, which is believed at once. We hear
each event twice: from the kernel, and then from udevd once it has recorded the device. The
kernel's tells us of a removal sooner, and tells us when udevd's never comes.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from discovery.hardware.devices import ANY_WITH_A_NODE, Device

# sysfs can outlive `remove` for a moment.
_BELIEVE_REMOVAL_FOR = 0.5
_WAIT_FOR_UDEVD = 1.0
_WAIT_FOR_BUSY_UDEVD = 5.0
_LOOK_AT_BUSY_UDEVD_EVERY = 0.2
_REMEMBERED_EVENTS = 4096


@dataclass(frozen=True)
class Uevent:
    action: str
    syspath: str
    subsystem: str
    sequence: int
    from_udevd: bool
    former_syspath: str = ""  # of a device that was renamed
    has_node: bool = False
    paths: tuple[str, ...] = ()  # its node and links


class DeviceReader(Protocol):
    def udevd_expected(self) -> bool: ...

    def udevd_busy(self) -> bool: ...

    def list(self, subsystem: str) -> Iterator[str]: ...

    def read(self, syspath: str) -> Device | None:
        """None if it is gone."""


@dataclass
class _Wait:
    since: float
    until: float
    sequence: int = 0
    for_event: bool = False  # udevd owes us one
    longest: float = _WAIT_FOR_BUSY_UDEVD


class Inventory:
    def __init__(self, reader: DeviceReader, subsystems: frozenset[str]) -> None:
        self.devices: dict[str, Device] = {}
        self._changed: set[str] = set()
        self.drift = 0  # changes that only a periodic scan found
        self.deaf = False
        self._reader = reader
        self._scanned = subsystems
        self._followed = set(subsystems)
        self._heard_udevd_at = float("-inf")
        self._heard_anything = False
        self._to_read: dict[str, None] = {}
        self._waiting: dict[str, _Wait] = {}
        self._scan: Iterator[str] | None = None
        self._scan_counts_drift = False
        self._suspects: set[str] = set()
        self._announced: OrderedDict[str, int] = OrderedDict()  # by the kernel
        self._processed: OrderedDict[str, int] = OrderedDict()
        self._with_link: dict[str, set[str]] = {}  # by link
        self._outbid: set[str] = set()  # devices with a link that leads elsewhere

    @property
    def busy(self) -> bool:
        return bool(self._to_read or self._suspects) or self._scan is not None

    @property
    def complete(self) -> bool:
        return not self.busy and not self._waiting

    @property
    def next_deadline(self) -> float | None:
        return min((wait.until for wait in self._waiting.values()), default=None)

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def take_changes(self) -> set[str]:
        """The syspaths of the devices that have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def beside(self, others: Mapping[str, Device]) -> dict[str, Device]:
        """Its devices, and those of `others` that it does not look for."""
        return {
            syspath: device
            for syspath, device in others.items()
            if device.subsystem not in self._scanned
            and not (device.node and ANY_WITH_A_NODE in self._scanned)
        } | self.devices

    def want(self, subsystems: frozenset[str]) -> None:
        """From the next scan on. Devices that are known already stay up to date."""
        self._scanned = subsystems
        self._followed |= subsystems

    def listen_to(self, subsystem: str) -> None:
        """Take in its events, although no scan lists it."""
        self._followed.add(subsystem)

    def follow(self, syspath: str, subsystem: str) -> None:
        """Keep a device that a path leads to, although no rule asks for its whole subsystem."""
        self.listen_to(subsystem)
        if syspath not in self.devices and syspath not in self._waiting:
            self._to_read[syspath] = None

    def read_again(self, syspath: str) -> None:
        self._to_read[syspath] = None

    def start_scan(self, *, counts_drift: bool) -> None:
        self._scan_counts_drift = counts_drift and self._scan is None
        self._scan = self._everything()

    def events_were_lost(self, now: float) -> None:
        for wait in self._waiting.values():
            wait.until, wait.for_event = now, False
        self.start_scan(counts_drift=False)

    def on_event(self, event: Uevent, now: float) -> None:
        self._heard_anything = True
        if event.from_udevd or (self.deaf and not self._reader.udevd_expected()):
            self._heard_udevd_at, self.deaf = now, False
        is_wanted = event.has_node and ANY_WITH_A_NODE in self._followed
        if not is_wanted and event.subsystem not in self._followed:
            return
        syspath = event.syspath
        self._suspects.discard(syspath)
        wait = self._waiting.get(syspath)
        if event.from_udevd:
            _remember(self._processed, syspath, event.sequence)
            if wait and wait.sequence > event.sequence:
                return  # udevd has yet to catch up with the kernel.
            latest = self._announced.get(syspath, 0)
            if event.action == "change" and latest > event.sequence and not wait:
                # It has outlasted our patience with a storm. A reading now and then will do.
                until = now + _LOOK_AT_BUSY_UDEVD_EVERY
                self._wait(syspath, _Wait(now, until, latest, longest=0))
                return
        elif 0 < event.sequence <= self._processed.get(syspath, 0):
            return
        else:
            _remember(self._announced, syspath, event.sequence)
        if event.former_syspath:
            self._store(event.former_syspath, None)
        if event.action == "remove":
            self._store(syspath, None)
            self._wait(syspath, _Wait(now, now + _BELIEVE_REMOVAL_FOR, event.sequence))
        elif event.from_udevd or not self._reader.udevd_expected():
            self._waiting.pop(syspath, None)
            self._to_read[syspath] = None
        elif wait and wait.for_event:
            wait.sequence = event.sequence  # The deadline stays, so a storm cannot put it off.
        else:
            self._wait(syspath, _Wait(now, now + _WAIT_FOR_UDEVD, event.sequence, for_event=True))
        if event.from_udevd:  # It may have passed on links that we never saw this device take.
            self._to_read.update(dict.fromkeys(self._outbid))

    def work(self, now: float, has_time: Callable[[], bool]) -> None:
        """Read what is due. Call it after taking in the events that have arrived."""
        self._count_drift()
        self._end_waits(now)
        # They take turns, so that neither a storm nor a scan can hold up the other.
        while (self._to_read or self._scan is not None) and has_time():
            if self._to_read:
                syspath = next(iter(self._to_read))
                del self._to_read[syspath]
                self._refresh(syspath, now)
            if self._scan is not None:
                scanned = next(self._scan, None)
                if scanned is None:
                    self._scan = None
                else:
                    self._scan_one(scanned, now)

    def _scan_one(self, syspath: str, now: float) -> None:
        before = self.devices.get(syspath)
        if self._refresh(syspath, now) and self._scan_counts_drift:
            after = self.devices.get(syspath)
            # No event is owed for a change of attributes alone.
            if not (before and after and replace(before, attributes=after.attributes) == after):
                self._suspects.add(syspath)  # Its event may be on its way.

    def _everything(self) -> Iterator[str]:
        unseen = set(self.devices)
        for subsystem in sorted(self._scanned):
            for syspath in self._reader.list(subsystem):
                unseen.discard(syspath)
                yield syspath
        yield from unseen

    def _count_drift(self) -> None:
        self.drift += len(self._suspects)
        self.deaf |= bool(self._suspects) and not self._heard_anything
        self._suspects.clear()

    def _wait(self, syspath: str, wait: _Wait) -> None:
        self._to_read.pop(syspath, None)
        self._waiting[syspath] = wait

    def _end_waits(self, now: float) -> None:
        due = [(syspath, wait) for syspath, wait in self._waiting.items() if wait.until <= now]
        udevd_busy = bool(due) and self._reader.udevd_busy()
        for syspath, wait in due:
            if udevd_busy and now < wait.since + wait.longest:
                wait.until = now + _LOOK_AT_BUSY_UDEVD_EVERY
                continue
            del self._waiting[syspath]
            self.deaf |= wait.for_event and self._heard_udevd_at < wait.since
            self._store(syspath, self._reader.read(syspath))

    def _refresh(self, syspath: str, now: float) -> bool:
        if syspath in self._waiting:
            return False
        device = self._reader.read(syspath)
        is_new = syspath not in self.devices and syspath not in self._processed
        if device and is_new and not _has_record(device) and self._reader.udevd_busy():
            self._wait(syspath, _Wait(now, now + _LOOK_AT_BUSY_UDEVD_EVERY))
            return False
        return self._store(syspath, device)

    def _store(self, syspath: str, device: Device | None) -> bool:
        before = self.devices.get(syspath)
        if device == before:
            return False
        if device is None:
            del self.devices[syspath]
        else:
            self.devices[syspath] = device
        self._changed.add(syspath)
        self._outbid.discard(syspath)
        if device and device.node_inode and device.live_links != device.links:
            self._outbid.add(syspath)
        had, has = (set(each.links) if each else set() for each in (before, device))
        for link in had ^ has:
            self._with_link.setdefault(link, set()).symmetric_difference_update({syspath})
        had_live, has_live = (set(each.live_links) if each else set() for each in (before, device))
        for link in sorted((had ^ has) | (had_live ^ has_live)):
            self._look_at_others_with(link, syspath, has_arrived=link in has - had)
        return True

    def _look_at_others_with(self, link: str, syspath: str, *, has_arrived: bool) -> None:
        """udevd moves a contested link with no event for the device that loses or gains it."""
        others = sorted(self._with_link.get(link, set()) - {syspath})
        if not self._with_link.get(link):
            self._with_link.pop(link, None)
        self._to_read.update(dict.fromkeys(others))
        # A lone one may be this very device under its former name, its removal unheard. Read
        # any later, it would be on offer twice meanwhile.
        if has_arrived and len(others) == 1:
            self._store(others[0], self._reader.read(others[0]))


def _has_record(device: Device) -> bool:
    """Whether udevd has processed it."""
    return "USEC_INITIALIZED" in device.properties


def _remember(recent: OrderedDict[str, int], key: str, value: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED_EVENTS:
        recent.popitem(last=False)
