"""devherd with eight resources, while one thing grows tenfold or its CPU is limited."""

import contextlib
import http.client
import itertools
import sys
import threading
import time

from chassis.names import KEEPER
from chassis.process.reports import read_report
from chassis.settings import ISOLATIONS, RuntimeDirectory
from devherd.keeper.status import collect_status
from discovery.config.schema import MAX_RESOURCES
from tests.bench import costs, crowding, timings
from tests.bench.node import DOMAIN, MOST_RESOURCES, rest, unplug
from tests.bench.subjects import RUNTIME, devherd
from tests.rigs import crowds
from tests.rigs.cgroups import Cgroup, own_v1_cgroup
from tests.rigs.machine import run
from tests.rigs.uevents import storm

RESOURCES = 8
_PROBE_TIMEOUT = 5.0  # The shorter of the chart's two.


@contextlib.contextmanager
def _started(node, subject, offering=RESOURCES, **options):
    with node.fresh_kubelet():
        since = time.monotonic()
        with subject.running(node, **options) as process:
            yield process.pid, node.ms_until_offering(offering, since)


def unrelated_devices(node, subject, samples):
    """Network links, which one rule makes discovery read and keep, and none matches."""
    rule = {"name": "none", "match": {"subsystem": "net", "name": "absent"}}
    for count in (200, 2000):
        pairs = (f"link add a{n} group 7 type veth peer name b{n}" for n in range(count // 2))
        run("ip", "-batch", "-", input="\n".join(pairs))
        node.udevd.settle()
        with _started(node, subject, resources=[rule]) as (pid, start):
            yield f"cold start, {count} devices", [start], "ms"
            rest(1)
            yield f"unplug, {count} devices", timings.replugs(node, samples)[0], "ms"
            rest(2)
            yield f"idle CPU, {count} devices", [costs.idle_cpu(pid, 5)], "ms/s"
            yield f"memory, {count} devices", [costs.memory_mib(pid)], "MiB"
        run("ip", "link", "delete", "group", "7")
        node.udevd.settle()


def many_rules(node, subject, samples):
    """In place of the `partitions` rule, a native rule for each partition, or one for all."""
    for count in (1, MOST_RESOURCES):
        node.set_partitions(count)
        labels = ({"ID_PART_ENTRY_NAME": f"bench_{each.number}"} for each in node.partitions)
        rules = [
            {"name": f"disk-{number}", "match": {"subsystem": "block", "properties": label}}
            for number, label in enumerate(labels)
        ]
        with _started(node, subject, count, partitions=[], resources=rules):
            rest(1)
            unplugs, replugs = timings.replugs(node, samples)
            yield f"unplug, {count} native rules", unplugs, "ms"
            yield f"replug, {count} native rules", replugs, "ms"
        match = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "bench_.*"}}
        one_rule = [{"name": "disk-{label}", "match": match}]
        with _started(node, subject, count, partitions=[], resources=one_rule):
            rest(1)
            yield f"unplug, a native rule for {count}", timings.replugs(node, samples)[0], "ms"
        # Each matches all the partitions, which stay resources of their own as above.
        for title, rule in (
            ("a path", {"match": {"path": f"{node.disk.node}p*"}}),
            ("whole hardware", {"match": match, "unit": "hardware"}),
        ):
            rules = [{"name": "disk-{label}", **rule}]
            with _started(node, subject, count, partitions=[], resources=rules):
                rest(1)
                yield f"unplug, {title} for {count}", timings.replugs(node, samples)[0], "ms"


def many_resources(node, subject, samples):
    """A GPT has too few slots for the most that a node takes, so these are all one node."""
    for isolation, count in itertools.product(ISOLATIONS, (64, MAX_RESOURCES)):
        title, devices = f"{count} {isolation}", crowds.resources(count)
        with _started(node, devherd(isolation), count, partitions=[], devices=devices) as (pid, ms):
            yield f"cold start, {title}", [ms], "ms"
            rest(1)
            yield f"kubelet restart, {title}", timings.kubelet_restarts(node, 3), "ms"
            yield f"memory, {title}", [costs.memory_mib(pid)], "MiB"
            rest(2)
            yield f"idle CPU, {title}", [costs.idle_cpu(pid, 10)], "ms/s"


