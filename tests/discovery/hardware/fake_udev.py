"""A kernel, and a udevd that lags behind it, as the inventory sees them."""

import itertools
from collections import deque
from dataclasses import dataclass, replace

from discovery.hardware.devices import Device
from discovery.hardware.inventory import Uevent


@dataclass(eq=False)
class Drive:
    uuid: str
    label: str


def syspath_of(slot):
    return f"/sys/devices/block/sda/sda{slot}"


class FakeUdev:
    """A DeviceReader. Events wait in `from_kernel` and `from_udevd` until somebody takes them."""

    def __init__(self):
        self.plugged = {}  # drives by syspath
        self.from_kernel, self.from_udevd = deque(), deque()
        self.reads = 0
        self._inodes = {}
        self._backlog = deque()
        self._records = {}  # by syspath: the inode of the device, and the drive as it was probed
        self._numbers = itertools.count(1)

    def plug(self, syspath, drive):
        self.plugged[syspath], self._inodes[syspath] = drive, next(self._numbers)
        self.announce(syspath, "add")

    def unplug(self, syspath):
        del self.plugged[syspath], self._inodes[syspath]
        self.announce(syspath, "remove")

    def announce(self, syspath, action="change"):
        event = Uevent(action, syspath, "block", next(self._numbers), from_udevd=False)
        self.from_kernel.append(event)
        self._backlog.append(event)

    def run_udevd(self, most=None):
        for _ in range(min(len(self._backlog), most or len(self._backlog))):
            event = self._backlog.popleft()
            self._records.pop(event.syspath, None)
            if event.action != "remove" and (drive := self.plugged.get(event.syspath)):
                self._records[event.syspath] = self._inodes[event.syspath], replace(drive)
            self.from_udevd.append(replace(event, from_udevd=True))

    def deliver(self, inventory, now):
        for queue in (self.from_kernel, self.from_udevd):
            while queue:
                inventory.on_event(queue.popleft(), now)

    def drop_events(self):
        self.from_kernel.clear()
        self.from_udevd.clear()

    def udevd_expected(self):
        return True

    def udevd_busy(self):
        return bool(self._backlog)

    def list(self, subsystem):
        return iter(sorted(self.plugged))

    def read(self, syspath):
        self.reads += 1
        if syspath not in self.plugged:
            return None
        name, inode = syspath.rpartition("/")[2], self._inodes[syspath]
        device = Device(syspath, "block", name, "partition", node=f"/dev/{name}", node_inode=inode)
        disk = Device(syspath.rpartition("/")[0], "block", "sda", "disk", node="/dev/sda")
        device = replace(device, whole=disk, function=f"part{name.removeprefix('sda')}")
        if (drive := self._probed(syspath)) is None:
            return device
        by_uuid, by_label = f"/dev/disk/by-partuuid/{drive.uuid}", f"/dev/by-label/{drive.label}"
        rivals = [path for path, (_, each) in self._records.items() if each.label == drive.label]
        return replace(
            device,
            links=(by_uuid, by_label),
            live_links=(by_uuid, by_label) if rivals[-1] == syspath else (by_uuid,),
            properties={
                "USEC_INITIALIZED": str(inode),
                "ID_PART_ENTRY_UUID": drive.uuid,
                "ID_PART_ENTRY_NAME": drive.label,
            },
        )

    def _probed(self, syspath):
        """Like the real reader, it ignores the record of a former device."""
        inode, drive = self._records.get(syspath, (0, None))
        return drive if inode == self._inodes.get(syspath) else None
