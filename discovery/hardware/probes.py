"""Reading disks' signatures with blkid, where udevd's records are out of sight.

Only a disk that some unit reaches is opened, and again only after something has written to it.
"""

import contextlib
import os
import subprocess
import time
from dataclasses import dataclass

from chassis.files import inode_of
from chassis.text import from_device
from discovery.hardware.signatures import Signature, signature_in
from discovery.hardware.sysfs import BLOCK, read_attribute

_PATIENCE = 2.0  # A disk may be spinning up, or dead.
_RETRY_AFTER = 30.0
_FOUND, _BLANK = 0, 2  # blkid's exit codes
_WRITES = 4  # the column in a disk's `stat`


@dataclass
class _Probe:
    medium: tuple[object, ...]
    signature: Signature
    writes: list[str]
    started_at: float = 0.0
    process: subprocess.Popen[bytes] | None = None


class Probes:
    def __init__(self) -> None:
        self._probes: dict[str, _Probe] = {}  # by kernel name

    def signature_of(self, name: str) -> Signature:
        if name.startswith("sr") or read_attribute(f"{BLOCK}/{name}", "size") == "0":
            return Signature()  # There may be no medium, and an optical one is in no volume.
        probe, medium = self._probes.get(name), _medium_of(name)
        if probe is None or probe.medium != medium:
            probe = self._probes[name] = _Probe(medium, Signature(failure="it is slow to read"), [])
            _start(name, probe)
            _collect(probe, _PATIENCE)
        return probe.signature

    def refresh(self) -> bool:
        """Starts one probe at most, and waits for none. True if a signature may have changed."""
        before = {name: each.signature for name, each in self._probes.items()}
        self._probes = {n: each for n, each in self._probes.items() if each.medium == _medium_of(n)}
        for probe in self._probes.values():
            _collect(probe, 0)
        # A disk that was quiet comes before those that are always busy.
        for name, probe in sorted(self._probes.items(), key=lambda each: each[1].started_at):
            if _is_due(name, probe):
                _start(name, probe)
                break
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
