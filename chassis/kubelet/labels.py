"""The Node's labels, which the cluster process leaves for discovery."""

import contextlib
from collections.abc import Mapping

import msgspec

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory


def note_labels(runtime: RuntimeDirectory, labels: Mapping[str, str]) -> None:
    if labels != read_labels(runtime):
        with contextlib.suppress(OSError):
            write_atomically(runtime.node_labels, msgspec.json.encode(labels))


def read_labels(runtime: RuntimeDirectory) -> dict[str, str] | None:
    """None until the Node has been read."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(runtime.node_labels.read_bytes(), type=dict[str, str])
    return None
