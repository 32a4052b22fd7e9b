"""Reboots of one cluster's node, from inside it. Prints a JSON line for each."""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.cluster.dra.partitions import check_reaches
from tests.reboot.ways import LABEL, PATH, POD, WAYS
from tests.rigs.disks import Disk
from tests.rigs.kubernetes import KUBELET_SCRIPT, Cluster, is_running
from tests.rigs.machine import run
from tests.rigs.udevd import Udevd
from tests.rigs.waiting import wait_until

_REBOOT_SCRIPT = KUBELET_SCRIPT.with_name("reboot.sh")
# Room for three of the kubelet's retries of a failed prepare.
_LOST_AFTER = 300


class Node:
    def __init__(self, folder):
        self.cluster = Cluster()
        self._udevd = Udevd()
        self._udevd.start()
        self._disk = Disk(folder / "disk.img")
        self.partition = self._disk.plug(LABEL)
        self._udevd.settle()

    def reboot(self, way):
        """Returns the moment of the kubelet's start."""
        self.cluster.stop_kubelet(9)  # First, or it would see the others go.
        way.lose_power()
        self._udevd.close()
        run(_REBOOT_SCRIPT, "off")
        assert os.listdir("/run") == ["rig"]

        self._udevd = Udevd()
        self._udevd.start()
        run(_REBOOT_SCRIPT, "on")
        self.partition.announce("add")  # As systemd-udev-trigger does, without waiting for udevd.
        way.precede_kubelet()
        started_at = time.monotonic()
        self.cluster.start_kubelet()
        return started_at

    def close(self):
        run(_REBOOT_SCRIPT, "off")  # Or a container would keep the disk.
        self._disk.close()
        self._udevd.stop()


def container_of(pod):
    return pod["status"]["containerStatuses"][0].get("containerID")


def running_pod(way):
    return next(filter(is_running, way.pods()), None)


def try_reboot(node, way):
    """The pod is only watched: an update to it would make the kubelet retry early."""
    cluster, before = node.cluster, running_pod(way)
    started_at, ready_at = node.reboot(way), None

    def decided():
        nonlocal ready_at
        ready_at = ready_at or (way.is_ready() and time.monotonic())
        for pod in way.pods():
            has_ended = pod["status"]["phase"] in ("Failed", "Succeeded") and not way.replaces_pods
            # Until the kubelet reports, the API server still shows the old container as running.
            if has_ended or (is_running(pod) and container_of(pod) != container_of(before)):
                return pod
        return None

    try:
        pod = wait_until(decided, "the pod to run again", _LOST_AFTER)
    except AssertionError as error:
        return {"lost": "never ran", "detail": f"{error}: {[p['status'] for p in way.pods()]}"}
    now = time.monotonic()
    assert way.replaces_pods or pod["metadata"]["uid"] == before["metadata"]["uid"]
    if not is_running(pod):
        status = pod["status"]
        return {"lost": status.get("reason", status["phase"]), "detail": status.get("message")}
    try:
        check_reaches(cluster, pod["metadata"]["name"], node.partition, PATH)
    except AssertionError as error:
        return {"lost": "ran without its device", "detail": str(error)}
    try:
        wait_until(lambda: len(way.pods()) == 1, "the failed pods to go")
    except AssertionError:
        return {"lost": "left a failed pod"}
    times = {"seconds": round(now - started_at, 2)}
    return times if ready_at is None else times | {"after_ready": round(now - (ready_at or now), 2)}


def main(name, count):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dh", dir="/tmp")))
        node = stack.enter_context(contextlib.closing(Node(folder)))
        way = stack.enter_context(contextlib.closing(WAYS[name](node.cluster, folder)))
        outcome = {"lost": "not made yet"}
        for _ in range(count):
            way.wait_until_serving()
            if "lost" in outcome:
                node.cluster.delete_pod(POD)
                way.run_pod()
                pod = wait_until(lambda: running_pod(way), "the first pod", 180)
                check_reaches(node.cluster, pod["metadata"]["name"], node.partition, PATH)
            outcome = try_reboot(node, way)
            print(json.dumps({"way": name, "load": os.getloadavg()[0], **outcome}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
