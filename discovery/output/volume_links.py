"""The links that are our volumes' paths. Each is there only while it leads to the volume's disk.

The kubelet maps whatever a path leads to, and no link of udevd's is safe for that: a copy of a disk
takes by-partuuid, and after a new partition table another partition has by-id.
"""

import contextlib
import os
from collections.abc import Set
from pathlib import Path

from loguru import logger

from chassis.state.volumes import LINKS, Volume, path_of
from chassis.text import some_of
from discovery.hardware.devices import Device
from discovery.hardware.host_use_reader import mapped_volumes
from discovery.hardware.scanner import Scanner
from discovery.hardware.volume_disks import LinkedDisks
from discovery.rules.unit import Notice
from discovery.rules.volumes import links_by_hardware


class LinkKeeper:
    def __init__(self, scanner: Scanner) -> None:
        self.notices: set[Notice] = set()
        self._scanner = scanner
        self._linked: set[str] = set()  # the volumes whose link is in place

    def has(self, volume: str) -> bool:
        return volume in self._linked

    def keep(self) -> None:
        scanner, before = self._scanner, self._linked
        self.notices, self._linked = set(), set()
        for name, disks in scanner.volume_disks.items():
            volume = scanner.known_volumes[name]
            if volume.path != path_of(name):
                if volume.is_ours:
                    self.notices.add(_of_other_path(volume))
                continue
            if volume.was_bound and disks.copies:
                self.notices.add(_of_copies(volume, disks))
            try:
                if disks.own:
                    shared = {link for copy in disks.copies for link in copy.links}
                    _point(volume, way_to(disks.own[0], shared | scanner.contested_links))
                    self._linked.add(name)
                elif volume.is_ours or name in before:  # Or its own devherd may know better.
                    _remove(volume)
            except OSError as error:
                detail = f"{volume.path} ({error.strerror}); let devherd write in {LINKS}"
                self.notices.add(Notice("cannot keep a volume's link", detail, volume.resource))
        _remove_quietly(before - scanner.volume_disks.keys())

    def remove_all(self) -> None:
        """For a stop: nobody would see a disk change."""
        _remove_quietly(self._linked)

    def mapped_to_copies(self) -> set[tuple[str, str]]:
        """Volumes, each with the UID of a pod that has a copy where a new one would not."""
        disks = self._scanner.volume_disks
        copies = {
            (name, c.node) for name in self._linked & disks.keys() for c in disks[name].copies
        }
        mapped = mapped_volumes() if copies else ()
        return {(volume, pod) for volume, pod, node in mapped if (volume, node) in copies}


def way_to(disk: Device, shared: Set[str]) -> str:
    """The name of a disk that is least likely to pass to another if devherd is killed.

    Until a reboot, by-diskseq never does. A port or a kernel name does only once the disk has gone.
    """

    def links_in(folder: str) -> list[str]:
        return [each for each in disk.live_links if each.startswith(f"/dev/disk/{folder}/")]

    for link in (*links_in("by-diskseq"), *links_by_hardware(disk), *links_in("by-path")):
        with contextlib.suppress(OSError):
            if link not in shared and os.stat(link).st_rdev == disk.number:
                return link
    return disk.node


def _point(volume: Volume, target: str) -> None:
    relative = os.path.relpath(target, LINKS)
    with contextlib.suppress(FileNotFoundError):
        if os.readlink(volume.path) == relative:
            return
        os.unlink(volume.path)  # If the kubelet finds no link, it tries again.
    os.makedirs(LINKS, exist_ok=True)
    with contextlib.suppress(FileExistsError):  # In an upgrade two of us can overlap.
        os.symlink(relative, volume.path)
    logger.info("volume link made", resource=volume.resource, volume=volume.name, target=target)


def _remove(volume: Volume) -> None:
    if os.path.islink(volume.path):
        Path(volume.path).unlink(missing_ok=True)
        logger.info("volume link removed", resource=volume.resource, volume=volume.name)


def _remove_quietly(volumes: Set[str]) -> None:
    for name in volumes:
        with contextlib.suppress(OSError):
            os.unlink(path_of(name))


def _of_other_path(volume: Volume) -> Notice:
    detail = f"{volume.name} is at {volume.path}, which another disk can take; create its claim "
    detail += "again with that volumeName, and then delete the volume"
    return Notice("a volume's path is not devherd's link", detail, volume.resource)


def _of_copies(volume: Volume, disks: LinkedDisks) -> Notice:
    nodes = some_of([each.node for each in disks.copies])
    detail = f"{nodes} may be taken for {volume.device} of {volume.name}; "
    if disks.own:
        detail += "unplug the copy, or give it a new UUID"
    else:
        detail += "new pods wait until that disk is back where it was, and alone"
    return Notice("a volume's disk has a copy", detail, volume.resource)
