"""The files in which Multus looks up a device, to tell the pod of it in an annotation.

They are written for every listed unit, before the kubelet hears of it. Allocate would be too late
for a pod that comes back after a reboot, which empties their directory and repeats no Allocate.
"""

import os
from pathlib import Path

from chassis.files import list_directory, write_atomically
from discovery.catalog.deciding import Decision
from discovery.catalog.memory import Listing
from discovery.rules.unit import Notice

_CHECK_EVERY = 5.0
_MODE = 0o444


class DeviceInfoFiles:
    def __init__(self, directory: Path) -> None:
        self.notices: set[Notice] = set()
        self._directory = directory
        self._meant: dict[str, dict[str, str]] = {}  # by resource, the texts by file name
        self._written: dict[str, str] = {}
        self._decision: Decision | None = None
        self._check_at = 0.0

    def show(self, decision: Decision, now: float) -> None:
        """Give it every decision."""
        is_due = False
        for resource in decision.memory.edited if decision is not self._decision else ():
            before, listing = self._meant.pop(resource, {}), decision.listings.get(resource)
            if files := _files_of(resource, listing) if listing else {}:
                self._meant[resource] = files
            is_due |= files != before
        self._decision = decision
        if is_due or (now >= self._check_at and (self._meant or self._written)):
            self._check_at = now + _CHECK_EVERY
            try:
                self._write()
            except OSError as error:
                detail = f"{self._directory}: {error.strerror}; see --device-info-dir"
                self.notices = {Notice("cannot write the device information for Multus", detail)}
            else:
                self.notices = set()

    def _write(self) -> None:
        meant = {name: text for files in self._meant.values() for name, text in files.items()}
        for name in self._written.keys() - meant.keys():
            (self._directory / name).unlink(missing_ok=True)
            del self._written[name]
        present = set(list_directory(self._directory))
        for name, text in meant.items():
            if name not in present or self._written.get(name) != text:
                self._directory.mkdir(parents=True, exist_ok=True)
                write_atomically(self._directory / name, text.encode())
                os.chmod(self._directory / name, _MODE)
                self._written[name] = text


def _files_of(resource: str, listing: Listing) -> dict[str, str]:
    start = resource.replace("/", "-")
    units = (unit for unit in listing.units if unit.device_info)
    return {f"{start}-{each}-device.json": unit.device_info for unit in units for each in unit.ids}
