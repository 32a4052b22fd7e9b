"""Reboots a node many times for each way to run devherd, and prints how many pods survive."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.reboot.ways import WAYS
from tests.rigs.kubernetes import KUBELET_SCRIPT

# A DRA pod mostly waits for the kubelet's retry, so its reboots are spread over several.
_CLUSTERS = {"daemonset": 1, "systemd": 1, "dra": 4}
_MUST_SURVIVE = ("systemd", "dra")


def run_cluster(way, reboots):
    trials = (sys.executable, "-m", "tests.reboot.trials", way, str(reboots))
    command = [KUBELET_SCRIPT.with_name("run.sh"), *trials]
    outcomes = []
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as cluster:
        for line in cluster.stdout:
            print(line.decode(), end="", flush=True)
            outcomes.append(json.loads(line))
    return outcomes


def run_way(way, reboots):
    clusters = min(_CLUSTERS[way], reboots)
    shares = [len(range(first, reboots, clusters)) for first in range(clusters)]
    with ThreadPoolExecutor(clusters) as pool:
        return [
            each
            for outcomes in pool.map(run_cluster, [way] * clusters, shares)
            for each in outcomes
        ]


def summary(outcomes):
    times = [each["seconds"] for each in outcomes if "seconds" in each]
    losses = Counter(each["lost"] for each in outcomes if "lost" in each)
    parts = [f"{len(times)} of {len(outcomes)} survive"]
    if times:
        parts.append(f"running after {statistics.median(times):.1f} s, {max(times):.1f} s at worst")
    parts += [f"{count} lost: {why}" for why, count in losses.items()]
    if outcomes:
        parts.append(f"load average {statistics.median(each['load'] for each in outcomes):.1f}")
    return "; ".join(parts)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.reboot", description=__doc__)
    parser.add_argument("--reboots", type=int, default=20, help="for each way")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args()
    # Kubernetes' own default. With the gate, a DRA pod's status sticks: see docs/dra.md.
    os.environ.setdefault("RESOURCE_HEALTH_STATUS", "false")
    # One after another, since load decides a race.
    results = {way: run_way(way, options.reboots) for way in options.ways}
    print("\nTimes are from the kubelet's start, and the first is the median.")
    for way, outcomes in results.items():
        print(f"{way:10} {summary(outcomes)}")
    is_complete = all(len(outcomes) == options.reboots for outcomes in results.values())
    has_losses = any("lost" in each for way in _MUST_SURVIVE for each in results.get(way, ()))
    return int(has_losses or not is_complete)


if __name__ == "__main__":
    sys.exit(main())
