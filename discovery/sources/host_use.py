"""Which disks the host is using. This works from inside a container too.

The host's mount table is the best witness, but a container sees it only if it shares the host's
process IDs or has its /proc/1 at /host/proc/1. sysfs shows most uses from anywhere, but not whose
they are: a pod that mounts its own disk looks the same.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from chassis.files import list_directory
from chassis.mounts import MountEntry, read_mounts
from chassis.text import from_device
from discovery.model import HostUse
from discovery.sources.sysfs import read_attribute

_BLOCK = "/sys/class/block"
_INITS = (Path("/proc/1"), Path("/host/proc/1"))
# These name each device that they have mounted under /sys/fs.
_REGISTERING = ("ext4", "xfs", "f2fs", "erofs", "nilfs2")
_TRACEABLE = (*_REGISTERING, "ext2", "ext3", "btrfs")
# A member has no holder while it is inactive or still empty, and in ZFS it never has.
_MEMBERS = {"LVM2_member": "LVM", "linux_raid_member": "RAID", "zfs_member": "a ZFS pool"}
_SIGNATURE = re.compile(rb"^E:ID_FS_(USAGE|TYPE)=(.*)$", re.MULTILINE)
_ROOT_PID_NAMESPACE = "pid:[4026531836]"


def read_host_use(kubelet_root: Path) -> dict[str, HostUse]:
    """By syspath."""
    mounts = list(_host_mounts(kubelet_root))
    by_number = {mount.device_number: mount for mount in reversed(mounts)}
    by_node = {mount.device: mount for mount in reversed(mounts)}  # btrfs hides its numbers.
    swaps, registered, sees_host = _swap_names(), _registered_names(), _sees_hosts_mounts()
    uses = {}
    for name in list_directory(_BLOCK):
        entry = f"{_BLOCK}/{name}"
        number = read_attribute(entry, "dev") or ""
        if mount := by_number.get(number) or by_node.get(f"/dev/{name}"):
            reason, is_certain = f"has {name} mounted at {from_device(mount.point)}", True
        elif name in swaps:
            reason, is_certain = f"swaps on {name}", True
        elif holders := list_directory(f"{entry}/holders"):
            reason, is_certain = f"uses {name} in {_kind_of_holder(holders[0])}", False
        elif name in registered:
            reason, is_certain = f"has {name} mounted ({registered[name]})", False
        elif reason := _untraceable_use(name, number, sees_host=sees_host):
            is_certain = False
        else:
            continue
        syspath = os.path.realpath(entry)
        uses[syspath] = HostUse(f"the host {reason}", is_certain)
    return uses


def _host_mounts(kubelet_root: Path) -> Iterator[MountEntry]:
    for process in (Path("/proc/self"), *_INITS):
        try:
            mounts = read_mounts(process)
        except OSError:
            continue
        # With mount propagation, a pod's own mount shows on the host, below the pod's directory.
        yield from (each for each in mounts if not each.point.startswith(f"{kubelet_root}/pods/"))


def _sees_hosts_mounts() -> bool:
    try:
        shares_pids = os.readlink("/proc/self/ns/pid") == _ROOT_PID_NAMESPACE
    except OSError:
        shares_pids = False
    return any(os.access(init / "mountinfo", os.R_OK) for init in _INITS[not shares_pids :])


def _swap_names() -> set[str]:
    """The list is the same in every namespace, but a path in it may be from another's root."""
    try:
        rows = [line.split() for line in Path("/proc/swaps").read_bytes().splitlines()[1:]]
    except OSError:
        return set()
    return {os.path.basename(os.fsdecode(row[0])) for row in rows if b"partition" in row}


def _registered_names() -> dict[str, str]:
    names = {name: kind for kind in _REGISTERING for name in list_directory(f"/sys/fs/{kind}")}
    for volume in list_directory("/sys/fs/btrfs"):
        names |= dict.fromkeys(list_directory(f"/sys/fs/btrfs/{volume}/devices"), "btrfs")
    return names


def _kind_of_holder(holder: str) -> str:
    if holder.startswith("md"):
        return f"RAID ({holder})"
    name = read_attribute(f"{_BLOCK}/{holder}", "dm/name") or holder
    is_lvm = (read_attribute(f"{_BLOCK}/{holder}", "dm/uuid") or "").startswith("LVM-")
    return f"LVM ({name})" if is_lvm else name


def _untraceable_use(name: str, number: str, *, sees_host: bool) -> str:
    """What only the disk's own signature tells. An exclusive open could fail the host's mount."""
    usage, kind = _recorded_signature(number)
    if kind in _MEMBERS:
        return f"may use {name} in {_MEMBERS[kind]}, going by its signature"
    if usage == "filesystem" and kind not in _TRACEABLE and not sees_host:
        return f"may have {name} mounted ({kind}); to be sure, mount its /proc/1 at /host/proc/1"
    return ""


def _recorded_signature(number: str) -> tuple[str, str]:
    try:
        with open(f"/run/udev/data/b{number}", "rb", buffering=0) as file:
            record = file.readall()
    except OSError:
        return "", ""
    values = dict(_SIGNATURE.findall(record)) if b"E:ID_FS_" in record else {}
    return from_device(values.get(b"USAGE", b"")), from_device(values.get(b"TYPE", b""))
