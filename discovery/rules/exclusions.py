"""`exclude` keeps hardware from pods, by whichever node or group they would reach it."""

from collections.abc import Iterable, Sequence

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Overlap, Role, footprint, overlaps
from discovery.hardware.view import Hardware
from discovery.rules.conditions import Selector, selects


def is_excluded(device: Device, exclusions: Sequence[Selector]) -> bool:
    return any(selects(exclusion, device) for exclusion in exclusions)


class Excluded:
    def __init__(self, exclusions: Sequence[Selector], hardware: Hardware) -> None:
        found = [each for each in hardware.devices.values() if is_excluded(each, exclusions)]
        self._footprint = footprint(map(Member, found))
        self._disks = {each.syspath for each in found if each.subsystem == "block"}

    def reached_by(self, members: Iterable[Member]) -> str:
        """An excluded device that these members reach, by name. Empty if there is none."""
        if not self._footprint.parts:
            return ""
        found = overlaps(footprint(members), self._footprint)
        return next((each.theirs.title for each in found if self._counts(each)), "")

    def _counts(self, overlap: Overlap) -> bool:
        """Excluding a disk leaves its partitions, and one mode of a tape drive the others."""
        ours, theirs = overlap
        if ours.role is Role.COMMON:
            return False
        if overlap.is_same:
            return ours.syspath == theirs.syspath or theirs.syspath in self._disks
        return overlap.contains_theirs
