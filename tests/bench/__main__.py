"""Time devherd, or any other device plugin, at a stand-in kubelet's end."""

import argparse
import contextlib
import json
import os
import platform
import signal
import sys
import tempfile
import time
from pathlib import Path

import chassis  # noqa: F401  (sets gRPC's variables before anything imports it)
from chassis.settings import ISOLATIONS
from tests.bench import costs, stresses, timings
from tests.bench.figures import Figures
from tests.bench.node import MOST_RESOURCES, Node, rest
from tests.bench.subjects import BARE, Subject, devherd
from tests.rigs import machine
from tests.rigs.cgroups import own_v1_cgroup
from tests.rigs.procfs import anonymous_mib

MEASURES = ("start", "allocate", "restart", "unplug", "memory", "idle", "kill", "charge")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("--resources", type=int, nargs="+", default=[1, 8, 32, 128], metavar="N")
    parser.add_argument("--isolation", choices=ISOLATIONS, nargs="*", default=ISOLATIONS)
    everything = (*MEASURES, *stresses.STRESSES)
    parser.add_argument("--only", choices=everything, nargs="+", default=everything)
    parser.add_argument("--samples", type=int, default=15, help="of each time (default: 15)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument(
        "--command",
        action="append",
        default=[],
        help="another plugin to time; {config} is a config for udev-manager, {generic_config} one "
        "for generic-device-plugin, and {plugin_directory} the kubelet's",
    )
    arguments = parser.parse_args()
    if not all(1 <= count <= MOST_RESOURCES for count in arguments.resources):
        parser.error(f"--resources takes numbers from 1 to {MOST_RESOURCES}")
    if arguments.samples < 1 or not all(map(str.strip, arguments.command)):
        parser.error("--samples takes 1 or more, and --command cannot be empty")
    return arguments


def measure(node, subject, only, samples):
    """Yields each measure's name, samples and unit."""
    count, starts = len(node.partitions), []
    for left in reversed(range(samples // 5 + 1 if "start" in only else 1)):
        with node.fresh_kubelet():
            since = time.monotonic()
            with subject.running(node) as process:
                starts.append(node.ms_until_offering(count, since))
                if not left:
                    yield "cold start", starts, "ms"
                    rest(1)
                    yield from measure_running(node, subject, process.pid, only, samples)
    if "charge" in only and own_v1_cgroup("memory"):
        yield "peak charge", [costs.peak_charge_mib(node, subject)], "MiB"


def measure_running(node, subject, pid, only, samples):
    if "allocate" in only:
        yield "Allocate", timings.allocations(node, samples * 20), "ms"
    if "restart" in only:
        yield "kubelet restart", timings.kubelet_restarts(node, samples), "ms"
    if "unplug" in only and subject.sees_devices:
        unplugs, replugs = timings.replugs(node, samples)
        yield from (("unplug", unplugs, "ms"), ("replug", replugs, "ms"))
    if "memory" in only:  # After that work, and before any process is new again.
        yield "memory", [costs.memory_mib(pid)], "MiB"
        yield "anonymous memory", [costs.memory_mib(pid, anonymous_mib)], "MiB"
    if "idle" in only:
        rest(2)
        yield "idle CPU", [costs.idle_cpu(pid, 10)], "ms/s"
    if "kill" in only and subject.respawns:
        yield "killed plugin", timings.kills(node, samples // 2 + 1), "ms"


def run_all(node, arguments, figures):
    ours = [devherd(isolation) for isolation in arguments.isolation]
    others = [Subject(Path(each.split()[0]).name, each) for each in arguments.command]
    for count in arguments.resources if set(MEASURES) & set(arguments.only) else ():
        node.set_partitions(count)
        if "unplug" in arguments.only:
            unplugs, replugs = timings.udevds_announcements(node, arguments.samples)
            figures.add("unplug", "udevd", count, unplugs)
            figures.add("replug", "udevd", count, replugs)
        for subject in (BARE, *ours, *others):
            print(f"{subject.name}, {count} resources", file=sys.stderr)
            for name, samples, unit in measure(node, subject, arguments.only, arguments.samples):
                figures.add(name, subject.name, count, samples, unit)
    for key in (key for key in stresses.STRESSES if key in arguments.only and ours):
        print(f"{ours[0].name}, {key}", file=sys.stderr)
        node.set_partitions(stresses.RESOURCES)
        for name, samples, unit in stresses.STRESSES[key](node, ours[0], arguments.samples):
            figures.add(name, ours[0].name, stresses.RESOURCES, samples, unit)


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Loop devices would outlive us.
    machine.enter()
    if not machine.is_private:
        sys.exit(f"the benchmark needs root and namespaces ({machine.why_not_private})")
    figures, ticks = Figures(), costs.machine_ticks()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="dh", dir="/tmp") as folder,
            contextlib.closing(Node(Path(folder))) as node,
        ):
            run_all(node, arguments, figures)
    finally:
        stolen = costs.stolen_percent(ticks)
        print(figures.table())
        print(f"A hypervisor withheld {stolen}% of the CPU time that was wanted.", file=sys.stderr)
    if arguments.json:
        about = {
            "architecture": platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
            "python": platform.python_version(),
            "stolen_percent": stolen,
        }
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        arguments.json.write_text(json.dumps({**about, "figures": figures.rows()}, indent=1))


if __name__ == "__main__":
    main()
