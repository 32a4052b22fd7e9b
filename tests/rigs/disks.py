"""Loop disks with a GPT, whose partitions are plugged and unplugged one at a time."""

import contextlib
import ctypes
import errno
import fcntl
import itertools
import os
import random
import stat
import struct
import uuid
import zlib
from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

_LOOP_CTL_ADD, _LOOP_CTL_REMOVE, _LOOP_CLR_FD, _BLKPG = 0x4C80, 0x4C81, 0x4C01, 0x1269
_ADD_PARTITION, _DELETE_PARTITION = 1, 2
_SECTOR = 512
_SLOTS = 128
_FIRST_SECTOR = 2048
PARTITION_SECTORS = 2048
_DISK_SECTORS = _FIRST_SECTOR + (_SLOTS + 1) * PARTITION_SECTORS
_LINUX_DATA = uuid.UUID("0fc63daf-8483-4772-8e79-3d69d8477de4")


def unusual_size():
    """For PARTITION_SECTORS, in a test that has a raw volume.

    Loop devices are the whole machine's. A devherd beside ours that cannot see the mount table
    would withhold every partition of that volume's size.
    """
    return random.SystemRandom().randrange(2056, 32768, 8)


def _unless_busy(action):
    """udevd holds a device open while it probes it."""
    try:
        action()
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True


class Partition:
    def __init__(self, disk, number, label, guid):
        self.disk, self.number, self.label, self.guid = disk, number, label, guid
        self.plugged = False
        self.first_sector = _FIRST_SECTOR + (number - 1) * PARTITION_SECTORS

    @property
    def node(self):
        return Path(f"{self.disk.node}p{self.number}")

    @property
    def syspath(self):
        return self.disk.syspath / self.node.name

    @property
    def device_number(self):
        return os.makedev(*map(int, (self.syspath / "dev").read_text().split(":")))

    @property
    def link(self):
        return Path(f"/dev/disk/by-partuuid/{self.guid}")

    def plug(self):
        self._tell_kernel(_ADD_PARTITION)
        self.plugged = True
        return self

    def unplug(self):
        wait_until(
            lambda: _unless_busy(lambda: self._tell_kernel(_DELETE_PARTITION)),
            f"{self.node} to be closed",
        )
        self.plugged = False

    def relabel(self, label, *, announce=True):
        """In place, as when the partition is open."""
        self.label = label
        self.disk.write_table()
        if announce:
            self.announce()

    def replace(self, label):
        """Other hardware at the same syspath."""
        self.unplug()
        return self.disk.plug(label, number=self.number)

    def replace_under_same_number(self, label):
        """Likewise, and if possible with the same device number, which names udevd's record.

        The kernel frees that number a moment after the removal, and anybody may then take it.
        """
        wanted = self.device_number
        self.unplug()
        successor = self.disk.create(label, number=self.number)
        attempts = itertools.count(1)

        def plugged():
            if successor.plugged:
                successor.unplug()
                return False
            return successor.plug().device_number == wanted or next(attempts) == 12

        wait_until(plugged, f"{self.node} to be replaced")
        return successor

    def renumber(self):
        """Replugs it once another has its device number. Returns the strangers that it plugged."""
        entry = Path("/sys/dev/block", (self.syspath / "dev").read_text().strip())
        old, strangers = self.device_number, []
        self.unplug()

        def is_taken():
            strangers.append(self.disk.plug(f"stranger{len(self.disk.partitions)}"))
            if strangers[-1].device_number > old:  # The kernel frees a number a moment late.
                strangers.pop().discard()
            return entry.exists()

        wait_until(is_taken, f"the number of {self.node} to be taken")
        self.plug()
        return strangers

    def plug_under(self, device_number):
        """Lower numbers that are free go to strangers."""

        def has_it():
            if (got := self.plug().device_number) != device_number:
                self.unplug()
            if got < device_number:
                self.disk.plug(f"stranger{len(self.disk.partitions)}")
            return self.plugged

        wait_until(has_it, f"{self.node} to get its number")

    def discard(self):
        self.unplug()
        del self.disk.partitions[self.number]

    def is_reached_by(self, answer):
        """Whether a container that is started with this Allocate answer gets this partition."""
        return os.stat(answer.devices[0].host_path).st_rdev == self.device_number

    def announce(self, action="change"):
        (self.syspath / "uevent").write_text(action)

    def read(self, length):
        """From the image, whatever has become of the device."""
        with self.disk.image.open("rb") as image:
            return os.pread(image.fileno(), length, self.first_sector * _SECTOR)

    def write(self, data):
        os.pwrite(self.disk.descriptor, data, self.first_sector * _SECTOR)
        os.fsync(self.disk.descriptor)

    def _tell_kernel(self, operation):
        extent = (self.first_sector * _SECTOR, PARTITION_SECTORS * _SECTOR, self.number)
        partition = ctypes.create_string_buffer(struct.pack("qqi132x", *extent))
        request = struct.pack("iiiP", operation, 0, len(partition), ctypes.addressof(partition))
        fcntl.ioctl(self.disk.descriptor, _BLKPG, request)


