"""The links that are our volumes' paths. Each is there only while it leads to the volume's disk.

The kubelet maps whatever a path leads to, and no link of udevd's is safe for that: a copy of a disk
takes by-partuuid, and after a new partition table another partition has by-id. Where a stored
volume has one of those as its path all the same, the most that we can do is to take it back.
"""

import contextlib
import os
from collections.abc import Set
from pathlib import Path

from loguru import logger

from chassis.state.volumes import Volume, path_of
from chassis.text import some_of
from discovery.hardware.devices import Device
from discovery.hardware.host_use_reader import mapped_volumes
from discovery.hardware.scanner import Scanner
from discovery.hardware.volume_disks import LinkedDisks
from discovery.output.link_lock import LinkLock
from discovery.rules.unit import Notice
from discovery.rules.volumes import links_by_hardware


class LinkKeeper:
    def __init__(self, scanner: Scanner) -> None:
        self.notices: set[Notice] = set()
        self._scanner, self._lock = scanner, LinkLock()
        self._linked: set[str] = set()  # the volumes whose path leads to their disk

    def has(self, volume: str) -> bool:
        return volume in self._linked

    def keep(self) -> None:
        scanner, before = self._scanner, self._linked
        self.notices, self._linked = set(), set()
        for name, disks in scanner.volume_disks.items():
            volume = scanner.known_volumes[name]
            if volume.was_bound and disks.copies:
                self.notices.add(_of_copies(volume, disks))
            try:
                if volume.has_own_link:
                    self._keep_own(volume, disks, was_linked=name in before)
                elif volume.is_ours:
                    self.notices.add(_of_other_path(volume))
                    self._mend_udevds(volume, disks, was_linked=name in before)
            except OSError as error:
                folder = os.path.dirname(volume.path)
                detail = f"{volume.path} ({error.strerror}); let devherd write in {folder}"
                self.notices.add(Notice("cannot keep a volume's link", detail, volume.resource))
        _remove_own(before - scanner.volume_disks.keys())

    def _keep_own(self, volume: Volume, disks: LinkedDisks, *, was_linked: bool) -> None:
        if not disks.own:
            if volume.is_ours or was_linked:  # Or its own devherd may know better.
                _remove(volume)
        elif self._lock.hold():
            shared = {link for copy in disks.copies for link in copy.links}
            _point(volume, _way_to(disks.own[0], shared | self._scanner.contested_links))
            self._linked.add(volume.name)

    def _mend_udevds(self, volume: Volume, disks: LinkedDisks, *, was_linked: bool) -> None:
        """Only on evidence, as udevd makes a link a moment before the record that we go by."""
        if own := [each for each in disks.own if volume.path in each.links]:
            if not any(_leads_to(volume.path, each) for each in own):
                _point(volume, own[0].node)
            self._linked.add(volume.name)
        elif (was_linked and not disks.own) or any(_leads_to(volume.path, c) for c in disks.copies):
            _remove(volume)

    def close(self) -> None:
        """Nobody would see a disk change."""
        _remove_own(self._linked)
        self._lock.release()

    def mapped_to_copies(self) -> set[tuple[str, str]]:
        """Volumes, each with the UID of a pod that has a copy where a new one would not."""
        disks = self._scanner.volume_disks
        copies = {
            (name, c.node) for name in self._linked & disks.keys() for c in disks[name].copies
        }
        mapped = mapped_volumes() if copies else ()
        return {(volume, pod) for volume, pod, node in mapped if (volume, node) in copies}


def _way_to(disk: Device, shared: Set[str]) -> str:
    """The name of a disk that is least likely to pass to another before we notice.

    Until a reboot, by-diskseq never does. A port or a kernel name does only once the disk has gone.
    """

    def links_in(folder: str) -> list[str]:
        return [each for each in disk.live_links if each.startswith(f"/dev/disk/{folder}/")]

    links = *links_in("by-diskseq"), *links_by_hardware(disk), *links_in("by-path")
    return next((each for each in links if each not in shared and _leads_to(each, disk)), disk.node)


def _leads_to(link: str, disk: Device) -> bool:
    try:
        return os.stat(link).st_rdev == disk.number
    except OSError:
        return False


def _point(volume: Volume, target: str) -> None:
    folder = os.path.dirname(volume.path)
    relative = os.path.relpath(target, folder)
    with contextlib.suppress(FileNotFoundError):
        if os.readlink(volume.path) == relative:
            return
        os.unlink(volume.path)  # If the kubelet finds no link, it tries again.
    os.makedirs(folder, exist_ok=True)
    with contextlib.suppress(FileExistsError):  # In an upgrade two of us can overlap.
        os.symlink(relative, volume.path)
    logger.info("volume link made", resource=volume.resource, volume=volume.name, target=target)


def _remove(volume: Volume) -> None:
    if os.path.islink(volume.path):
        Path(volume.path).unlink(missing_ok=True)
        logger.info("volume link removed", resource=volume.resource, volume=volume.name)


def _remove_own(volumes: Set[str]) -> None:
    for name in volumes:
        with contextlib.suppress(OSError):
            os.unlink(path_of(name))


def _of_other_path(volume: Volume) -> Notice:
    detail = f"{volume.name} is at {volume.path}, which a copy can take while devherd is down; "
    detail += "create its claim again with that volumeName, and then delete the volume"
    return Notice("a volume's path is not devherd's link", detail, volume.resource)


def _of_copies(volume: Volume, disks: LinkedDisks) -> Notice:
    nodes = some_of([each.node for each in disks.copies])
    detail = f"{nodes} may be taken for {volume.device} of {volume.name}; "
    if disks.own:
        detail += "unplug the copy, or give it a new UUID"
    else:
        detail += "new pods wait, and the volume's line in `devherd status` says why"
    return Notice("a volume's disk has a copy", detail, volume.resource)
