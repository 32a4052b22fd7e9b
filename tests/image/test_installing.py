"""The ways in, and the way out."""

import json
import shlex

import pytest

from chassis.process.memory import Budget
from tests.cluster.dra.partitions import CDI_DIR
from tests.image.checks import check_has, start_pod, status, wait_for_healthy
from tests.image.configs import STATE_ROOT, ZERO, config, partitions
from tests.rigs.helm import CHART, IMAGE, ROOT
from tests.rigs.kubernetes import KUBELET_ROOT, NODE
from tests.rigs.service import DOMAIN
from tests.rigs.waiting import wait_until

KINDS = (
    "daemonsets,controllerrevisions,pods,jobs,configmaps,secrets,serviceaccounts,clusterroles,"
    "clusterrolebindings,deviceclasses,validatingadmissionpolicies,"
    "validatingadmissionpolicybindings"
)


def test_two_releases_share_a_node(cluster, new_release, disk):
    partition = disk.plug("disk_a")
    disks, zeros = new_release("devherd-disks"), new_release("devherd-zeros")
    disks.install(config=config(partitions("disk")))
    zeros.install(config=config(ZERO))
    assert disks.wait_for_probe() != zeros.wait_for_probe()
    start_pod(cluster, "reader", "zero")
    assert len(list(STATE_ROOT.iterdir())) == 2

    zeros.uninstall()
    start_pod(cluster, "writer", "disk")
    check_has(cluster, "writer", partition)


def test_the_check_is_not_sent_to_a_node_that_has_died(cluster, release):
    where = {"kubernetes.io/os": "linux", "example.com/state": "dead"}
    room = {"cpu": "64", "memory": "64Gi", "pods": "100"}
    cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "dead", "labels": where},
            "spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]},
            "status": {"capacity": room, "allocatable": room},
        }
    )
    values = json.dumps({"config": config(ZERO), "nodeSelector": where})
    only = "--show-only=templates/check.yaml"
    job = release.helm("template", CHART, only, "--values=-", stdin=values)

    def verdict():
        path = "jsonpath={.items[*].spec.nodeName}"
        return release.kubectl("get", "pods", "--selector=job-name", f"--output={path}")

    try:
        release.kubectl("create", "--filename=-", stdin=job)
        assert wait_until(verdict, "the scheduler to decide") == NODE
    finally:
        cluster.kubectl("delete", "node", "dead")
        release.kubectl("delete", "--filename=-", stdin=job)


def test_a_release_installs_before_its_nodes_and_its_entries_follow_their_labels(cluster, release):
    text = json.dumps(config(ZERO | {"nodeSelector": {"example.com/zero": "yes"}}))
    release.kubectl("create", "configmap", "mine", f"--from-literal=config.yaml={text}")
    values = {"existingConfigMap": "mine", "nodeSelector": {"example.com/devices": "yes"}}
    try:
        release.helm("install", CHART, "--timeout=60s", "--values=-", stdin=json.dumps(values))
        assert not release.pods()
        cluster.kubectl("label", "node", NODE, "example.com/devices=yes")
        release.wait_until_ready()
        wait_until(lambda: "no label example.com/zero" in str(status(release)), "the reason")
        cluster.kubectl("label", "node", NODE, "example.com/zero=yes")
        wait_for_healthy(release, "zero", 4)
    finally:
        cluster.kubectl("label", "node", NODE, "example.com/devices-", "example.com/zero-")
        release.kubectl("delete", "configmap", "mine")


def test_without_a_config_it_lists_devices_and_no_upgrade_loses_the_first_one(release):
    release.install()
    assert "/dev/zero" in release.exec("devherd", "devices")
    release.helm("upgrade", CHART, "--set=checkConfig=false")
    release.upgrade(configText=release.exec("devherd", "devices", "zero", "--rule"))
    with pytest.raises(AssertionError, match="would withdraw every device"):
        release.helm("upgrade", CHART, "--set=image.tag=next")


def test_the_plain_manifest_serves_a_pod(cluster, release):
    manifest = (ROOT / "deploy/devherd.yaml").read_text()
    # The rig's node has no /dev/fuse.
    cluster.kubectl("apply", "--filename=-", stdin=manifest.replace("/dev/fuse", "/dev/net/tun"))
    try:
        release.wait_until_ready()
        wait_for_healthy(release, "fuse", 100)
        start_pod(cluster, "user", "fuse")
        assert cluster.exec("user", "stat -c %t:%T /dev/net/tun") == "a:c8\n"
    finally:
        cluster.kubectl("delete", "--filename=-", stdin=manifest)


def test_uninstalling_leaves_only_the_state_folder(cluster, claims, release, disk):
    def objects():
        names = cluster.kubectl("get", KINDS, "--all-namespaces", "--output=name").split()
        return [name for name in names if "devherd" in name or name.startswith("deviceclass")]

    def files():
        folders = (KUBELET_ROOT / "device-plugins", KUBELET_ROOT / "plugins_registry", CDI_DIR)
        paths = [path for folder in folders for path in folder.iterdir()]
        return [path for path in paths if not path.name.startswith("kubelet")]

    partition = disk.plug("disk_a")
    release.install(config=config(ZERO, partitions("disk", api="dra")), dra={"enabled": True})
    claims.start_pod("user")
    check_has(cluster, "user", partition)
    assert len({path.parent for path in files()}) == 3
    assert objects()

    claims.release_all()
    release.uninstall()
    assert files() == []
    wait_until(lambda: not objects(), lambda: f"these to go: {objects()}")
    wait_until(lambda: not claims.slices(), "the kubelet to delete the slices", 90)
    assert [path.name for path in STATE_ROOT.iterdir()] == ["kube-system_devherd"]


def test_the_old_plugins_pod_serves_with_a_read_only_root_and_our_image(cluster):
    paths = {"plugins": "/var/lib/kubelet/device-plugins", "dev": "/dev"}
    device = {"name": "old", "groups": [{"paths": [{"path": "/dev/zero"}]}]}
    container = {
        "name": "main",
        "image": IMAGE,
        "args": ["--domain", DOMAIN, "--device", json.dumps(device)],
        "resources": {"limits": {"memory": f"{Budget(has_immortal_code=True).needed_mib(1)}Mi"}},
        "securityContext": {"readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in paths.items()],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    cluster.run_pod("plugin", {}, containers=[container], volumes=volumes)
    try:
        start_pod(cluster, "user", "old")
        assert "1/1" in cluster.exec("plugin", "devherd status")
        assert "From the running service" in cluster.exec("plugin", "devherd explain old")
        check = shlex.join(["devherd", "check", *container["args"]])
        assert cluster.exec("plugin", f"{check} & {check}; wait").count("is valid") == 2
        assert cluster.pod("plugin")["status"]["containerStatuses"][0]["restartCount"] == 0
    finally:
        cluster.delete_pod("user")
        cluster.delete_pod("plugin")
