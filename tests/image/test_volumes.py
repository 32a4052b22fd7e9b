"""Three replicas keep their own disks, through the chart. The tests share them, and run in order.

One reboots the node, so they have a cluster to themselves.
"""

import contextlib
import copy
import os

import pytest
import yaml

from chassis.state.volumes import LINKS
from tests.image.checks import life, status
from tests.image.configs import NEXT_IMAGE, NEXT_TAG
from tests.rigs import disks
from tests.rigs.api_volumes import local_volume
from tests.rigs.disks import Disk
from tests.rigs.helm import ROOT, Release
from tests.rigs.kubernetes import IMAGE, KUBELET_SCRIPT, NAMESPACE, NODE, is_running
from tests.rigs.machine import run
from tests.rigs.raw_volumes import KubeletLoops
from tests.rigs.udevd import Udevd
from tests.rigs.waiting import wait_until

EXAMPLE = ROOT / "examples/statefulset"
REBOOT = KUBELET_SCRIPT.with_name("reboot.sh")
VOLUMES = "/api/v1/persistentvolumes"
REPLICAS = ("db-0", "db-1", "db-2")


class Node:
    def __init__(self, cluster, folder, stack):
        self.cluster, self.release = cluster, Release(cluster)
        self.udevd = Udevd()
        self.udevd.start()
        stack.callback(self.close_udevd)
        self.disks = [
            stack.enter_context(contextlib.closing(Disk(folder / f"{name}.img"))) for name in "ab"
        ]
        self.partitions = [self.disks[n % 2].plug(f"db_{n}") for n in range(4)]  # One is a spare.
        self.loops = stack.enter_context(contextlib.closing(KubeletLoops(6)))
        stack.callback(run, REBOOT, "off")  # Or containers would keep the disks.

    def close_udevd(self):
        self.udevd.close()

    def volumes(self):
        """By the label of their partition."""
        found = self.cluster.get(VOLUMES)["items"]
        return {each["metadata"]["labels"]["devherd/label"]: each for each in found}

    def versions(self, *, bound_only=False):
        """They change with any write."""
        return {
            label: (each["metadata"]["uid"], each["metadata"]["resourceVersion"])
            for label, each in self.volumes().items()
            if "claimRef" in each["spec"] or not bound_only
        }

    def containers(self):
        running = filter(is_running, self.cluster.pods_of("db"))
        return {
            pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["containerID"]
            for pod in running
        }

    def wait_for_replicas(self, other_than=()):
        def are_new():
            return len({*self.containers().values()} - {*other_than}) == len(REPLICAS)

        wait_until(are_new, lambda: f"the replicas to run: {self.cluster.pods_of('db')}", 180)

    def check_names(self):
        read = {pod: self.cluster.exec(pod, "head -c 4 /dev/data") for pod in REPLICAS}
        assert read == {pod: pod for pod in REPLICAS}

    def partition_with(self, data):
        [found] = (each for each in self.partitions if each.read(4) == data)
        return found

    def wait_for_phases(self, *phases):
        def agrees():
            shown = status(self.release)
            return shown["ready"] and sorted(v["phase"] for v in shown["volumes"]) == [*phases]

        wait_until(agrees, lambda: f"volumes that are {phases}: {status(self.release)}", 60)

    def scale(self, replicas):
        self.cluster.kubectl("scale", "statefulset/db", f"--replicas={replicas}")


@pytest.fixture(scope="module")
def node(cluster, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(disks, "PARTITION_SECTORS", disks.unusual_size())
        made = Node(cluster, tmp_path_factory.mktemp("disks"), stack)
        made.release.install(configText=(EXAMPLE / "config.yaml").read_text(), checkConfig=False)
        manifest = yaml.safe_load((EXAMPLE / "statefulset.yaml").read_text())
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] = IMAGE
        cluster.create(manifest)
        made.wait_for_replicas()
        for pod in REPLICAS:
            cluster.exec(pod, f"printf {pod} | dd of=/dev/data conv=fsync")
        made.wait_for_phases("Available", "Bound", "Bound", "Bound")
        yield made


def test_status_names_each_volumes_claim_and_pod_and_no_disk_counts_as_the_hosts(node):
    def shown():
        return {(v["claim"], *v["pods"]) for v in status(node.release)["volumes"] if v["claim"]}

    wanted = {(f"default/data-{pod}", f"default/{pod}") for pod in REPLICAS}
    wait_until(lambda: shown() == wanted, lambda: f"{wanted}; there are {shown()}")
    described = status(node.release)
    assert (described["resources"][0]["healthy"], described["warnings"]) == (4, [])


