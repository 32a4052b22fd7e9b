"""Reading disks' signatures with blkid, where udevd's records are out of sight.

Only a disk that some unit reaches is opened, and again only after something has written to it.
"""

import contextlib
import math
import os
import subprocess
import time
from dataclasses import dataclass, field

from chassis.files import inode_of
from chassis.text import from_device
from discovery.hardware.signatures import Signature, signature_in
from discovery.hardware.sysfs import BLOCK, read_attribute

_PATIENCE = 2.0  # for all disks between two refreshes. One may be spinning up, or dead.
_MOST_AT_ONCE = 4
_RETRY_AFTER = 30.0
_FOUND, _BLANK = 0, 2  # blkid's exit codes
_WRITES = 4  # the column in a disk's `stat`


@dataclass
class _Probe:
    medium: tuple[object, ...]
    signature: Signature
    writes: list[str] = field(default_factory=list)
    started_at: float = -math.inf
    process: subprocess.Popen[bytes] | None = None


class Probes:
    def __init__(self) -> None:
        self._probes: dict[str, _Probe] = {}  # by kernel name
        self._wanted: set[str] = set()
        self._patience = _PATIENCE

    def want_none(self) -> None:
        """Until it is asked for again, no disk is opened."""
        self._wanted = set()

    def signature_of(self, name: str) -> Signature:
        if name.startswith("sr") or read_attribute(f"{BLOCK}/{name}", "size") == "0":
            return Signature()  # There may be no medium, and an optical one is in no volume.
        self._wanted.add(name)
        probe, medium = self._probes.get(name), _medium_of(name)
        if probe is None or probe.medium != medium:
            probe = self._probes[name] = _Probe(medium, Signature(failure="it is slow to read"))
            if self._patience > 0:
                _start(name, probe)
                _collect(probe, self._patience)
                self._patience -= time.monotonic() - probe.started_at
        return probe.signature

    def refresh(self) -> bool:
        """Starts a few probes, and waits for none. True if a signature may have changed."""
        before = {name: each.signature for name, each in self._probes.items()}
        self._probes = {n: each for n, each in self._probes.items() if each.medium == _medium_of(n)}
        self._patience = _PATIENCE
        for probe in self._probes.values():
            _collect(probe, 0)
        due = [
            (n, each) for n, each in self._probes.items() if n in self._wanted and _is_due(n, each)
        ]
        # A disk that was quiet comes before those that are always busy.
        for name, probe in sorted(due, key=lambda each: each[1].started_at)[:_MOST_AT_ONCE]:
            _start(name, probe)
        return before != {name: each.signature for name, each in self._probes.items()}


def _medium_of(name: str) -> tuple[object, ...]:
    return inode_of(f"{BLOCK}/{name}"), read_attribute(f"{BLOCK}/{name}", "diskseq")


def _writes_of(name: str) -> list[str]:
    return (read_attribute(f"{BLOCK}/{name}", "stat") or "").split()[_WRITES : _WRITES + 1]


def _is_due(name: str, probe: _Probe) -> bool:
    if probe.process:
        return False
    if probe.signature.failure:
        return time.monotonic() > probe.started_at + _RETRY_AFTER
    return probe.writes != _writes_of(name)


def _start(name: str, probe: _Probe) -> None:
    probe.started_at, writes = time.monotonic(), _writes_of(name)
    try:
        probe.process = subprocess.Popen(
            ["blkid", "--probe", "--output", "udev", f"/dev/{name.replace('!', '/')}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"},
        )
    except OSError as error:
        if probe.signature.failure:  # At the pids limit, what we knew stands.
            probe.signature = Signature(failure=f"cannot run blkid: {error.strerror}")
    else:
        probe.writes = writes


def _collect(probe: _Probe, patience: float) -> None:
    if not (process := probe.process):
        return
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(patience)
        (output, errors), probe.process = process.communicate(), None
        # It also exits as for a blank disk if it cannot open the node.
        if process.returncode == _FOUND or (process.returncode == _BLANK and not errors):
            probe.signature = signature_in(output)
        else:
            said = " ".join(from_device(errors).split())
            probe.signature = Signature(failure=said or f"blkid exited {process.returncode}")
