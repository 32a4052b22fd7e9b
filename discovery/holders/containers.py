"""Containers as holders, and what the kubelet's log links tell of them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from chassis.files import list_directory

_LOG_OF_A_CONTAINER = re.compile(r".*/([^/_]+)_([^/_]+)_([^/_]+)/([^/]+)/\d+\.log")


@dataclass(frozen=True)
class Holding:
    """What one container has of one resource."""

    resource: str
    ids: tuple[str, ...]
    owner: str  # the pod's UID, or the claim's
    pod: str = ""  # namespace/name
    pod_uid: str = ""
    container: str = ""  # empty for a claim whose containers the kubelet does not list
    claim: str = ""  # namespace/name

    @property
    def key(self) -> tuple[str, str, str, str]:
        return (
            self.resource,
            self.owner,
            self.pod if self.container and self.claim else "",
            self.container,
        )

    @property
    def holder(self) -> str:
        return self.pod or (f"claim {self.claim}" if self.claim else f"pod {self.pod_uid}")


class ContainerStart(NamedTuple):
    pod: str
    pod_uid: str
    container: str
    at: float  # Unix time


def read_container_starts(directory: Path) -> list[ContainerStart]:
    """The kubelet makes a link to its log for each container that it starts. No log is opened."""
    starts = []
    for name in list_directory(directory):
        try:
            target, status = os.readlink(directory / name), os.lstat(directory / name)
        except OSError:
            continue
        if found := _LOG_OF_A_CONTAINER.fullmatch(target):
            namespace, pod, uid, container = found.groups()
            starts.append(ContainerStart(f"{namespace}/{pod}", uid, container, status.st_mtime))
    return starts


def starts_of(holding: Holding, starts: Iterable[ContainerStart]) -> Iterator[ContainerStart]:
    for each in starts:
        is_its_pod = each.pod_uid == holding.pod_uid if holding.pod_uid else each.pod == holding.pod
        if is_its_pod and holding.container in ("", each.container):
            yield each