class Disk:
    def __init__(self, image):
        self.image = image
        self.partitions = {}
        self.descriptor = None
        self._guid = uuid.uuid4()
        with image.open("wb") as file:
            file.truncate(_DISK_SECTORS * _SECTOR)
        self.loop_number = new_loop_device()
        self._attach()

    @property
    def node(self):
        return Path(f"/dev/loop{self.loop_number}")

    @property
    def syspath(self):
        return Path("/sys/devices/virtual/block") / self.node.name

    def create(self, label, *, number=None, guid=None):
        """A partition in the table that the kernel has not been told of."""
        number = number or min(set(range(1, _SLOTS + 1)) - self.partitions.keys())
        self.partitions[number] = Partition(self, number, label, guid or uuid.uuid4())
        self.write_table()
        return self.partitions[number]

    def plug(self, label, **options):
        return self.create(label, **options).plug()

    def swap_kernel_names_with(self, other):
        plugged = [p for disk in (self, other) for p in disk.partitions.values() if p.plugged]
        self._detach()
        other._detach()
        self.loop_number, other.loop_number = other.loop_number, self.loop_number
        self._attach()
        other._attach()
        for partition in plugged:
            partition.plug()

    def attach_again(self):
        """To the kernel it is then another disk."""
        with self.detached():
            pass

    @contextlib.contextmanager
    def detached(self):
        """Its loop device is free meanwhile."""
        plugged = [partition for partition in self.partitions.values() if partition.plugged]
        self._detach()
        try:
            yield
        finally:
            self._attach()
            for partition in plugged:
                partition.plug()

    def close(self):
        self._detach()
        remove_loop_device(self.loop_number)

    def write_table(self):
        entries = bytearray(_SLOTS * 128)
        for partition in self.partitions.values():
            # A lone surrogate is how a label comes to be no valid UTF-8.
            name = partition.label.encode("utf-16-le", errors="surrogatepass")
            first, last = partition.first_sector, partition.first_sector + PARTITION_SECTORS - 1
            fields = (_LINUX_DATA.bytes_le, partition.guid.bytes_le, first, last, 0, name)
            struct.pack_into("<16s16sQQQ72s", entries, (partition.number - 1) * 128, *fields)

        def header(checksum):
            sectors = (1, _DISK_SECTORS - 1, _FIRST_SECTOR, _DISK_SECTORS - 34)
            table = (self._guid.bytes_le, 2, _SLOTS, 128, zlib.crc32(entries))
            return struct.pack(
                "<8sIII4x4Q16sQIII", b"EFI PART", 0x10000, 92, checksum, *sectors, *table
            )

        protective = struct.pack("<446x4xB3xII48x2s", 0xEE, 1, _DISK_SECTORS - 1, b"\x55\xaa")
        signed = header(zlib.crc32(header(0))).ljust(_SECTOR, b"\0")
        os.pwrite(self.descriptor, protective + signed + entries, 0)

    def _attach(self):
        major, minor = map(int, (self.syspath / "dev").read_text().split(":"))
        with contextlib.suppress(FileExistsError):
            os.mknod(self.node, stat.S_IFBLK | 0o600, os.makedev(major, minor))
        run("losetup", "--partscan", self.node, self.image)
        self.descriptor = os.open(self.node, os.O_RDWR)
        self.write_table()

    def _detach(self):
        """The table is wiped meanwhile, or a kernel with a GPT parser would plug everything."""
        for partition in self.partitions.values():
            if partition.plugged:
                partition.unplug()
        os.pwrite(self.descriptor, bytes(2 * _SECTOR), 0)
        os.fsync(self.descriptor)
        fcntl.ioctl(self.descriptor, _LOOP_CLR_FD)
        os.close(self.descriptor)
        wait_until(lambda: not (self.syspath / "loop").exists(), f"{self.node} to be detached")


def new_loop_device():
    """With a number far above any that the machine uses."""
    with open("/dev/loop-control", "rb") as control:
        while True:
            with contextlib.suppress(FileExistsError):
                return fcntl.ioctl(
                    control, _LOOP_CTL_ADD, random.SystemRandom().randrange(1000, 9999)
                )


def remove_loop_device(number):
    with open("/dev/loop-control", "rb") as control:
        wait_until(
            lambda: _unless_busy(lambda: fcntl.ioctl(control, _LOOP_CTL_REMOVE, number)),
            f"loop{number} to be closed",
        )
    for node in (Path(f"/dev/loop{number}"), *Path("/dev").glob(f"loop{number}p*")):
        node.unlink(missing_ok=True)
