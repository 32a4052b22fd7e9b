"""devherd on a crowded node: near its memory limit, short of CPU, or beside a busy pod."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

from chassis.kubelet.checkpoint import FILE_NAME
from chassis.process.cgroup import MIB
from tests.bench import costs, timings
from tests.bench.node import DOMAIN, KUBELET_ROOT, rest
from tests.bench.subjects import RUNTIME, devherd
from tests.rigs import crowds
from tests.rigs.api_objects import NODE
from tests.rigs.api_server import ApiServer
from tests.rigs.cgroups import Cgroup
from tests.rigs.footprint import footprint
from tests.rigs.machine import run
from tests.rigs.service import DEVHERD

# It runs the command, and then prints its own anonymous memory.
_WEIGHED = (
    "import sys, devherd.cli; devherd.cli.main();"
    "print(open('/proc/self/status').read().partition('RssAnon:')[2].split()[0])"
)
_SHARES_A_CORE = 1024


@contextlib.contextmanager
def _serving(node, isolation, count, wrapper=(), **config):
    """Yields the process, and the milliseconds until `count` resources were listed."""
    with node.fresh_kubelet():
        since = time.monotonic()
        with devherd(isolation).running(node, wrapper=wrapper, **config) as process:
            yield process, node.ms_until_offering(count, since)


def _generic(count, ids=1):
    return {"partitions": [], "devices": crowds.resources(count, ids)}


def commands(node, subject, samples):
    with _serving(node, "resource", 1, **_generic(1)):
        for words in (
            ["explain", "r0"],
            ["devices"],
            ["status"],
            ["check", "--config", node.config],
        ):
            kib = int(run(sys.executable, "-c", _WEIGHED, *words).split()[-1])
            yield f"memory of {words[0]}", [kib / 1024], "MiB"


@contextlib.contextmanager
def _at_the_printed_limit(node, count, **config):
    """Yields a function that gives the figures, once two of each command have run."""
    node.write_configs(**config)
    check = ("check", "--config", node.config, "--state-dir", node.folder / "state")
    limit = json.loads(run(DEVHERD, *check, "--json"))["memory_mib"]

    def peak():
        return [int(cgroup.get("memory.max_usage_in_bytes")) / MIB]

    def figures(title, resource):
        yield f"peak, {title}", peak(), "MiB"
        for words in (("status", "--json"), ("explain", resource), (*check, "--against-kubelet")):
            crowds.at_once(lambda each: run(*cgroup.wrapper, DEVHERD, *each), [words] * 2)
        yield f"peak with commands, {title}", peak(), "MiB"
        yield f"printed limit, {title}", [limit], "MiB"
        yield f"kills, {title}", [cgroup.oom_kills()], "count"

    with contextlib.closing(Cgroup(node.folder, "memory")) as cgroup:
        cgroup.limit_memory(limit)
        with _serving(node, "resource", count, cgroup.wrapper, **config):
            yield figures
    shutil.rmtree(node.folder / "state")


def crowded(node, subject, samples):
    shutil.rmtree(node.folder / "state", ignore_errors=True)
    for count, ids in ((1, 1), (8, 10_000)):
        with _at_the_printed_limit(node, count, **_generic(count, ids)) as figures:
            timings.kubelet_restarts(node, 3)
            rest(1)
            yield from figures(f"{count} of {ids} IDs", "r0")
    node.set_partitions(128)
    batch = {"name": "all", "matcher": "bench_(.*)", "count": 250}
    with _at_the_printed_limit(node, 1, partitions=[], batchPartitions=[batch]) as figures:
        pods = []
        for count in (110, 250):
            while len(pods) < count:
                pods.append(f"pod{len(pods)}")
                node.kubelet.admit(pods[-1], f"{DOMAIN}/batch-all")
            since = time.monotonic()
            crowds.at_once(node.kubelet.start_container, pods)
            yield f"{count} starts at once", [(time.monotonic() - since) * 1000], "ms"
            size = (KUBELET_ROOT / "device-plugins" / FILE_NAME).stat().st_size
            yield f"checkpoint, {count} pods", [size / MIB], "MiB"
        yield from figures("a batch with 250 pods", "batch-all")


def cluster(node, subject, samples):
    """What the cluster process adds, on a node with 110 pods."""
    with contextlib.closing(ApiServer(node.folder)) as api:
        for number in range(110):
            api.core.add_pod(f"pod{number}")
        flags = ["env", f"DEVHERD_KUBECONFIG={api.kubeconfig}", f"DEVHERD_NODE_NAME={NODE}"]
        for title, wrapper in (("without the cluster process", []), ("with it", flags)):
            with (
                contextlib.closing(Cgroup(node.folder, "memory")) as cgroup,
                _serving(node, "resource", 1, [*cgroup.wrapper, *wrapper], **_generic(1)) as tree,
            ):
                rest(5)
                yield f"idle CPU, {title}", [costs.idle_cpu(tree[0].pid, 10)], "ms/s"
                yield f"peak, {title}", [int(cgroup.get("memory.max_usage_in_bytes")) / MIB], "MiB"
                held = map(footprint, costs.tree_of(tree[0].pid))
                yield f"tasks, {title}", [sum(each["threads"] for each in held)], "count"


def starved(node, subject, samples):
    for isolation, count, millicores in (
        ("shared", 128, 150),
        ("shared", 256, 500),
        ("resource", 80, 100),
    ):
        title = f"{count} {isolation} at {millicores}m"
        with contextlib.closing(Cgroup(node.folder, "cpu")) as cgroup:
            cgroup.limit_cpu(millicores)
            with _serving(node, isolation, count, cgroup.wrapper, **_generic(count)) as (_, start):
                yield f"cold start, {title}", [start], "ms"
                node.kubelet.stop()
                node.kubelet.start()
                yield (
                    f"kubelet restart, {title}",
                    [node.ms_until_offering(count, node.kubelet.serving_since)],
                    "ms",
                )
                starts = (int(each.read_text()) for each in RUNTIME.glob("*.starts"))
                yield f"respawns, {title}", [sum(each - 1 for each in starts)], "count"
                cgroup.limit_cpu(None)


def requests(node, subject, samples):
    """On one core, beside a pod that requests a whole core and uses it."""
    on_one_core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    with contextlib.ExitStack() as stack:
        ours, theirs = (
            stack.enter_context(contextlib.closing(Cgroup(node.folder, "cpu"))) for _ in "ab"
        )
        theirs.set("cpu.shares", _SHARES_A_CORE)
        stack.enter_context(
            _serving(node, "resource", len(node.partitions), [*ours.wrapper, *on_one_core])
        )
        busy = stack.enter_context(
            subprocess.Popen([*theirs.wrapper, *on_one_core, "sh", "-c", "while :; do :; done"])
        )
        stack.callback(busy.kill)
        for millicores in (20, 100, 250, 500):
            ours.set("cpu.shares", _SHARES_A_CORE * millicores // 1000)
            times = []
            for _ in range(samples // 3 + 1):
                rest(1.2)
                times += timings.kubelet_restarts(node, 1)
            yield f"kubelet restart, request of {millicores}m", times, "ms"


def tasks_and_descriptors(node, subject, samples):
    for isolation in ("resource", "shared"):
        for count in (1, 33):
            with _serving(node, isolation, count, **_generic(count)) as (process, _):
                timings.kubelet_restarts(node, 3)
                held = list(map(footprint, costs.tree_of(process.pid)))
                title = f"{count} {isolation}"
                yield f"tasks, {title}", [sum(each["threads"] for each in held)], "count"
                most = max(each["descriptors"] for each in held)
                yield f"most descriptors of a process, {title}", [most], "count"
                yield f"descriptors of supervisord, {title}", [held[0]["descriptors"]], "count"
