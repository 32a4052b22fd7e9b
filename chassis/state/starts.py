"""Notes of container starts: a plugin leaves one in the runtime directory, and discovery reads it.

A container keeps the device numbers that it started with, and only the plugin knows for sure which
those were.
"""

import contextlib
import hashlib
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


@dataclass(frozen=True)
class StartNote:
    nodes: tuple[GivenNode, ...] = ()
    refusal: str = ""
    needs_new_pod: bool = False  # It is refused for what the kubelet has stored for this pod.


def given_nodes(of_units: Iterable[Mapping[str, _KernelNode]]) -> tuple[GivenNode, ...]:
    given = {
        GivenNode(node.identity, node.is_block, node.number, path, node.title)
        for nodes in of_units
        for path, node in nodes.items()
        if node.identity
    }
    return tuple(sorted(given))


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
