"""What a probe found on each disk."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chassis.text import from_device

_VALUE = re.compile(rb"(?m)^(?:E:)?(ID_FS_(?:USAGE|TYPE|UUID)|DM_MULTIPATH_DEVICE_PATH)=(.*)$")
# A member has no holder while it is inactive or locked, and in Ceph and ZFS it never has.
_MEMBERS = {
    "LVM2_member": "LVM",
    "linux_raid_member": "RAID",
    "zfs_member": "a ZFS pool",
    "ceph_bluestore": "Ceph",
    "crypto_LUKS": "LUKS",
    "bcache": "bcache",
    "drbd": "DRBD",
    "mpath_member": "multipath",
    "jbd": "a file system's journal",
    "xfs_external_log": "a file system's journal",
    "oracleasm": "Oracle ASM",
    "swsuspend": "hibernation",
}
_MEMBERS_BY_USAGE = {"raid": "RAID", "crypto": "an encrypted volume"}


class Signature(NamedTuple):
    type: str = ""
    is_file_system: bool = False
    member_of: str = ""  # what the disk is a part of, if the signature is that of a part
    key: str = ""  # see `HostUse.signature`
    failure: str = ""  # why the disk could not be read


def luks_signature(uuid: str) -> str:
    return f"crypto_LUKS {uuid}"


class Signatures:
    """From udevd's records."""

    def __init__(self) -> None:
        self._read: dict[tuple[int, int, int], Signature] = {}  # by a writing of a record

    def of(self, disks: Mapping[str, str]) -> Iterator[tuple[str, Signature]]:
        """`disks` has device numbers by kernel name."""
        known, self._read = self._read, {}
        for name, number in disks.items():
            path = f"/run/udev/data/b{number}"
            try:
                status = os.stat(path)
                writing = status.st_ino, status.st_mtime_ns, status.st_size
                self._read[writing] = known.get(writing) or _recorded(path)
            except OSError:
                yield name, Signature()
            else:
                yield name, self._read[writing]


def _recorded(path: str) -> Signature:
    with open(path, "rb", buffering=0) as file:
        return signature_in(file.readall())


def signature_in(record: bytes) -> Signature:
    """In udevd's record of a disk, or in what blkid prints for udevd."""
    values = {key.decode(): from_device(text) for key, text in _VALUE.findall(record)}
    kind, usage = values.get("ID_FS_TYPE", ""), values.get("ID_FS_USAGE", "")
    if values.get("DM_MULTIPATH_DEVICE_PATH") == "1":
        kind = "mpath_member"
    member_of = _MEMBERS.get(kind, "")
    if not member_of and usage in _MEMBERS_BY_USAGE:
        member_of = f"{_MEMBERS_BY_USAGE[usage]} ({kind})"
    key = f"{kind} {values.get('ID_FS_UUID', '').replace('-', '')}".strip()
    return Signature(kind, usage == "filesystem", member_of, key)
