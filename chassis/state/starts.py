"""Notes of container starts: a plugin leaves one in the runtime directory, and discovery reads it.

A container keeps the device numbers that it started with, and only the plugin knows for sure which
those were.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory


class GivenNode(NamedTuple):
    identity: str
    is_block: bool
    number: int
    path: str
    title: str
    place: str  # which of several twins
    inode: int

    @property
    def key(self) -> tuple[str, bool, int]:
        """A container's node works for as long as this is true."""
        return self.identity, self.is_block, self.number


class _KernelNode(Protocol):
    """As discovery has it, and as the bus carries it."""

    @property
    def identity(self) -> str: ...
    @property
    def is_block(self) -> bool: ...
    @property
    def number(self) -> int: ...
    @property
    def title(self) -> str: ...
    @property
    def place(self) -> str: ...
    @property
    def inode(self) -> int: ...


@dataclass(frozen=True)
class StartNote:
    nodes: tuple[GivenNode, ...] = ()
    refusal: str = ""
    needs_new_pod: bool = False  # It is refused for what the kubelet has stored for this pod.


def nameable_nodes(of_units: Iterable[Mapping[str, _KernelNode]]) -> tuple[GivenNode, ...]:
    """All that a container may have of these units. A disk with several paths has one for each."""
    found = {
        GivenNode(n.identity, n.is_block, n.number, path, n.title, n.place, n.inode)
        for nodes in of_units
        for path, n in nodes.items()
        if n.identity
    }
    return tuple(sorted(found))


def given_nodes(nodes: Iterable[GivenNode], host_paths: Iterable[str]) -> tuple[GivenNode, ...]:
    """Those that a container gets if it starts now."""
    targets = set(map(os.path.realpath, host_paths))
    return tuple(node for node in nodes if node.path in targets)


def note_name(owner: str, resource: str, ids: Iterable[str]) -> str:
    """`owner` is the pod's UID, or the claim's."""
    return hashlib.sha256("\n".join((owner, resource, *sorted(set(ids)))).encode()).hexdigest()[:24]


def leave_note(runtime: RuntimeDirectory, name: str, note: StartNote) -> None:
    with contextlib.suppress(OSError):  # A start must not fail for it.
        runtime.start_notes.mkdir(exist_ok=True)
        write_atomically(runtime.start_notes / name, msgspec.json.encode(note))


def read_note(runtime: RuntimeDirectory, name: str) -> StartNote | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((runtime.start_notes / name).read_bytes(), type=StartNote)
    return None
