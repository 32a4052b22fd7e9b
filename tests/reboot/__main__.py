"""Reboots a node many times for each way to run devherd, and prints how many pods survive."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import Counter

from tests.reboot.ways import WAYS
from tests.rigs.kubernetes import KUBELET_SCRIPT

# With the device-plugin API, a bare pod is lost if the kubelet is up before the plugin.
_MUST_SURVIVE = WAYS.keys() - {"daemonset"}


def run_way(way, reboots):
    trials = (sys.executable, "-m", "tests.reboot.trials", way, str(reboots))
    command = [KUBELET_SCRIPT.with_name("run.sh"), *trials]
    outcomes = []
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as cluster:
        for line in cluster.stdout:
            print(line.decode(), end="", flush=True)
            outcomes.append(json.loads(line))
    return outcomes


def summary(outcomes):
    times = [each["seconds"] for each in outcomes if "seconds" in each]
    losses = Counter(each["lost"] for each in outcomes if "lost" in each)
    parts = [f"{len(times)} of {len(outcomes)} survive"]
    if times:
        parts.append(f"running after {statistics.median(times):.1f} s, {max(times):.1f} s at worst")
    if waits := [each["after_ready"] for each in outcomes if "after_ready" in each]:
        median = statistics.median(waits)
        parts.append(f"{median:.1f} s after devherd was ready, {max(waits):.1f} s at worst")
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
