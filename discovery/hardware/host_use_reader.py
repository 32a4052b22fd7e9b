"""Which disks the host is using. This works from inside a container too.

The host's mount table is the best witness, but a container sees it only if it shares the host's
process IDs or has its /proc/1 at /host/proc/1. sysfs shows most uses from anywhere, but not whose
they are: a pod that mounts its own disk looks the same.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from chassis.files import inode_of, list_directory
from chassis.process.mounts import MountEntry, read_mounts
from chassis.text import from_device
from discovery.hardware.devices import Device
from discovery.hardware.host_use import HostUse, HostUses
from discovery.hardware.probes import Probes
from discovery.hardware.records import RECORDS
from discovery.hardware.signatures import Signature, Signatures, luks_signature
from discovery.hardware.sysfs import BLOCK, read_attribute
from discovery.hardware.volumes import volume_mapped_at

_INITS = (Path("/proc/1"), Path("/host/proc/1"))
WITNESSES = (Path("/proc/self"), *_INITS)  # whose mount tables we read
# These name each device that they have mounted under /sys/fs.
_REGISTERING = ("ext4", "xfs", "f2fs", "erofs", "nilfs2")
_TRACEABLE = (*_REGISTERING, "ext2", "ext3", "btrfs")
# Most disks are of these kinds, so it is quicker to ask the others what they hold.
_HOLDS_NO_DISK = re.compile(r"(sd|vd|xvd)[a-z]+\d*$|(loop|nvme|mmcblk|nbd|rbd|ram|zram|sr)\d")
_ROOT_PID_NAMESPACE = "pid:[4026531836]"
_TO_BE_SURE = "to be sure, mount its /proc/1 at /host/proc/1"
_TO_READ = "mount the host's /run/udev, or let devherd read the disk"

_Found = Iterator[tuple[str, HostUse]]  # by kernel name


class HostUseReader:
    """Called often, so it reads again only what can change with no other sign."""

    def __init__(self, kubelet_root: Path, read_device: Callable[[str], Device | None]) -> None:
        self._kubelet_root = kubelet_root
        self._read_device = read_device
        self._signatures = Signatures()
        self.probes = Probes()
        self._sees_host = False
        self._numbers: dict[tuple[str, int], str] = {}  # by kernel name and sysfs inode
        self._used: dict[tuple[str, int, HostUse], Device | None] = {}
        self._uses: HostUses | None = None

    def read(self, placed: Set[str]) -> HostUses:
        """`placed` are the PersistentVolumes whose disk we know."""
        disks, self._sees_host = self._disks(), _sees_hosts_mounts()
        found = [*self._mounted(disks), *_of_loops(disks, placed), *self._of_each(disks)]
        keys = [(name, inode_of(f"{BLOCK}/{name}"), use) for name, use in found if name in disks]
        used = {
            key: self._used.get(key) or self._read_device(os.path.realpath(f"{BLOCK}/{key[0]}"))
            for key in keys
        }
        if self._uses is None or used != self._used:
            self._uses = HostUses((device, use) for (*_, use), device in used.items() if device)
        self._used = used
        return self._uses

    def with_signatures_read(self, uses: Iterable[HostUse]) -> Iterator[HostUse]:
        for use in uses:
            if not (name := use.unread):
                yield use
            elif found := self._by_signature(name, self.probes.signature_of(name)):
                yield replace(found, of=use.of)

    def forget(self) -> None:
        """The disks that are in use are read again next time."""
        self._used, self._uses = {}, None

    def _disks(self) -> dict[str, str]:
        """Device numbers by kernel name."""
        try:
            with os.scandir(BLOCK) as entries:
                keys = sorted((entry.name, entry.inode()) for entry in entries)
        except OSError:
            keys = []
        self._numbers = {
            key: self._numbers.get(key) or read_attribute(f"{BLOCK}/{key[0]}", "dev") or ""
            for key in keys
        }
        return {name: number for (name, _), number in self._numbers.items()}

    def _mounted(self, disks: dict[str, str]) -> _Found:
        names = {number: name for name, number in disks.items()}
        uses: dict[str, str] = {}
        for table in _mount_tables():
            of_dev = {each.device_number for each in table if each.point == "/dev"}
            for mount in table:
                is_of_dev = mount.file_system == "devtmpfs" or mount.device_number in of_dev
                if not (is_of_dev or mount.device_number in names or "/dev/" in mount.device):
                    continue  # Most are of no disk.
                point = from_device(mount.point)
                if is_of_dev:
                    # The kubelet bind-mounts the node of a raw block volume.
                    if mount.source != "/" and not point.startswith("/dev/"):
                        name = _disk_at(f"/dev{mount.source}", names)
                        reason = f"the host uses {name} as a raw block volume, at {point}"
                        yield name, HostUse(reason, True, volume=volume_mapped_at(point))
                # With mount propagation, a pod's own mount shows below the pod's directory.
                elif not self._is_a_pods_own(mount):
                    # btrfs hides its numbers.
                    for source in re.split(r":(?=/dev/)", mount.device):  # bcachefs has several.
                        is_numbered = source == mount.device and mount.device_number in names
                        name = (
                            names[mount.device_number] if is_numbered else _disk_at(source, names)
                        )
                        uses.setdefault(name, f"has {name} mounted at {point}")
        for name in _swap_names():
            uses.setdefault(name, f"swaps on {name}")
        for name, reason in uses.items():
            yield name, HostUse(f"the host {reason}", is_certain=True)

    def _is_a_pods_own(self, mount: MountEntry) -> bool:
        return mount.point.startswith(f"{self._kubelet_root}/pods/") and not re.search(
            r"/volumes/kubernetes\.io~(?!empty-dir/)[^/]+/[^/]+(/mount)?$", mount.point
        )

    def _of_each(self, disks: dict[str, str]) -> _Found:
        registered, has_records = registered_names(), os.path.isdir(RECORDS)
        for holder, name in holders_among(disks):
            yield name, _held_by(holder, name)
        for name, signature in self._signatures.of(disks):
            if name in registered:
                yield name, HostUse(f"the host has {name} mounted ({registered[name]})", False)
            if not has_records:
                yield name, HostUse("", False, is_stacked=True, unread=name)
            elif use := self._by_signature(name, signature):
                yield name, use

    def _by_signature(self, name: str, signature: Signature) -> HostUse | None:
        """An exclusive open would tell more, but could fail the host's own."""
        if signature.failure:
            reason = f"cannot tell whether the host uses {name} ({signature.failure}); {_TO_READ}"
            return HostUse(reason, True, is_presumed=True)
        if signature.member_of:
            reason = f"the host may use {name} in {signature.member_of}, going by its signature"
            return HostUse(reason, False, signature.key, is_stacked=True)
        if signature.is_file_system and signature.type not in _TRACEABLE and not self._sees_host:
            reason = f"the host may have {name} mounted ({signature.type}); {_TO_BE_SURE}"
            return HostUse(reason, False)
        return None


