"""What devherd says in its container, and what other pods get from it."""

import json

from tests.cluster.dra.partitions import check_reaches
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def status(release):
    # It exits with 1 while it is not ready.
    return json.loads(release.exec("sh", "-c", "devherd status --json || [ $? = 1 ]"))


def wait_for_healthy(release, name, count):
    """Returns the resource's status, once the kubelet agrees with it."""

    def agreed():
        shown = {each["name"]: each for each in status(release)["resources"]}.get(resource(name))
        return shown and shown["in_sync"] and shown["healthy"] == count and shown

    return wait_until(agreed, lambda: f"{count} of {name}: {status(release)}", 60)


def start_pod(cluster, pod, name):
    cluster.run_pod(pod, {resource(name): 1})
    cluster.wait_running(pod)


def check_has(cluster, pod, partition):
    """The pod's first container is still running, and reads and writes the partition."""
    (container,) = cluster.pod(pod)["status"]["containerStatuses"]
    assert container["restartCount"] == 0
    check_reaches(cluster, pod, partition, f"/dev/given/{partition.label}")


def life(release):
    """Changes when the pod is replaced, or its container restarts."""
    (pod,) = release.pods()
    return pod["status"]["containerStatuses"][0]["containerID"]
