"""The way back: each process keeps a report of itself in the runtime directory."""

import contextlib
import json
from typing import Any, TypedDict

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory


class SyncReport(TypedDict):
    """Of whoever passes a resource on."""

    out_of_sync: str  # why; empty when in sync
    epoch: str
    sequence: int


class PluginReport(SyncReport):
    endpoint: str
    watching: str  # "inotify" or "polling"
    registrations: dict[str, int]  # by cause
    gaps: int
    allocations: int
    allocation_errors: int
    refused_starts: int


class DriverReport(TypedDict):
    out_of_sync: str  # why, for every resource; empty when in sync
    resources: dict[str, PluginReport]
    api_version: str
    publishes: bool  # False while an overlapping instance writes the slices
    claims: int
    api_calls: dict[str, dict[str, int]]  # by verb and result
    calls: dict[str, dict[str, int]]  # the kubelet's, by verb and result, for each claim
    warnings: list[str]


class ClusterReport(TypedDict):
    acts: bool  # False while an overlapping instance does
    actions: dict[str, int]  # on pods and the Node, by kind
    events: int
    volumes: SyncReport
    warnings: list[str]
    explanations: int  # the last request that `notes` answers
    notes: list[str]


class VolumeReport(TypedDict):
    name: str
    resource: str
    device: str
    path: str
    phase: str
    claim: str | None
    pods: list[str]
    problem: str | None  # with its disk


class UnitReport(TypedDict):
    name: str
    ids: list[str]
    problem: str
    holders: list[str]
    pods: list[str]  # namespace/name, through any API
    device: str  # such as "partition db_3"
    label: str
    serial: str
    paths: list[str]  # of the nodes that a pod is given by name
    volume: str  # its name, if it is offered as one


class StaleHolderReport(TypedDict):
    pod: str
    container: str | None
    ids: list[str]
    device: str
    condition: str
    number_taken_by: str | None
    message: str


class ResourceReport(TypedDict):
    sequence: int
    api: str
    units: list[UnitReport]
    stale_holders: list[StaleHolderReport]


class SetAsideReport(TypedDict):
    rule: str
    resource: str
    reason: str


class DiscoveryReport(TypedDict):
    epoch: str
    node: str
    set_aside: list[SetAsideReport]  # the rules whose nodeSelector does not match, or waits
    dra_driver: str
    undecided: list[str]  # resources that were offered before, and whose rule cannot tell yet
    events: str  # "udevd" or "kernel"
    plugin_directory: str
    pod_resources_socket: str
    resources: dict[str, ResourceReport]
    volumes: list[VolumeReport]  # also those whose rule or disk has gone
    warnings: list[str]
    left_out: list[str]  # for lack of memory: a sentence for each resource
    scans: dict[str, int]  # by cause
    drift: int
    idle_rules: dict[str, str]  # those that match nothing: the resource that each would give
    config_errors: list[str]
    started_on_last_good: bool
    reloads: dict[str, int]  # by result


class KeeperReport(TypedDict):
    port: int | None
    gaps: int
    not_started: dict[str, str]  # why, by resource
    warnings: list[str]


def read_report(runtime: RuntimeDirectory, process: str) -> dict[str, Any]:
    """`pid` and the process's own `content`; empty if it has written none."""
    try:
        report: dict[str, Any] = json.loads(runtime.report(process).read_bytes())
    except (OSError, ValueError):
        return {}
    return report


def read_starts(runtime: RuntimeDirectory, process: str) -> int:
    try:
        return int(runtime.start_count(process).read_text())
    except (OSError, ValueError):
        return 0


def count_start(runtime: RuntimeDirectory, process: str) -> None:
    """Apart from the report, so that a process which crashes before it has one is counted too."""
    with contextlib.suppress(OSError):
        write_atomically(runtime.start_count(process), b"%d" % (read_starts(runtime, process) + 1))
