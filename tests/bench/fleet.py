"""How long `kubectl devherd` takes over many nodes: `python -m tests.bench.fleet`.

kubectl and the plugin are real. The API server and the nodes are stand-ins on loopback.
"""

import argparse
import contextlib
import json
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.rigs.fleet_objects import offered, pod, status, unit
from tests.rigs.fleet_server import FleetServer
from tests.rigs.laptop import Laptop, rig_kubectl

USUAL_DELAY = 0.3  # for the exec, and for `devherd status` to start in the pod
# One node in 40 has each of these.
FAULTS = {
    "slow": {"delay": 5.0},
    "hanging": {"hangs": True},
    "unreachable": {"is_unreachable": True},
    "NotReady": {"is_silent": True},
}
RUNS = (
    ("all answer", False, ["get"]),
    ("all answer", False, ["why", "app"]),
    ("some slow or dead", True, ["get"]),
    ("some slow or dead", True, ["get", "--timeout=10s"]),
)


def fill(server, count, *, has_faults):
    """Returns the nodes that cannot answer."""
    faults = [*FAULTS] * (count // 40) if has_faults else []
    kinds = [*faults, *[None] * (count - len(faults))]
    random.Random(0).shuffle(kinds)
    by_name = {f"node-{number:03}": kind for number, kind in enumerate(kinds)}
    for name, kind in by_name.items():
        disks = (unit(f"db_{n}", f"shop/db-{name}-{n}") for n in range(8))
        answer = status(offered("db", *disks), offered("fuse", unit("fuse", shares=100)))
        server.add_node(name, answer, **{"delay": USUAL_DELAY, **FAULTS.get(kind, {})})
    server.objects["pods"].append(pod("app", limits={"db": 1}))
    return {name for name, kind in by_name.items() if kind not in (None, "slow")}


def measure(laptop, words, dead):
    """Seconds on the clock and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = laptop.run(*words, "--output=json")
    seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    named = {each["node"] for each in json.loads(done.stdout)["unanswered"]}
    if named != dead:
        sys.exit(f"the plugin was wrong about {sorted(named ^ dead)}:\n{done.stderr}")
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if (kubectl := rig_kubectl()) is None:
        sys.exit("there is no kubectl; run tests/rigs/cluster/install.sh")
    print(f"{arguments.nodes} nodes, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for title, has_faults, words in RUNS:
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(FleetServer()) as server:
            dead = fill(server, arguments.nodes, has_faults=has_faults)
            laptop = Laptop(Path(folder), kubectl, bench=server)
            runs = [measure(laptop, words, dead) for _ in range(arguments.repeats)]
        seconds, cpu = zip(*runs, strict=True)
        print(
            f"{title}, {' '.join(words)}: median {statistics.median(seconds):.1f} s "
            f"({min(seconds):.1f} to {max(seconds):.1f}), {statistics.median(cpu):.1f} s of CPU, "
            f"{len(dead)} named as not answering",
            flush=True,
        )


if __name__ == "__main__":
    main()
