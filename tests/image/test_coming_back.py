"""Pods come back by themselves, with the chart's account and policies. One release serves all."""

import json
import time

import pytest

from tests.cluster.dra.partitions import check_reaches
from tests.image.checks import status
from tests.image.configs import config, partitions
from tests.image.conftest import releases
from tests.rigs.kubernetes import IMAGE, NODE
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

PATH = "/dev/mine"
WAYS = {"plain": {}, "named": {"cdi": True}, "claimed": {"api": "dra"}}
NOT_ROOT = {
    "runAsUser": 1000,
    "runAsGroup": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


@pytest.fixture(scope="module")
def release(cluster, udevd):
    rules = [partitions(name, containerPath=PATH, **keys) for name, keys in WAYS.items()]
    with releases(cluster) as make:
        made = make()
        made.install(
            config=config(*rules, partitions("lost", containerPath=PATH, evictAfter="1s")),
            dra={"enabled": True},
            cluster={"evictions": True},
            checkConfig=False,
        )
        yield made


@pytest.fixture(autouse=True)
def no_pods_left(cluster, release, disk):
    yield
    cluster.kubectl("delete", "deployments,poddisruptionbudgets", "--all")
    cluster.kubectl("delete", "pods", "--all", "--grace-period=1", "--timeout=30s")


def deploy(cluster, disk, name, way, **container):
    """Returns its pod's name and partition. It is the only free one, so the pod gets it."""
    partition = disk.plug(f"{way}_{name}")
    cluster.run_deployment(name, {resource(way): 1}, **container)
    return cluster.wait_for_pod_of(name), partition


def wait_for_event(cluster, reason, pod):
    def found():
        return [e for e in cluster.node_events() if e.startswith(reason) and f"/{pod}," in e]

    return wait_until(found, lambda: f"{reason} for {pod}: {cluster.node_events()}")[0]


def test_after_a_replug_only_the_stale_pods_are_replaced(cluster, release, disk):
    def deployed(story, ways):
        return {f"{story}-{w}": deploy(cluster, disk, f"{story}-{w}", w) for w in ways}

    stale, restarted = deployed("stale", WAYS), deployed("restarted", WAYS)
    unmoved, untouched = deployed("unmoved", ["plain"]), deployed("untouched", ["claimed"])
    for pod, partition in unmoved.values():
        number = partition.device_number
        partition.unplug()
        wait_for_event(cluster, "DeviceGone", pod)
        partition.plug_under(number)
        wait_for_event(cluster, "DeviceBack", pod)
    for pod, partition in restarted.values():
        partition.renumber()
        wait_for_event(cluster, "DeviceRenumbered", pod)
        cluster.restart_container(pod)

    for _, partition in stale.values():
        partition.renumber()
    since = time.monotonic()
    for name, (pod, _) in stale.items():
        stale[name] = cluster.wait_for_pod_of(name, other_than=pod), stale[name][1]
        print(f"{name} runs again after {time.monotonic() - since:.1f} s")
        assert "now belongs to partition stranger" in wait_for_event(
            cluster, "StalePodDeleted", pod
        )

    assert sum(each.startswith("StalePodDeleted") for each in cluster.node_events()) == len(stale)
    for pod, partition in (stale | restarted | unmoved | untouched).values():
        check_reaches(cluster, pod, partition, PATH)
    assert "DeviceBack" in str(cluster.events(unmoved["unmoved-plain"][0]))
    wait_until(
        lambda: not any(each["stale_holders"] for each in status(release)["resources"]),
        lambda: f"nobody to be stale: {status(release)}",
    )
    assert [each for each in status(release)["warnings"] if "collide" not in each] == []


@pytest.mark.parametrize("way", ["named", "claimed"])
def test_a_pod_that_is_not_root_reads_and_writes_a_root_owned_node(cluster, udevd, disk, way):
    udevd.add_rule(f'ENV{{ID_PART_ENTRY_NAME}}=="{way}_user", OWNER="root", MODE="0660"')
    pod, partition = deploy(cluster, disk, "user", way, securityContext=NOT_ROOT)
    assert (partition.node.stat().st_uid, partition.node.stat().st_mode & 0o777) == (0, 0o660)
    assert cluster.exec(pod, f"id -u; stat -c %a {PATH}").split() == ["1000", "660"]
    check_reaches(cluster, pod, partition, PATH)


def test_a_pod_whose_device_stays_gone_is_evicted_within_its_budget(cluster, disk):
    pod, partition = deploy(cluster, disk, "loser", "lost")
    cluster.kubectl("create", "pdb", "loser", "--selector=app=loser", "--min-available=1")
    partition.unplug()
    wait_for_event(cluster, "EvictionWaiting", pod)
    assert "deletionTimestamp" not in cluster.pod(pod)["metadata"]
    cluster.kubectl("delete", "pdb", "loser")
    wait_for_event(cluster, "PodEvicted", pod)
    wait_until(lambda: pod not in str(cluster.pods_of("loser")), "the pod to go")


def test_a_rejected_pod_is_cleared_away_and_a_leftover_is_taken_off_the_node(cluster, disk):
    owner = {"apiVersion": "a.example/v1", "kind": "Set", "name": "set", "uid": "1"}
    container = {"name": "main", "image": IMAGE, "resources": {"limits": {resource("plain"): 1}}}
    manifest = {"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": NODE}}
    manifest["metadata"] = {"name": "rejected", "ownerReferences": [owner | {"controller": True}]}
    manifest["spec"]["containers"] = [container]
    cluster.create(manifest)
    wait_until(lambda: "RejectedPodDeleted" in str(cluster.node_events()), "the deletion")

    counts = {resource("claimed"): "0"}
    patch = json.dumps({"status": {"capacity": counts, "allocatable": counts}})
    cluster.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "-p", patch)
    wait_until(lambda: "LeftoverCleared" in str(cluster.node_events()), "the leftover to go")
    pod, partition = deploy(cluster, disk, "heir", "claimed")
    check_reaches(cluster, pod, partition, PATH)


