"""The status as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, cast

from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from chassis.bus import CATALOG_TOPIC
from chassis.names import Api
from chassis.state.volumes import BOUND
from devherd import __version__
from devherd.keeper.status import Status

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_PHASES = ("Available", BOUND, "Released")
_UNIT_LABELS = ("resource", "device", "label", "serial", "health", "namespace", "pod")
MOST_UNIT_SERIES = 1000


def render_metrics(status: Status) -> bytes:
    return generate_latest(_StatusCollector(status))


def _metric(kind: Any, name: str, meaning: str, values: Any, *labels: str) -> Metric:
    """`values` is a number, within one mapping for each label."""
    samples: list[tuple[tuple[str, ...], Any]] = [((), values)]
    for _ in labels:
        samples = [((*keys, key), v) for keys, inner in samples for key, v in inner.items()]
    family = kind(name, meaning, labels=labels)
    for keys, value in samples:
        family.add_metric(keys, value)
    return cast(Metric, family)


_gauge, _counter = partial(_metric, GaugeMetricFamily), partial(_metric, CounterMetricFamily)


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        parts = (
            _of_the_instance,
            _of_resources,
            _of_units,
            _of_the_driver,
            _of_the_cluster,
            _of_volumes,
        )
        for part in (*parts, _of_generic_device_plugin):
            yield from part(self._status)


def _of_the_instance(status: Status) -> Iterator[Metric]:
    yield _gauge("devherd_build_info", "The release.", {__version__: 1}, "version")
    yield _gauge("devherd_ready", "1 when /readyz answers 200.", status.ready)
    yield _gauge("devherd_warnings", "Warnings that `devherd status` shows.", len(status.warnings))
    restarts = {process.name: process.restarts for process in status.processes}
    yield _counter("devherd_respawns", "Starts of a process after its first.", restarts, "process")
    meaning = "Lines left out because nobody read stdout."
    yield _counter("devherd_log_lines_dropped", meaning, status.dropped_log_lines)
    if (discovery := status.discovery) is None:
        return
    meaning = "0 while the config file is bad, and the last good one is in force."
    yield _gauge("devherd_config_valid", meaning, not discovery["config_errors"])
    meaning, reloads = "Readings of the config after the first.", {"ok": 0, "refused": 0}
    yield _counter("devherd_config_reloads", meaning, reloads | discovery["reloads"], "result")
    yield _counter("devherd_drift", "Changes that only a periodic scan found.", discovery["drift"])
    yield _counter("devherd_scans", "Whole scans of the devices.", discovery["scans"], "cause")


def _of_resources(status: Status) -> Iterator[Metric]:
    sick = {r.name: [bool(u["problem"]) for u in r.units if u["ids"]] for r in status.resources}
    units = {n: {"healthy": s.count(False), "unhealthy": s.count(True)} for n, s in sick.items()}
    meaning = "Units by health. A shared unit counts once."
    yield _gauge("devherd_units", meaning, units, "resource", "health")
    in_sync = {each.name: not each.out_of_sync for each in status.resources}
    meaning = "1 when the plugin has fresh state and an open stream to the kubelet."
    yield _gauge("devherd_in_sync", meaning, in_sync, "resource")
    stale = {
        each.name: len({holder["pod"] for holder in each.stale_holders})
        for each in status.resources
    }
    meaning = "Pods whose device has gone, has another number, or has passed to another ID."
    yield _gauge("devherd_stale_holders", meaning, stale, "resource")
    meaning = "Registrations with the kubelet, by what made them necessary."
    causes = _of_plugins(status, "registrations")
    yield _counter("devherd_registrations", meaning, causes, "resource", "cause")
    gaps = {**_of_plugins(status, "gaps"), CATALOG_TOPIC: status.catalog_gaps}
    meaning = "Gaps in the messages from discovery, each answered with a replay."
    yield _counter("devherd_bus_gaps", meaning, gaps, "topic")
    given, refused = _of_plugins(status, "allocations"), _of_plugins(status, "allocation_errors")
    asked = {name: {"ok": given[name], "refused": refused[name]} for name in given}
    meaning = "Containers that asked for devices."
    yield _counter("devherd_allocations", meaning, asked, "resource", "result")
    meaning = "Container starts refused because the stored answer led to other hardware or none."
    starts = _of_plugins(status, "refused_starts")
    yield _counter("devherd_refused_starts", meaning, starts, "resource")


def _of_units(status: Status) -> Iterator[Metric]:
    series = [
        (resource.name, unit, pod)
        for resource in status.resources
        for unit in resource.units
        for pod in unit["pods"] or [""]
    ]
    series.sort(key=lambda each: (not each[1]["problem"], not each[2]))
    meaning = "1 for each unit, and for each pod of a shared one."
    family = GaugeMetricFamily("devherd_unit_info", meaning, labels=_UNIT_LABELS)
    for resource, unit, pod in series[:MOST_UNIT_SERIES]:
        namespace, _, name = pod.partition("/")
        health = "unhealthy" if unit["problem"] else "healthy"
        of_device = unit["name"], unit["label"], unit["serial"]
        family.add_metric((resource, *of_device, health, namespace, name), 1)
    yield family
    meaning = "Series that devherd_unit_info has no room for: healthy and free units go first."
    yield _gauge("devherd_unit_info_left_out", meaning, max(len(series) - MOST_UNIT_SERIES, 0))


def _of_the_driver(status: Status) -> Iterator[Metric]:
    if (driver := status.driver) is None:
        return
    yield _gauge("devherd_dra_claims", "Claims that are prepared.", driver["claims"])
    meaning = "1 when this instance is the one that writes the ResourceSlices."
    yield _gauge("devherd_dra_publishing", meaning, driver["publishes"])
    meaning = "Claims that the kubelet asked about."
    yield _counter("devherd_dra_calls", meaning, driver["calls"], "verb", "result")
    meaning = "Requests to the API server."
    yield _counter("devherd_dra_api_calls", meaning, driver["api_calls"], "verb", "result")


def _of_the_cluster(status: Status) -> Iterator[Metric]:
    if (cluster := status.cluster) is None:
        return
    yield _counter("devherd_cluster_events", "Events that were sent.", cluster["events"])
    meaning = "Pods deleted, evicted or nudged, leftovers cleared, and volumes made or withdrawn."
    yield _counter("devherd_cluster_actions", meaning, cluster["actions"], "action")


def _of_volumes(status: Status) -> Iterator[Metric]:
    offered = (each.name for each in status.resources if each.api is Api.VOLUME)
    resources = sorted({*offered, *(each["resource"] for each in status.volumes)})
    phases = {name: Counter(dict.fromkeys(_PHASES, 0)) for name in resources}
    missing = dict.fromkeys([*(each.name for each in status.resources), *resources], 0)
    for each in status.volumes:
        phases[each["resource"]][each["phase"]] += 1
        missing[each["resource"]] += bool(each["problem"]) and each["phase"] == BOUND
    yield _gauge("devherd_volumes", "PersistentVolumes by phase.", phases, "resource", "phase")
    meaning = "Bound volumes whose disk is gone, or cannot be told from a copy."
    yield _gauge("devherd_volumes_missing", meaning, missing, "resource")


def _of_generic_device_plugin(status: Status) -> Iterator[Metric]:
    """Under its names, so that its users' dashboards keep working."""
    healthy = {each.name: len(each.healthy_ids) for each in status.resources}
    yield _gauge("generic_device_plugin_devices", "Healthy device IDs.", healthy, "resource")
    meaning, given = "Containers that were given devices.", _of_plugins(status, "allocations")
    yield _counter("generic_device_plugin_allocations", meaning, given, "resource")
    meaning, causes = "Registrations after the first.", _of_plugins(status, "registrations")
    restarts = {name: max(sum(each.values()) - 1, 0) for name, each in causes.items()}
    yield _counter("generic_device_plugin_restarts", meaning, restarts, "resource")


def _of_plugins(status: Status, key: str) -> Mapping[str, Any]:
    return {each.name: each.plugin.get(key) for each in status.resources if each.plugin}
