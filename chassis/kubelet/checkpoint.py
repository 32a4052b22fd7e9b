"""Reading the kubelet's checkpoint. Its format is internal, so it is only ever a hint."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from protos.deviceplugin_pb2 import ContainerAllocateResponse

FILE_NAME = "kubelet_internal_checkpoint"


class UnreadableCheckpoint(Exception):
    pass


@dataclass(frozen=True)
class StoredAllocation:
    pod_uid: str
    resource: str
    ids: frozenset[str]
    answer: ContainerAllocateResponse


@dataclass(frozen=True)
class Checkpoint:
    allocations: list[StoredAllocation]
    healthy: dict[str, frozenset[str]]  # IDs by resource


def read_checkpoint(plugin_directory: Path) -> Checkpoint | None:
    """None if there is none: no plugin has ever listed a device to this kubelet."""
    try:
        data = json.loads((plugin_directory / FILE_NAME).read_bytes())["Data"]
        allocations = [
            StoredAllocation(
                pod_uid=str(entry["PodUID"]),
                resource=str(entry["ResourceName"]),
                ids=frozenset(id for ids in entry["DeviceIDs"].values() for id in ids),
                answer=ContainerAllocateResponse.FromString(
                    base64.b64decode(entry["AllocResp"] or "")
                ),
            )
            for entry in data["PodDeviceEntries"] or []
        ]
        registered = data["RegisteredDevices"] or {}
        return Checkpoint(
            allocations, {name: frozenset(ids or ()) for name, ids in registered.items()}
        )
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, DecodeError) as error:
        raise UnreadableCheckpoint(f"{type(error).__name__}: {error}") from error