def test_the_token_can_do_nothing_else(cluster, release, disk):
    token = release.token()

    def answer(method, path, body=None):
        code, said = cluster.request(method, f"{path}?dryRun=All", body, token=token)
        return "ok" if code < 300 else f"{code} {said['message']}"

    def annotating(name):
        return {"metadata": {"annotations": {name: "1"}}}

    def evicting(name):
        return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}

    def event(host):
        subject = {"kind": "Node", "name": host}
        source = {"component": "devherd", "host": host}
        return {"metadata": {"name": "trial"}, "involvedObject": subject, "source": source}

    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "another"}})
    own, _ = deploy(cluster, disk, "own", "plain")
    cluster.run_pod("bare", {})
    cluster.run_pod("far", {}, nodeName="another")
    pods, nudge = "/api/v1/namespaces/default/pods", annotating("devherd/driver-registered-at")
    events, node = "/api/v1/namespaces/default/events", f"/api/v1/nodes/{NODE}"
    image = {
        "spec": {"containers": [cluster.pod(own)["spec"]["containers"][0] | {"image": "other"}]}
    }
    refused = [
        ("DELETE", f"{pods}/far", None, "only the pods of the node"),
        ("PATCH", f"{pods}/far", nudge, "only the pods of the node"),
        ("POST", f"{pods}/far/eviction", evicting("far"), "only the pods of the node"),
        ("DELETE", f"{pods}/bare", None, "has a controller"),
        ("PATCH", f"{pods}/{own}", annotating("other"), "nothing in a pod"),
        ("PATCH", f"{pods}/{own}", image, "nothing in a pod"),
        ("PATCH", f"{pods}/{own}", {"metadata": {"labels": {"app": None}}}, "nothing in a pod"),
        ("PATCH", f"{pods}/{own}", {"metadata": {"finalizers": ["a.b/c"]}}, "nothing in a pod"),
        ("PATCH", f"{pods}/{own}", {"metadata": {"ownerReferences": None}}, "nothing in a pod"),
        ("PATCH", f"{pods}/{own}/status", {"status": {"phase": "Failed"}}, "cannot patch"),
        ("POST", events, event("another"), "only from the node"),
        ("PATCH", "/api/v1/nodes/another/status", annotating("a"), "only the Node"),
        ("PATCH", node, annotating("a"), "cannot patch"),
        ("PATCH", f"{node}/status", {"metadata": {"labels": {"a": "b"}}}, "nothing in a Node"),
        ("PATCH", f"{node}/status", {"status": {"capacity": {"cpu": None}}}, "nothing in a Node"),
        ("PATCH", f"{node}/status", {"status": {"capacity": {"a.b/c": "1"}}}, "nothing in a Node"),
        ("PATCH", f"{node}/status", {"status": {"conditions": None}}, "nothing in a Node"),
        ("GET", "/api/v1/secrets", None, "cannot list"),
    ]
    try:
        for *request, why in refused:
            assert (said := answer(*request)).startswith("403"), request
            assert why in said, request
        assert answer("PATCH", f"{pods}/{own}", nudge) == "ok"
        assert answer("POST", f"{pods}/{own}/eviction", evicting(own)) == "ok"
        assert answer("POST", events, event(NODE)) == "ok"
        assert answer("DELETE", f"{pods}/{own}") == "ok"
    finally:
        cluster.kubectl("delete", "pod", "far", "--force", "--grace-period=0")
        cluster.kubectl("delete", "node", "another")
