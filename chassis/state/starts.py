"""Notes of container starts: a plugin leaves one in the runtime directory, and discovery reads it.

A container keeps the device numbers that it started with, and only the plugin knows for sure which
those were.
"""

import contextlib
import hashlib
import zlib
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


def note_name(owner: str, resource: str, ids: Iterable[str]) -> str:
    """`owner` is the pod's UID, or the claim's."""
    return hashlib.sha256("\n".join((owner, resource, *sorted(set(ids)))).encode()).hexdigest()[:24]


def leave_note(runtime: RuntimeDirectory, name: str, note: StartNote) -> None:
    with contextlib.suppress(OSError):  # A start must not fail for it.
        runtime.start_notes.mkdir(exist_ok=True)
        # The directory is in memory, and a batch's note has hundreds of nodes that are much alike.
        write_atomically(runtime.start_notes / name, zlib.compress(msgspec.json.encode(note), 1))


def read_note(runtime: RuntimeDirectory, name: str) -> StartNote | None:
    with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError):
        data = zlib.decompress((runtime.start_notes / name).read_bytes())
        return msgspec.json.decode(data, type=StartNote)
    return None
