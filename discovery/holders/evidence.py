"""What the node can tell, at one moment, of containers' starts and of old device numbers."""

import contextlib
import os
import time
from collections.abc import Iterable, Set
from functools import cached_property

from chassis.files import list_directory
from chassis.settings import Settings
from chassis.state.starts import GivenNode, StartNote, read_note
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Footprint, Part, Role
from discovery.hardware.identity import Identity, identity_of
from discovery.hardware.scanner import Scanner
from discovery.hardware.titles import title_of
from discovery.holders.conditions import Occupant
from discovery.holders.containers import ContainerStart, read_container_starts

# Its container may be in the next reading of the kubelet.
_KEEP_STRAY_NOTE_FOR = 15.0


class Evidence:
    """Each thing is read when first asked for, and once."""

    def __init__(self, settings: Settings, scanner: Scanner) -> None:
        self._settings, self._notes = settings, settings.runtime_dir.start_notes
        self._scanner = scanner
        self._occupants: dict[GivenNode, Occupant | None] = {}

    @cached_property
    def container_starts(self) -> list[ContainerStart]:
        return read_container_starts(self._settings.container_logs)

    @cached_property
    def note_times(self) -> dict[str, int]:
        times = {}
        for name in list_directory(self._notes):
            with contextlib.suppress(OSError):
                # A Path interns its parts. So many would make Python rebuild its table, of MiB.
                times[name] = os.stat(os.path.join(self._notes, name)).st_mtime_ns
        return times

    def note(self, name: str) -> StartNote | None:
        return read_note(self._settings.runtime_dir, name)

    def remove_notes_but(self, wanted: Set[str]) -> None:
        for name in self.note_times.keys() - wanted:
            if abs(time.time() - self.note_times[name] / 1e9) > _KEEP_STRAY_NOTE_FOR:
                with contextlib.suppress(OSError):
                    (self._notes / name).unlink()

    def occupant_of(self, node: GivenNode) -> Occupant | None:
        if node not in self._occupants:
            self._occupants[node] = self._find_occupant(node)
        return self._occupants[node]

    def is_on_the_node(self, remembered: Footprint) -> bool:
        """Whether all of its own hardware is still there, offered or not."""
        return all(self._is_present(each) for each in remembered.parts if each.role is Role.OWN)

    def _is_present(self, part: Part) -> bool:
        if not part.node:  # A quota's identity ends in its interface's.
            devices = self._scanner.inventory.devices.values()
            return any(part.identity.name.endswith(identity_of(each).name) for each in devices)
        found = self._scanner.footprint_of([part.node]).own
        return any(each == part.identity or not each.is_lasting for each in found)

    def _find_occupant(self, node: GivenNode) -> Occupant | None:
        device = self._scanner.device_numbered(node.is_block, node.number)
        if Identity(node.identity).is_lasting:
            return Occupant(_is_the_same(device, node), title_of(device)) if device else None
        # Its path is all that it is known by.
        with contextlib.suppress(OSError):
            if os.stat(node.identity).st_rdev == node.number:
                return Occupant(True, node.title)
        return Occupant(False, title_of(device)) if device and device.node != node.path else None


def _is_the_same(device: Device, node: GivenNode) -> bool:
    # A partition's UUID can be edited in place. Other media would have a new node.
    is_edited = device.devtype == "partition" and device.node_inode == node.inode != 0
    return is_edited or identity_of(device) == Identity(node.identity, node.place)


def made_at(paths: Iterable[str]) -> float:
    """The Unix time at which the last of these nodes was set up."""
    try:
        return max((os.stat(path).st_ctime for path in paths), default=0.0)
    except OSError:
        return time.time()
