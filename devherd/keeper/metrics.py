"""The status as Prometheus metrics."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from chassis.bus import CATALOG_TOPIC
from devherd import __version__
from devherd.status import Status

_Samples = Iterable[tuple[list[str], float]]


def render_metrics(status: Status) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_StatusCollector(status))
    return generate_latest(registry)


def _gauge(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family


def _counter(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_instance()
        yield from self._of_resources()
        yield from self._of_plugins()
        yield from self._of_the_driver()
        yield from self._of_generic_device_plugin()

    def _of_the_instance(self) -> Iterator[Metric]:
        status, discovery = self._status, self._status.discovery
        yield _gauge("devherd_build_info", "The release.", ["version"], [([__version__], 1)])
        yield _gauge("devherd_ready", "1 when /readyz answers 200.", [], [([], status.ready)])
        yield _gauge(
            "devherd_warnings",
            "Warnings that `devherd status` shows.",
            [],
            [([], len(status.warnings))],
        )
        yield _counter(
            "devherd_respawns",
            "Starts of a process after its first.",
            ["process"],
            (([process.name], process.restarts) for process in status.processes),
        )
        yield _counter(
            "devherd_log_lines_dropped",
            "Lines left out because nobody read stdout.",
            [],
            [([], status.dropped_log_lines)],
        )
        if discovery is not None:
            yield _gauge(
                "devherd_config_valid",
                "0 while the config file is bad, and the last good one is in force.",
                [],
                [([], not discovery["config_errors"])],
            )
            yield _counter(
                "devherd_config_reloads",
                "Readings of the config after the first.",
                ["result"],
                (([result], discovery["reloads"].get(result, 0)) for result in ("ok", "refused")),
            )
            yield _counter(
                "devherd_drift",
                "Changes that only a periodic scan found.",
                [],
                [([], discovery["drift"])],
            )
            yield _counter(
                "devherd_scans",
                "Whole scans of the devices.",
                ["cause"],
                (([cause], count) for cause, count in discovery["scans"].items()),
            )

    def _of_resources(self) -> Iterator[Metric]:
        resources = self._status.resources
        yield _gauge(
            "devherd_units",
            "Units by health. A shared unit counts once.",
            ["resource", "health"],
            (
                (
                    [each.name, health],
                    sum(bool(u["problem"]) == is_bad for u in each.units if u["ids"]),
                )
                for each in resources
                for health, is_bad in (("healthy", False), ("unhealthy", True))
            ),
        )
        yield _gauge(
            "devherd_in_sync",
            "1 when the plugin has fresh state and an open stream to the kubelet.",
            ["resource"],
            (([each.name], not each.out_of_sync) for each in resources),
        )
        yield _gauge(
            "devherd_stale_holders",
            "Pods that hold a unit whose hardware has gone or has passed to another ID.",
            ["resource"],
            (([each.name], len(each.stale_holders)) for each in resources),
        )

    def _of_plugins(self) -> Iterator[Metric]:
        plugins = [(each.name, each.plugin) for each in self._status.resources if each.plugin]
        yield _counter(
            "devherd_registrations",
            "Registrations with the kubelet, by what made them necessary.",
            ["resource", "cause"],
            (
                ([name, cause], count)
                for name, plugin in plugins
                for cause, count in plugin["registrations"].items()
            ),
        )
        yield _counter(
            "devherd_bus_gaps",
            "Gaps in the messages from discovery, each answered with a replay.",
            ["topic"],
            [
                *(([name], plugin["gaps"]) for name, plugin in plugins),
                ([CATALOG_TOPIC], self._status.catalog_gaps),
            ],
        )
        yield _counter(
            "devherd_allocations",
            "Containers that asked for devices.",
            ["resource", "result"],
            (
                ([name, result], count)
                for name, plugin in plugins
                for result, count in (
                    ("ok", plugin["allocations"]),
                    ("refused", plugin["allocation_errors"]),
                )
            ),
        )
        yield _counter(
            "devherd_refused_starts",
            "Container starts refused because the stored answer led to other hardware or none.",
            ["resource"],
            (([name], plugin["refused_starts"]) for name, plugin in plugins),
        )

    def _of_the_driver(self) -> Iterator[Metric]:
        if (driver := self._status.driver) is None:
            return
        yield _gauge(
            "devherd_dra_claims", "Claims that are prepared.", [], [([], driver["claims"])]
        )
        yield _gauge(
            "devherd_dra_publishing",
            "1 when this instance is the one that writes the ResourceSlices.",
            [],
            [([], driver["publishes"])],
        )
        for name, meaning, counts in (
            ("devherd_dra_calls", "Claims that the kubelet asked about.", driver["calls"]),
            ("devherd_dra_api_calls", "Requests to the API server.", driver["api_calls"]),
        ):
            samples = (([v, result], n) for v in counts for result, n in counts[v].items())
            yield _counter(name, meaning, ["verb", "result"], samples)

    def _of_generic_device_plugin(self) -> Iterator[Metric]:
        """Under its names, so that its users' dashboards keep working."""
        resources = self._status.resources
        plugins = [(each.name, each.plugin) for each in resources if each.plugin]
        yield _gauge(
            "generic_device_plugin_devices",
            "Healthy device IDs.",
            ["resource"],
            (([each.name], len(each.healthy_ids)) for each in resources),
        )
        yield _counter(
            "generic_device_plugin_allocations",
            "Containers that were given devices.",
            ["resource"],
            (([name], plugin["allocations"]) for name, plugin in plugins),
        )
        yield _counter(
            "generic_device_plugin_restarts",
            "Registrations after the first.",
            ["resource"],
            (
                ([name], max(sum(plugin["registrations"].values()) - 1, 0))
                for name, plugin in plugins
            ),
        )