def test_replicas_find_their_names_after_all_pods_are_deleted_ten_times(node, cluster):
    before = node.versions()
    for _ in range(10):
        old = node.containers().values()
        cluster.kubectl("delete", "pods", "--selector=app=db", "--wait=false")
        node.wait_for_replicas(other_than=old)
        node.check_names()
    assert node.versions() == before


def test_a_kubelet_restart_and_an_upgrade_change_nothing(node, cluster):
    before = node.versions(), node.containers()
    cluster.restart_kubelet()
    node.check_names()
    node.release.upgrade(image={"tag": NEXT_TAG})
    node.release.wait_until_ready(NEXT_IMAGE)
    node.wait_for_phases("Available", "Bound", "Bound", "Bound")
    node.check_names()
    assert (node.versions(), node.containers()) == before
    assert all(os.path.exists(each["spec"]["local"]["path"]) for each in node.volumes().values())


def test_no_link_outlasts_a_devherd_that_is_killed(node, cluster):
    def links():
        return sorted(os.listdir(LINKS))

    before, containers = links(), node.containers()
    assert len(before) == len(node.partitions)
    task = life(node.release).removeprefix("containerd://")
    cluster.stop_kubelet(9)  # So that devherd stays down.
    try:
        run("ctr", "tasks", "kill", "--signal", "KILL", task)
        wait_until(lambda: not links(), "the links to go")
    finally:
        cluster.start_kubelet()
    wait_until(lambda: links() == before, "the links to be back", 90)
    node.release.wait_until_ready(NEXT_IMAGE)
    node.check_names()
    assert node.containers() == containers


def test_a_replica_waits_for_its_unplugged_disk_and_leaves_the_spare(node, cluster):
    def told(name):
        events = cluster.get(f"{NAMESPACE}/events?fieldSelector=involvedObject.name={name}")
        return {each["reason"] for each in events["items"]}

    before, partition = node.versions(), node.partition_with(b"db-2")
    node.scale(2)  # The kernel lets nobody remove a loop partition that is open.
    wait_until(lambda: len(node.loops.attached()) == 2, "the kubelet to let go of the disk", 60)
    partition.unplug()
    stranger = partition.disk.plug("stranger")
    node.scale(3)
    wait_until(lambda: {"DeviceGone", "FailedMapVolume"} <= told("db-2"), lambda: told("db-2"), 60)
    wait_until(lambda: "DeviceGone" in told("data-db-2"), "an Event on the claim")
    assert "db-2" not in node.containers()
    problems = [each["problem"] for each in status(node.release)["volumes"] if each["problem"]]
    assert problems == [f"partition {partition.label} is gone"]

    partition.plug()
    node.wait_for_replicas()
    node.check_names()
    assert (node.versions(), stranger.read(4)) == (before, bytes(4))


def plug_copy(node, data):
    """Of the partition with this data. udevd gives it the link that they share."""
    partition = node.partition_with(data)
    node.udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="copy", OPTIONS+="link_priority=10"')
    [other] = (each for each in node.disks if each is not partition.disk)
    clone = other.plug("copy", guid=partition.guid)
    node.udevd.settle()
    assert partition.link.resolve() == clone.node
    return clone


def test_a_replica_does_not_start_on_a_copy_that_udevd_gives_its_link(node, cluster):
    old, clone = node.containers()["db-1"], plug_copy(node, b"db-1")
    wait_until(lambda: "has a copy" in str(status(node.release)["warnings"]), "a warning", 60)
    cluster.kubectl("delete", "pod", "db-1", "--wait=false")
    node.wait_for_replicas(other_than=[old])
    node.check_names()
    clone.discard()


def test_replicas_find_their_names_after_a_reboot_that_renumbers_the_disks_and_brings_a_copy(
    node, cluster
):
    before, old = node.versions(bound_only=True), node.containers().values()
    nodes = [each.node for each in node.partitions]
    cluster.stop_kubelet(9)
    node.close_udevd()
    run(REBOOT, "off")
    node.loops.detach()
    for each in nodes:
        os.unlink(each)
    node.udevd = Udevd()
    node.udevd.start()
    node.disks[0].swap_kernel_names_with(node.disks[1])
    assert [each.node for each in node.partitions] == [nodes[1], nodes[0], nodes[3], nodes[2]]
    clone = plug_copy(node, b"db-1")
    pods = {pod["metadata"]["uid"] for pod in cluster.pods_of("db")}
    run(REBOOT, "on")
    cluster.start_kubelet()
    node.wait_for_replicas(other_than=old)
    node.check_names()
    assert node.versions(bound_only=True) == before
    assert {pod["metadata"]["uid"] for pod in cluster.pods_of("db")} == pods  # None had the copy.
    clone.discard()


