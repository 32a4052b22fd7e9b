"""Which disk each PersistentVolume has."""

import os
import re
import shlex
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

from chassis.files import inode_of, list_directory
from chassis.state.volumes import MOVED_TO, Volume
from discovery.hardware.devices import Device
from discovery.hardware.host_use import HostUse, HostUses
from discovery.hardware.identity import Identity, Places, identity_of
from discovery.hardware.records import RECORDS, record_of_disk
from discovery.hardware.sysfs import BLOCK, read_attribute
from discovery.hardware.volume_disks import LinkedDisks, VolumeDisks

GONE = "is gone"
_IN_DOUBT = "cannot be told from a copy of it"
_NO_RECORDS = f"cannot be found without udevd's records in {RECORDS}"
_LASTING_LINKS = ("/dev/disk/by-id", "/dev/disk/by-partuuid")
# A static provisioner's link, in a folder that we may not have, is named after one in these.
_NAMED_AFTER = (*_LASTING_LINKS, "/dev/disk/by-path", "/dev/disk/by-uuid", "/dev")
# Where the kubelet bind-mounts a raw volume's node for a pod.
_MAPPING = re.compile(r"/volumeDevices/(?P<volume>[^/]+)/(?P<pod>[^/ ]+)(?P<dead> \(deleted\))?$")


@dataclass(frozen=True)
class Volumes:
    """As rules see them."""

    by_name: Mapping[str, Volume] = field(default_factory=dict)
    uses: HostUses = field(default_factory=HostUses)
    # udevd gives each of these to several disks, so it leads to whichever came last.
    contested_links: Set[str] = frozenset()
    twins: Set[str] = frozenset()  # the names of identities that several disks have
    is_awaited: bool = False  # The API server is about to be asked for the first time.
    # These names and IDs, by resource, do not wait for that. The kubelet would reject their pods.
    offered_before: Mapping[str, Set[str]] = field(default_factory=dict)


class VolumeFinder:
    def __init__(self, read_disk: Callable[[int], Device | None], places: Places) -> None:
        self.disks: dict[str, LinkedDisks] = {}  # by the name of each that a devherd has made here
        self.faults: dict[str, str] = {}  # what has become of its disk, likewise
        self.placed: set[str] = set()  # the volumes whose disk we know, present or not
        self._read_disk, self._volume_disks = read_disk, VolumeDisks(read_disk, places)
        self._read: dict[tuple[int, ...], Device | None] = {}
        self._earlier = self._read

    def look(self, known: Volumes, devices: Iterable[Device]) -> Volumes:
        disks = [each for each in devices if each.subsystem == "block"]
        linked = [(link, d) for d in disks for link in d.links if link.startswith(_LASTING_LINKS)]
        contested = _contested(linked)
        self._earlier, self._read, self.faults, self.placed = self._read, {}, {}, set()
        self.disks = self._volume_disks.of(known.by_name.values(), disks)
        uses: list[tuple[Device | Identity, HostUse]] = [*self._of_other_nodes(known, disks)]
        for volume in (each for each in known.by_name.values() if not each.other_node):
            if disk := self._disk_of(volume):
                uses.append((disk, use_by(volume)))
            if volume.identity:  # Its own disk counts too while the link is lost or a clone's.
                uses.append((Identity(*volume.identity), use_by(volume)))
            if disk or volume.identity:
                self.placed.add(volume.name)
            if (found := self.disks.get(volume.name)) and (fault := _fault_of(volume, found)):
                self.faults[volume.name] = fault
        # A copy has the volume's data, and may be all that is left of it.
        bound = {each.found_by: each for each in known.by_name.values() if each.was_bound}
        uses += ((disk, use_by(bound[link])) for link, disk in linked if link in bound)
        twins = _contested((identity_of(each).name, each) for each in disks)
        return replace(known, uses=HostUses(uses), contested_links=contested, twins=twins)

    def _of_other_nodes(
        self, known: Volumes, disks: list[Device]
    ) -> Iterator[tuple[Device, HostUse]]:
        """A path alone proves nothing: machines from one template have the same partition UUIDs."""
        theirs = {v.identity[0]: v for v in known.by_name.values() if v.other_node and v.identity}
        if not theirs:
            return
        links = {f"{folder}/{name}" for folder in _LASTING_LINKS for name in list_directory(folder)}
        linked = (self._disk_at(v.found_by) for v in theirs.values() if v.found_by in links)
        for disk in (*disks, *filter(None, linked)):
            if volume := theirs.get(identity_of(disk).name):
                yield disk, use_by(volume)

    def _disk_of(self, volume: Volume) -> Device | None:
        """Whoever else has made a volume may take for its disk whatever the link leads to."""
        if volume.is_ours and (found := self.disks.get(volume.name)):
            return found.own[0] if found.own else None
        return self._disk_at(volume.found_by)

    def _disk_at(self, path: str) -> Device | None:
        paths = [path]
        if not path.startswith("/dev/") and not os.path.lexists(path):
            paths = [f"{folder}/{os.path.basename(path)}" for folder in _NAMED_AFTER]
        for node in _block_nodes(paths):
            record = inode_of(record_of_disk(node.st_rdev))
            key = node.st_rdev, node.st_ino, record
            self._read[key] = self._earlier.get(key) or self._read_disk(node.st_rdev)
            return self._read[key]
        return None

    def forget(self) -> None:
        self._read = {}


