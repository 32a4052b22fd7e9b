"""The host's own use of disks, in the terms of footprints."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Footprint, Member, Part, footprint, overlaps
from discovery.hardware.identity import Identity


@dataclass(frozen=True)
class HostUse:
    """A disk is mounted, swapped on, part of a volume, or bears the signature of one.

    Or a network card has the default route, or is in a bond or a bridge.
    """

    reason: str
    is_certain: bool  # that it is the host's doing, not that of a pod that holds the disk
    # Set if a signature is all that shows the use: its type, and its UUID if it has one.
    signature: str = ""
    is_stacked: bool = False  # The use is a volume on top, which may itself be free.
    is_presumed: bool = False  # Nothing shows a use, but with such a disk nothing would.
    unread: str = ""  # Set if it only stands in for what this disk's signature will show.
    volume: str = ""  # the PersistentVolume that is the user, if we know of one
    of: str = ""  # the name of the unit's identity that it touches


class HostUses:
    def __init__(self, uses: Iterable[tuple[Device | Identity, HostUse]] = ()) -> None:
        self._uses: dict[Part, list[HostUse]] = {}
        for used, use in uses:
            if isinstance(used, Identity):
                part = Part(used)
            else:  # By its slot, a partition is found whatever udevd has recorded of it since.
                (part,) = footprint([Member(replace(used, properties={}))]).parts
            self._uses.setdefault(part, []).append(use)
        self._footprint = Footprint(tuple(self._uses))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostUses) and self._uses == other._uses

    def __hash__(self) -> int:
        return hash(self._footprint.parts)

    def touching(self, unit: Footprint) -> tuple[HostUse, ...]:
        """The certain ones first."""
        found = (
            replace(use, of=overlap.ours.identity.name)
            for overlap in overlaps(unit, self._footprint)
            for use in self._uses[overlap.theirs]
            if not (overlap.is_over_theirs and use.is_stacked)
        )
        return tuple(sorted(dict.fromkeys(found), key=lambda use: not use.is_certain))
