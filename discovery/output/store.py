"""catalog.json: the catalog's memory, kept through restarts and reboots.

Serving never waits for it and never depends on it.
"""

import time
from pathlib import Path

from msgspec.structs import replace

from chassis.kubelet.runtime import NodeInfo
from chassis.state.file import StateFile, UnusableState
from chassis.state.writer import KeptFile
from discovery.catalog.memory import Memory
from discovery.catalog.migration import upgraded
from discovery.catalog.stored import StoredMemory
from discovery.hardware.records import RecordOwners, Sightings
from discovery.rules.unit import Notice

FILE_NAME = "catalog.json"


def catalog_file(state_dir: Path) -> StateFile[StoredMemory]:
    return StateFile(state_dir / FILE_NAME, StoredMemory, format=2, migrations={1: upgraded})


class Store:
    def __init__(self, state_dir: Path) -> None:
        """Reads the file and changes nothing. One that is of no use is set aside by a save."""
        file, read = catalog_file(state_dir), None
        self._clock_offset = time.time() - time.monotonic()
        self._notices: set[Notice] = set()
        try:
            read = file.read() or file.read_copy()
        except (OSError, UnusableState) as error:
            detail = f"{error}; it is kept beside the new one"
            self._notices.add(Notice("the state file is set aside", detail))
        self.kept = KeptFile(file, read)
        stored = read or StoredMemory({})
        self.memory = stored.as_memory(self._clock_offset, time.monotonic())  # as last given
        self.records = RecordOwners(dict(stored.udev_records))
        self.node_info = stored.node_info
        self.node_labels = stored.node_labels
        self.volume_places, self._saved_places = dict(stored.volume_places), stored.volume_places
        self._saved_records: Sightings | None = None

    @property
    def notices(self) -> set[Notice]:
        return self._notices | {Notice(*each) for each in self.kept.troubles}

    def save_soon(self, memory: Memory, node_info: NodeInfo, labels: dict[str, str] | None) -> None:
        saved = self.memory, self._saved_records, self.node_info, self.node_labels
        has_changed = (memory, self.records.seen, node_info, labels) != saved
        if has_changed or self.volume_places != self._saved_places:
            places = self._saved_places = dict(self.volume_places)
            stored = StoredMemory.of(memory, self.records.seen, self._clock_offset)
            self.kept.set(
                replace(stored, node_info=node_info, node_labels=labels, volume_places=places)
            )
            self._saved_records = stored.udev_records
        self.memory, self.node_info, self.node_labels = memory, node_info, labels