def mapped_volumes() -> Iterator[tuple[str, str, str]]:
    """Each raw volume that the kubelet has given to a pod: its name, the pod's UID and the node."""
    for mount in (each for table in _mount_tables() for each in table):
        if volume := volume_mapped_at(mount.point):
            yield volume, os.path.basename(mount.point), f"/dev{mount.source}"


def _mount_tables() -> Iterator[list[MountEntry]]:
    for process in WITNESSES:
        try:
            yield read_mounts(process)
        except OSError:
            continue


def _disk_at(path: str, names: dict[str, str]) -> str:
    """The kernel's name for the disk at a path, if we can tell. `names` are by device number."""
    if not path.startswith("/dev/"):
        return ""
    try:
        status = os.stat(path)
    except OSError:  # We may not have the host's /dev.
        return path.removeprefix("/dev/").replace("/", "!")
    number = f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
    return names.get(number, "") if stat.S_ISBLK(status.st_mode) else ""


def _of_loops(disks: dict[str, str], placed: Set[str]) -> _Found:
    """A loop device on a disk is no holder of it. The kubelet keeps one on each raw volume."""
    names = {number: name for name, number in disks.items()}
    for loop in filter(re.compile(r"loop\d+").fullmatch, disks):
        file = read_attribute(f"{BLOCK}/{loop}", "loop/backing_file") or ""
        if name := _disk_at(file, names):
            yield name, HostUse(f"the host uses {name} in {loop}", False)
        elif volume := volume_mapped_at(file):
            yield loop, HostUse(f"the kubelet holds a raw block volume open with {loop}", True)
            if volume not in placed and not _sees_hosts_mounts():
                yield from _as_large_as(loop, disks)


def _as_large_as(loop: str, disks: dict[str, str]) -> _Found:
    size = read_attribute(f"{BLOCK}/{loop}", "size")
    for name in disks:
        if read_attribute(f"{BLOCK}/{name}", "size") == size:
            reason = f"the host may use {name} as a raw block volume, going by its size"
            yield name, HostUse(f"{reason}; {_TO_BE_SURE}", False)


def _sees_hosts_mounts() -> bool:
    try:
        shares_pids = os.readlink("/proc/self/ns/pid") == _ROOT_PID_NAMESPACE
    except OSError:
        shares_pids = False
    return any(os.access(init / "mountinfo", os.R_OK) for init in _INITS[not shares_pids :])


def _swap_names() -> list[str]:
    """The list is the same in every namespace, but a path in it may be from another's root."""
    try:
        rows = [line.split() for line in Path("/proc/swaps").read_bytes().splitlines()[1:]]
    except OSError:
        return []
    return [os.path.basename(os.fsdecode(row[0])) for row in rows if b"partition" in row]


def registered_names() -> dict[str, str]:
    names = {name: kind for kind in _REGISTERING for name in list_directory(f"/sys/fs/{kind}")}
    for volume in list_directory("/sys/fs/btrfs"):
        names |= dict.fromkeys(list_directory(f"/sys/fs/btrfs/{volume}/devices"), "btrfs")
    return names


def holders_among(disks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each with a disk that it is built on, by their kernel names."""
    for holder in filterfalse(_HOLDS_NO_DISK.match, disks):
        for name in list_directory(f"{BLOCK}/{holder}/slaves"):
            yield holder, name


def _held_by(holder: str, name: str) -> HostUse:
    volume = read_attribute(f"{BLOCK}/{holder}", "dm/name") or holder
    uuid = read_attribute(f"{BLOCK}/{holder}", "dm/uuid") or ""
    if holder.startswith("md"):
        volume = f"RAID ({holder})"
    elif uuid.startswith("LVM-"):
        volume = f"LVM ({volume})"
    # A mapping outlives the container that opened it. It is no more than its signature says.
    luks = re.match(r"CRYPT-LUKS\d-([0-9a-f]{32})", uuid)
    signature = luks_signature(luks[1]) if luks else ""
    return HostUse(f"the host uses {name} in {volume}", False, signature, is_stacked=True)