def test_a_released_volume_stays_until_it_is_deleted_and_its_data_stays_then_too(node, cluster):
    partition = node.partition_with(b"db-2")
    node.scale(2)
    cluster.kubectl("delete", "pvc", "data-db-2")
    wait_until(lambda: node.volumes()[partition.label]["status"]["phase"] == "Released", "release")
    name = node.volumes()[partition.label]["metadata"]["name"]
    cluster.kubectl("delete", "pv", name, "--wait=false")
    node.wait_for_phases("Available", "Available", "Bound", "Bound")
    assert node.volumes()[partition.label]["metadata"]["name"] == name
    assert partition.read(4) == b"db-2"
    partition.unplug()
    wait_until(lambda: partition.label not in node.volumes(), "the unbound volume to be withdrawn")


def test_the_token_can_make_and_delete_only_unbound_local_volumes_of_its_node(node, cluster):
    token, existing = node.release.token(), node.volumes().values()
    [free] = (each for each in existing if "claimRef" not in each["spec"])
    bound = next(each for each in existing if "claimRef" in each["spec"])

    def answer(method, path, body=None):
        code, said = cluster.request(method, f"{path}?dryRun=All", body, token=token)
        return "ok" if code < 300 else f"{code} {said['message']}"

    def like_ours(name="devherd-trial", **spec):
        metadata = {"name": name, "labels": free["metadata"]["labels"]}
        head = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata}
        own_path = {"local": {"path": f"/dev/disk/devherd/{name}"}}
        return head | {"spec": copy.deepcopy(free["spec"]) | own_path | spec}

    far = local_volume("", "", "another")["spec"]["nodeAffinity"]
    both = copy.deepcopy(far)
    both["required"]["nodeSelectorTerms"] += free["spec"]["nodeAffinity"]["required"][
        "nodeSelectorTerms"
    ]
    another = {"name": "another", "labels": {"kubernetes.io/hostname": "another"}}
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": another})
    cluster.create(like_ours("devherd-far", nodeAffinity=far))
    cluster.create(like_ours("operators", local={"path": "/dev/sdz"}))
    own, local = "only the volumes of the node", "only its own local block volumes"
    refused = [
        ("POST", VOLUMES, like_ours(nodeAffinity=far), own),
        ("POST", VOLUMES, like_ours(nodeAffinity=both), own),
        ("POST", VOLUMES, like_ours(local={"path": "/etc"}), local),
        ("POST", VOLUMES, like_ours(local=bound["spec"]["local"]), local),
        ("POST", VOLUMES, like_ours(local=None, hostPath={"path": "/"}), local),
        ("POST", VOLUMES, like_ours(volumeMode="Filesystem"), local),
        ("POST", VOLUMES, like_ours(persistentVolumeReclaimPolicy="Delete"), local),
        ("POST", VOLUMES, like_ours(claimRef=bound["spec"]["claimRef"]), "no claim has had"),
        ("DELETE", f"{VOLUMES}/{bound['metadata']['name']}", None, "no claim has had"),
        ("DELETE", f"{VOLUMES}/devherd-far", None, own),
        ("DELETE", f"{VOLUMES}/operators", None, local),
        ("PATCH", f"{VOLUMES}/{free['metadata']['name']}", {"spec": {}}, "cannot patch"),
    ]
    for *request, why in refused:
        assert (said := answer(*request)).startswith("403"), (said, request)
        assert why in said, request
    assert answer("POST", VOLUMES, like_ours()) == "ok"
    assert answer("DELETE", f"{VOLUMES}/{free['metadata']['name']}") == "ok"
    assert free["metadata"]["labels"]["kubernetes.io/hostname"] == NODE


def test_the_pod_stays_as_it_is_when_the_last_rule_with_volumes_goes(node):
    def template():
        found = node.cluster.get("/apis/apps/v1/namespaces/kube-system/daemonsets/devherd")
        return found["spec"]["template"]

    before = template()
    node.release.upgrade(configText=(ROOT / "examples/fuse/config.yaml").read_text())
    assert template() == before
