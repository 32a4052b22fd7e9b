"""At a real kubelet: whether a pod that was bound while the kubelet was down gets its device."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from chassis.kubelet.api import KUBELET_SOCKET
from chassis.kubelet.checkpoint import FILE_NAME, read_healthy
from chassis.settings import ISOLATIONS
from tests.rigs import crowds
from tests.rigs.kubernetes import KUBELET_ROOT, NODE, Cluster, is_running
from tests.rigs.service import Service, resource
from tests.rigs.waiting import wait_until

_PLUGINS = KUBELET_ROOT / "device-plugins"
_POD = "waiting"


def try_once(cluster, service, names):
    """Whether the pod runs, and the ms until the last plugin had registered."""
    cluster.stop_kubelet()
    # A pod for every resource would not fit the node. This one fails if any of them is late.
    cluster.run_pod(_POD, dict.fromkeys(names, 1), nodeName=NODE)
    cluster.start_kubelet()

    def decided():
        time.sleep(0.25)  # Asking takes from the cores under test.
        pod = cluster.pod(_POD)
        return pod if is_running(pod) or pod["status"]["phase"] == "Failed" else None

    pod = wait_until(decided, "the pod to run or fail", 60)
    service.wait_until_ready()
    assert all(map(read_healthy(_PLUGINS).get, names)), f"{FILE_NAME} lacks a resource"
    last = max(datetime.fromisoformat(each["time"]) for each in service.logs(message="registered"))
    cluster.delete_pod(_POD)
    ms = (last.timestamp() - os.stat(_PLUGINS / KUBELET_SOCKET).st_mtime) * 1000
    print(f"{ms:5.0f} ms: {pod['status'].get('message', 'it runs')}", file=sys.stderr)
    return is_running(pod), ms


def measure(cluster, isolation, count, tries):
    names = [resource(f"r{number}") for number in range(count)]
    with (
        tempfile.TemporaryDirectory(prefix="dh", dir="/tmp") as folder,
        contextlib.closing(Service(Path(folder, "devherd"), KUBELET_ROOT)) as service,
    ):
        # A kubelet that has just started still counts the IDs of deleted pods as taken.
        devices = crowds.resources(count, ids=tries)
        service.configure(isolation=isolation, devices=devices).start()
        service.wait_until_ready()
        wait_until(lambda: cluster.allocatable(names[-1]), "the Node to have the resources", 60)
        outcomes = [try_once(cluster, service, names) for _ in range(tries)]
        service.stop()
        service.process = None  # Or its log would be printed.
    runs, times = zip(*outcomes, strict=True)
    return (
        f"{count} resources, isolation: {isolation}: {sum(runs)} of {tries} pods ran; "
        f"all registered after {statistics.median(times):.0f} ms, {max(times):.0f} at worst"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.waiting_pods", description=__doc__)
    parser.add_argument("--resources", type=int, default=128)
    parser.add_argument("--isolation", choices=ISOLATIONS, nargs="+", default=ISOLATIONS)
    parser.add_argument("--tries", type=int, default=20)
    arguments = parser.parse_args()
    for isolation in arguments.isolation:
        print(measure(Cluster(), isolation, arguments.resources, arguments.tries), flush=True)


if __name__ == "__main__":
    main()
