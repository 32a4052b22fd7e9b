"""From generic-device-plugin to devherd and back, under a running pod."""

import contextlib
import json
import os

from tests.rigs.foreign import OldGenericPlugin
from tests.rigs.kubernetes import KUBELET_ROOT
from tests.rigs.waiting import wait_until

NAME = "squat.ai/volume"
INSIDE = "/dev/volume"


def test_a_pod_keeps_its_device_to_itself_through_a_takeover_and_back(cluster, service, disk):
    # With only one device, counting alone would keep a second pod out, whatever the IDs.
    partitions = {label: disk.plug(label) for label in ("one", "two")}
    for label, partition in partitions.items():
        partition.write(label.encode())
    nodes = [partition.node for partition in partitions.values()]
    wait_until(lambda: all(node.exists() for node in nodes), "the partitions' nodes")
    path = {"path": f"{disk.node}p*", "mountPath": INSIDE}
    flags = ("--device", json.dumps({"name": "volume", "groups": [{"paths": [path]}]}))
    del service.environment["DEVHERD_CONFIG"]

    @contextlib.contextmanager
    def old_plugin():
        plugin = OldGenericPlugin(KUBELET_ROOT / "device-plugins", NAME, nodes, INSIDE)
        with contextlib.closing(plugin):
            plugin.register()
            wait_for_allocatable(2)
            yield plugin

    def wait_for_allocatable(count):
        wait_until(lambda: cluster.allocatable(NAME) == count, f"{count} of {NAME} on the Node")

    def device_of(pod):
        """The label of the partition that the pod reads, and that its writes reach."""
        token = os.urandom(8).hex()
        write = f"printf {token} | dd of={INSIDE} bs=1 seek=3 conv=fsync"
        label = cluster.exec(pod, f"head -c 3 {INSIDE} && {write}")
        assert partitions[label].read(19).decode() == label + token
        return label

    def device_of_new(pod):
        cluster.run_pod(pod, {NAME: 1})
        cluster.wait_running(pod)
        return device_of(pod)

    with old_plugin():
        own = device_of_new("holder")
        compared = service.cli_json("check", "--against-kubelet", *flags)["against_kubelet"]
        assert compared == [{"resource": NAME, "ours": 2, "kubelets": 2, "differences": []}]
    wait_for_allocatable(0)
    assert device_of("holder") == own

    service.start(*flags)
    wait_for_allocatable(2)
    assert service.logs(message="no domain is given", domain="squat.ai")
    cluster.restart_container("holder")
    assert device_of_new("second") != own
    assert device_of("holder") == own
    cluster.delete_pod("second")
    assert service.stop() == 0
    wait_for_allocatable(0)

    with old_plugin() as returned:
        assert device_of_new("third") != own
        assert device_of("holder") == own
        assert len(returned.called("Allocate")) == 1
    assert cluster.pod("holder")["status"]["containerStatuses"][0]["restartCount"] == 1