def many_ids(node, subject, samples):
    partition = node.disk.plug("wide", number=RESOURCES + 1)
    node.udevd.settle()
    match = {"subsystem": "block", "name": partition.node.name}
    for count in (1000, 10_000):
        rule = {"name": "wide", "match": match, "shares": count}
        with _started(node, subject, RESOURCES + 1, resources=[rule]):
            wide = timings.replugs(node, samples // 3 + 1, [partition])[0]
            yield f"unplug, {count} IDs", wide, "ms"
            yield f"unplug beside {count} IDs", timings.replugs(node, samples)[0], "ms"
            yield f"Allocate, {count} IDs", timings.allocations(node, 100, f"{DOMAIN}/wide"), "ms"
    unplug(partition)


def storms(node, subject, samples):
    """Events for one partition, with udevd's repeat of each, and then another is unplugged."""
    with _started(node, subject) as (pid, _):
        for count in (1000, 10_000):
            rest(1)
            before = costs.cpu_ms(pid)
            storm(node.partitions[0].syspath, count)
            since = time.monotonic()
            unplug(node.partitions[1])
            yield (
                f"unplug after {count} events",
                [node.ms_until_offering(RESOURCES - 1, since)],
                "ms",
            )
            run("udevadm", "settle", "--timeout", "600")
            rest(1)
            yield f"CPU for {count} events", [costs.cpu_ms(pid) - before], "ms"
            node.partitions[1].plug()
            node.ms_until_offering(RESOURCES, since)


def limited_cpu(node, subject, samples):
    if not own_v1_cgroup("cpu"):
        print("left out: a CPU limit needs cgroup v1", file=sys.stderr)
        return
    with contextlib.closing(Cgroup(node.folder, "cpu")) as cgroup:
        cgroup.limit_cpu(100)
        with _Prober() as prober, _started(node, subject, wrapper=cgroup.wrapper) as (_, start):
            yield "cold start, 100m", [start], "ms"
            restarts, readiness = [], []
            for _ in range(5):
                rest(2)  # A throttled process is still paying for the last one.
                restarts += timings.kubelet_restarts(node, 1)
                readiness.append(prober.ms_until_ready())
            yield "kubelet restart, 100m", restarts, "ms"
            yield "then /readyz, 100m", readiness, "ms"
            prober.stop()
            respawns = sum(p.restarts for p in collect_status(RuntimeDirectory(RUNTIME)).processes)
            yield "/healthz, 100m", prober.times, "ms"
            yield "failed probes, 100m", [prober.failures], "count"
            yield "respawns, 100m", [respawns], "count"


class _Prober(threading.Thread):
    """Asks /healthz every second, from when the keeper first listens."""

    def __init__(self):
        super().__init__()
        self.times, self.failures = [], 0
        self._stopping = threading.Event()

    def __enter__(self):
        RuntimeDirectory(RUNTIME).report(KEEPER).unlink(missing_ok=True)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._stopping.set()
        self.join()

    def ms_until_ready(self):
        since = time.monotonic()
        while not _answers_ok(_keepers_port(), "/readyz"):
            if time.monotonic() > since + 60:
                raise TimeoutError("/readyz has failed for a minute")
            rest(0.2)
        return (time.monotonic() - since) * 1000

    def run(self):
        while not self._stopping.wait(1):
            if port := _keepers_port():
                since = time.monotonic()
                self.failures += not _answers_ok(port, "/healthz")
                self.times.append((time.monotonic() - since) * 1000)


def _keepers_port():
    return read_report(RuntimeDirectory(RUNTIME), KEEPER).get("content", {}).get("port")


def _answers_ok(port, route):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_PROBE_TIMEOUT)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request("GET", route)
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


STRESSES = {
    "devices": unrelated_devices,
    "rules": many_rules,
    "resources": many_resources,
    "ids": many_ids,
    "storm": storms,
    "limit": limited_cpu,
    "commands": crowding.commands,
    "crowded": crowding.crowded,
    "cluster": crowding.cluster,
    "starved": crowding.starved,
    "requests": crowding.requests,
    "tasks": crowding.tasks_and_descriptors,
}
