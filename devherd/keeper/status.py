"""The truth about a running instance, from supervisord and the processes' reports.

`devherd status`, `/readyz` and `/metrics` all show this.
"""

from dataclasses import dataclass
from typing import Any

from chassis.names import CLUSTER, DISCOVERY, DRA, KEEPER, PLUGINS, SUPERVISORD, Api, process_name
from chassis.process.reports import (
    ClusterReport,
    DiscoveryReport,
    DriverReport,
    PluginReport,
    ResourceReport,
    StaleHolderReport,
    SyncReport,
    UnitReport,
    VolumeReport,
    read_report,
    read_starts,
)
from chassis.process.stalls import state_and_parent
from chassis.settings import RuntimeDirectory
from devherd.keeper.supervisord import Program, Supervisord

_NO_REPORT = "is starting, or cannot write its report; see its log"
_SERVED_BY = {
    Api.DEVICE_PLUGIN: "its plugin",
    Api.DRA: "the DRA driver",
    Api.VOLUME: "the cluster process",
}


@dataclass(frozen=True)
class ProcessStatus:
    name: str
    pid: int | None
    restarts: int
    trouble: str  # why its report cannot be believed; empty if it can


@dataclass(frozen=True)
class ResourceStatus:
    name: str
    units: list[UnitReport]
    process: ProcessStatus
    out_of_sync: str  # why; empty when in sync
    plugin: PluginReport | None
    api: Api
    stale_holders: list[StaleHolderReport]

    @property
    def total(self) -> int:
        return sum(len(unit["ids"]) for unit in self.units)

    @property
    def healthy_ids(self) -> set[str]:
        return {i for unit in self.units if not unit["problem"] for i in unit["ids"]}

    @property
    def holders(self) -> list[str]:
        return sorted({pod for unit in self.units for pod in unit["holders"]})

    @property
    def pods(self) -> list[str]:
        return sorted({pod for unit in self.units for pod in unit["pods"]})


@dataclass(frozen=True)
class Status:
    processes: list[ProcessStatus]
    resources: list[ResourceStatus]
    discovery: DiscoveryReport | None
    problems: list[str]  # why it is not ready
    warnings: list[str]
    catalog_gaps: int
    dropped_log_lines: int
    driver: DriverReport | None = None
    serves_http: bool = False
    cluster: ClusterReport | None = None

    @property
    def ready(self) -> bool:
        return not self.problems

    @property
    def volumes(self) -> list[VolumeReport]:
        return self.discovery["volumes"] if self.discovery else []


def collect_status(runtime: RuntimeDirectory) -> Status:
    programs = Supervisord(runtime).programs()
    # Discovery's comes first: a plugin's report read after it can only be further on.
    reports = {name: read_report(runtime, name) for name in (DISCOVERY, KEEPER, SUPERVISORD)}
    discovery: DiscoveryReport | None = reports[DISCOVERY].get("content")
    keeper = reports[KEEPER].get("content", {})

    def process_status(name: str, reporting_as: str = "") -> ProcessStatus:
        author = reporting_as or name
        if author not in reports:
            reports[author] = read_report(runtime, author)
        program = programs.get(name)
        pid = program.pid or None if program else None
        restarts = max(read_starts(runtime, name) - 1, 0)
        return ProcessStatus(name, pid, restarts, _trouble(program, reports[author]))

    processes = {name: process_status(name) for name in programs}
    trouble = process_status(DISCOVERY).trouble
    problems = [f"discovery {trouble}"] if trouble else []
    if discovery and discovery["started_on_last_good"]:
        problems.append(f"started on the last good config: {discovery['config_errors'][0]}")
    problems += discovery["left_out"] if discovery else []
    # Whichever process starts the plugins.
    starter = reports.get(PLUGINS, reports[KEEPER]).get("content", {})
    not_started = starter.get("not_started", {})
    driver: DriverReport | None = reports[DRA].get("content") if DRA in programs else None
    cluster_host = DRA if DRA in programs else CLUSTER
    of_cluster = process_status(cluster_host, CLUSTER)
    cluster: ClusterReport | None = None if of_cluster.trouble else reports[CLUSTER].get("content")
    resources = []
    for name, published in sorted(discovery["resources"].items()) if discovery else ():
        own, api = process_name(name), Api(published["api"])
        if api is Api.VOLUME:
            process, plugin = of_cluster, None
        elif api is Api.DRA:
            process, plugin = process_status(DRA), driver["resources"].get(name) if driver else None
        else:
            host = PLUGINS if PLUGINS in programs else own
            process = processes.get(own) or process_status(host, own)
            plugin = reports[own].get("content")
        epoch = discovery["epoch"] if discovery else ""
        sync = cluster["volumes"] if api is Api.VOLUME and cluster else plugin
        reason = not_started.get(name) or _out_of_sync(process, sync, epoch, published)
        units, stale = published["units"], published["stale_holders"]
        resources.append(ResourceStatus(name, units, process, reason, plugin, api, stale))
    problems += [f"{each.name}: {each.out_of_sync}" for each in resources if each.out_of_sync]
    warnings = (discovery["warnings"] if discovery else []) + keeper.get("warnings", [])
    # It is also needed before any device gives a resource, and for claims that outlast theirs.
    if (DRA in programs or (discovery and discovery["dra_driver"])) and not any(
        each.api is Api.DRA and each.out_of_sync for each in resources
    ):
        if trouble := process_status(DRA).trouble:
            problems.append(f"the DRA driver {trouble}")
        elif driver and driver["out_of_sync"]:
            problems.append(f"the DRA driver: {driver['out_of_sync']}")
    warnings += driver["warnings"] if driver else []
    is_on_its_own = CLUSTER in programs and DRA not in programs
    if is_on_its_own and (trouble := of_cluster.trouble) not in ("", _NO_REPORT):
        warnings.append(f"the cluster process {trouble}: no Events, and no pod is replaced")
    warnings += cluster["warnings"] if cluster else []
    if (trouble := process_status(KEEPER).trouble) not in ("", _NO_REPORT):
        warnings.append(f"the keeper {trouble}: no probes or metrics, and no new resources")
    return Status(
        processes=list(processes.values()),
        resources=resources,
        discovery=discovery,
        problems=problems,
        warnings=warnings,
        catalog_gaps=starter.get("gaps", 0),
        dropped_log_lines=reports[SUPERVISORD].get("content", {}).get("dropped_log_lines", 0),
        driver=driver,
        serves_http=bool(keeper.get("port")),
        cluster=cluster,
    )


def _trouble(program: Program | None, report: dict[str, Any]) -> str:
    if program is None:
        return "has not been started yet"
    if not program.pid:
        return "was stopped by hand" if program.state == "STOPPED" else "has exited; see its log"
    if report.get("pid") != program.pid:
        return _NO_REPORT
    return "is frozen" if state_and_parent(f"/proc/{program.pid}")[0] == "T" else ""


def _out_of_sync(
    process: ProcessStatus, plugin: SyncReport | None, epoch: str, published: ResourceReport
) -> str:
    subject = _SERVED_BY[Api(published["api"])]
    if process.trouble:
        return f"{subject} {process.trouble}"
    if plugin and plugin["out_of_sync"]:
        return plugin["out_of_sync"]
    if not plugin or plugin["epoch"] != epoch or plugin["sequence"] < published["sequence"]:
        return f"{subject} does not have the latest state yet"
    return ""
