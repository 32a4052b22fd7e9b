"""`cdi: true`: a CDI spec for each allocation, kept true for as long as the kubelet may replay it.

The stored answer holds all that is needed to write its spec again, as after a reboot.
"""

import contextlib
import hashlib
import json
import time
from pathlib import Path
from typing import NamedTuple

from loguru import logger

from chassis.files import list_directory
from chassis.kubelet.checkpoint import IDENTITIES_ANNOTATION, UnreadableCheckpoint, read_allocations
from chassis.settings import Settings
from chassis.text import some_of
from plugins.cdi.edits import edits_for, spec_of, why_unusable
from plugins.cdi.files import encoded, set_file, set_files
from plugins.device.offer import Offer
from plugins.hand_over import Refusal, hand_over
from protos.deviceplugin_pb2 import ContainerAllocateResponse

KIND = "devherd/allocation"
# For what the bus does not tell of: a removed file, a late link, a deleted pod.
LOOK_AGAIN_AFTER = 1.0
# The kubelet writes its checkpoint right after our answer, unless it rejects the pod.
_IN_CHECKPOINT_WITHIN = 10.0


class Allocation(NamedTuple):
    ids: frozenset[str]
    identities: tuple[str, ...]  # what the IDs led to then. They may lead to nothing else


class Specs:
    def __init__(self, settings: Settings, resource: str) -> None:
        self.trouble = ""
        self._settings, self._resource = settings, resource
        self._prefix = f"devherd-{_digest(resource)}-"
        self._stored: dict[Allocation, set[str]] = {}  # the pods' UIDs, as last read
        self._answered_at: dict[Allocation, float] = {}
        self._has_files = True  # until we have looked

    def are_needed(self, offer: Offer) -> bool:
        return self._has_files or bool(self._answered_at) or offer.resource.has_cdi_holders

    def answer(self, offer: Offer, ids: frozenset[str], plain: ContainerAllocateResponse) -> None:
        """Turns an answer into one that names its spec."""
        if not (plain.devices or plain.mounts):
            return
        identities = {each for unit in offer.units_of(ids) for each in unit.identities}
        allocation = Allocation(ids, tuple(sorted(identities)))
        self._answered_at[allocation] = time.monotonic()
        self._write(allocation, _spec(offer, self._name(allocation), allocation))
        del plain.devices[:], plain.mounts[:]
        plain.cdi_devices.add(name=f"{KIND}={self._name(allocation)}")
        plain.annotations[IDENTITIES_ANNOTATION] = json.dumps(allocation.identities)

    def prepare_start(self, offer: Offer, allocation: Allocation, pods: set[str]) -> str:
        """Why the container may not start; empty once its spec is true."""
        why = self._why_unusable(offer, allocation, pods)
        self._write(allocation, None if why else _spec(offer, self._name(allocation), allocation))
        return why

    def look(self, offer: Offer) -> None:
        """Brings every file up to date."""
        directory, trouble = self._settings.cdi_dir, ""
        ours = (name for name in list_directory(directory) if name.startswith(self._prefix))
        meant: dict[Path, bytes | None] = dict.fromkeys(directory / name for name in ours)
        if meant or self._answered_at or offer.resource.has_cdi_holders:
            for allocation, pods in self._allocations().items():
                is_usable = not self._why_unusable(offer, allocation, pods)
                spec = _spec(offer, self._name(allocation), allocation) if is_usable else None
                meant[self._path(allocation)] = spec
        self._has_files = bool(meant)
        try:
            set_files(meant)
        except OSError as error:
            trouble = self._cannot_write(error)
        if trouble and trouble != self.trouble:
            logger.warning("cannot write CDI files; will keep trying", reason=trouble)
        self.trouble = trouble

    def _allocations(self) -> dict[Allocation, set[str]]:
        with contextlib.suppress(UnreadableCheckpoint):  # Then none is dropped.
            found, self._stored = read_allocations(self._settings.plugin_directory), {}
            for each in found:
                if each.resource == self._resource and each.cdi_identities is not None:
                    allocation = Allocation(each.ids, each.cdi_identities)
                    self._stored.setdefault(allocation, set()).add(each.pod_uid)
            recently = time.monotonic() - _IN_CHECKPOINT_WITHIN
            self._answered_at = {
                each: at
                for each, at in self._answered_at.items()
                if at > recently and each not in self._stored
            }
        return {**{each: set() for each in self._answered_at}, **self._stored}

    def _why_unusable(self, offer: Offer, allocation: Allocation, pods: set[str]) -> str:
        try:
            units = offer.units_of(allocation.ids)
        except Refusal as refusal:
            return str(refusal)
        title = f"device {some_of(sorted(allocation.ids))} of {self._resource}"
        return why_unusable(title, units, pods, allocation.identities, self._settings)

    def _write(self, allocation: Allocation, spec: bytes | None) -> None:
        self._has_files = True
        try:
            set_file(self._path(allocation), spec)
        except OSError as error:
            raise Refusal(f"devherd {self._cannot_write(error)}") from error

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write to {self._settings.cdi_dir}: {error.strerror}; see --cdi-dir"

    def _name(self, allocation: Allocation) -> str:
        return self._prefix + _digest(json.dumps([sorted(allocation.ids), allocation.identities]))

    def _path(self, allocation: Allocation) -> Path:
        return self._settings.cdi_dir / f"{self._name(allocation)}.json"


def _spec(offer: Offer, name: str, allocation: Allocation) -> bytes | None:
    units = offer.units_of(allocation.ids)
    edits = edits_for(hand_over(offer.resource, units, set(), len(allocation.ids)), units)
    return encoded(spec_of(KIND, {name: (offer.resource.name, edits)}))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
