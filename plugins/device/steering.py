"""Leading a pod that asks for a GPU and for its audio function to one IOMMU group.

The kubelet allocates a container's resources one after another, each from its own plugin, and says
nothing of the pod. So a plugin leaves a note of what it gave last, for the next one to follow.
"""

import contextlib
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory
from protos.bus_pb2 import Ids


def note_allocation(runtime: RuntimeDirectory, resource: str, ids: Iterable[str]) -> None:
    with contextlib.suppress(OSError):  # It is only a hint.
        write_atomically(
            runtime.last_allocation, Ids(resource=resource, ids=ids).SerializeToString()
        )


def last_allocation(runtime: RuntimeDirectory) -> Ids:
    try:
        return Ids.FromString(runtime.last_allocation.read_bytes())
    except (OSError, DecodeError):
        return Ids()