def use_by(volume: Volume) -> HostUse:
    where = f" on the node {volume.other_node}" if volume.other_node else ""
    reason = f"the disk belongs to the PersistentVolume {volume.name}{where}"
    return HostUse(reason, is_certain=True, is_presumed=True, volume=volume.name)


def _block_nodes(paths: list[str]) -> Iterator[os.stat_result]:
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        if stat.S_ISBLK(status.st_mode):
            yield status


def _fault_of(volume: Volume, disks: LinkedDisks) -> str:
    if not volume.has_own_link and (fault := _fault_of_udevds_link(volume.path, disks)):
        return fault
    if disks.own:
        return ""
    if not os.path.isdir(RECORDS):
        return _NO_RECORDS
    match disks.other_places:
        case []:
            return GONE
        case [place]:
            words = "kubectl", "annotate", "--overwrite", "pv", volume.name, f"{MOVED_TO}={place}"
            return f"{GONE}, or has moved; to accept what may be a copy, run {shlex.join(words)}"
    return _IN_DOUBT


def _fault_of_udevds_link(path: str, disks: LinkedDisks) -> str:
    if disks.copies and not os.access(os.path.dirname(path), os.W_OK):
        return f"may have lost its link {path} to a copy"
    if disks.own and not (os.path.exists(path) or any(path in each.links for each in disks.own)):
        return f"{GONE} from {path}, a link that udevd no longer makes"
    return ""


def _contested(names: Iterable[tuple[str, Device]]) -> set[str]:
    """Those that different disks have. Several paths to one disk are not different."""
    claimants: dict[str, list[Device]] = {}
    for name, disk in names:
        claimants.setdefault(name, []).append(disk)
    return {
        name
        for name, disks in claimants.items()
        if len(disks) > 1 and len(set(map(identity_of, disks))) > 1
    }


def volume_mapped_at(path: str) -> str:
    """Its name, if the kubelet has a raw volume's node at this path."""
    return found["volume"] if (found := _MAPPING.search(path)) else ""


def dead_mappings() -> set[tuple[str, str]]:
    """The volumes, each with a pod's UID, that the pod has by a node which has been removed.

    The kubelet holds each mapping open with a loop device, and maps only once for a pod.
    """
    loops = (name for name in list_directory(BLOCK) if re.fullmatch(r"loop\d+", name))
    files = (read_attribute(f"{BLOCK}/{name}", "loop/backing_file") or "" for name in loops)
    mappings = filter(None, map(_MAPPING.search, files))
    return {(each["volume"], each["pod"]) for each in mappings if each["dead"]}
