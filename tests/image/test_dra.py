"""The DRA driver with the chart's account, policy and classes."""

import json

from tests.image.checks import check_has, status
from tests.image.configs import ALL_DRA, NEXT_IMAGE, NEXT_TAG, PLUGINS
from tests.rigs.helm import is_ready
from tests.rigs.kubernetes import NODE, CommandError
from tests.rigs.real_claims import DEVICE_CLASS, DRIVER, having
from tests.rigs.waiting import wait_until

DRA = {"config": ALL_DRA, "dra": {"enabled": True}}


def test_claims_are_served_before_and_after_an_overlapping_upgrade(cluster, claims, release, disk):
    first, second = disk.plug("disk_first"), disk.plug("disk_second")
    release.install(**DRA)
    assert DEVICE_CLASS in release.exec("devherd", "device-classes")
    claims.wait_for_offer(first, second)
    claims.start_pod("first", having("label", first.label))
    check_has(cluster, "first", first)
    assert status(release)["warnings"] == []
    old, slices = release.pod_name(), claims.slices()

    release.upgrade(image={"tag": NEXT_TAG})

    def old_has_left():
        staying = [pod for pod in release.pods() if "deletionTimestamp" not in pod["metadata"]]
        assert any(map(is_ready, staying)), "the node was left with no ready driver"
        return old not in [pod["metadata"]["name"] for pod in staying]

    wait_until(old_has_left, "the old pod to leave", 90)
    release.wait_until_ready(NEXT_IMAGE)
    wait_until(lambda: status(release)["dra"]["publishes"], "the new driver to take over")
    assert claims.slices() == slices
    # The probes now reach the new pod, or nothing.
    release.wait_for_probe()
    check_has(cluster, "first", first)
    claims.start_pod("second")
    check_has(cluster, "second", second)


def test_dra_is_turned_on_without_overlap_and_rolled_back(cluster, claims, release):
    def surge():
        path = "jsonpath={.spec.updateStrategy.rollingUpdate.maxSurge}"
        return release.kubectl("get", "daemonset", release.name, f"--output={path}")

    def wait_for_pod_of(account):
        def accounts():
            return [pod["spec"]["serviceAccountName"] for pod in release.pods()]

        wait_until(lambda: accounts() == [account], f"a pod of {account}", 60)
        release.wait_until_ready()

    release.install(config=PLUGINS, cluster={"enabled": False})
    release.upgrade(**DRA)
    assert surge() == "0"
    wait_for_pod_of(release.name)
    release.upgrade()
    assert surge() == "1"
    release.helm("rollback", "1")
    wait_for_pod_of("default")


def test_the_pods_token_may_write_only_its_own_nodes_slices(cluster, claims, release):
    release.install(**DRA)
    token = release.token()

    def refusal(node):
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        manifest = {
            "apiVersion": f"resource.k8s.io/{claims.version}",
            "kind": "ResourceSlice",
            "metadata": {"name": "trial"},
            "spec": {"driver": DRIVER, "nodeName": node, "pool": pool},
        }
        create = ("create", "--dry-run=server", "--validate=false", "--filename=-")
        try:
            cluster.kubectl(f"--token={token}", *create, stdin=json.dumps(manifest))
        except CommandError as error:
            return str(error).replace(token, "TOKEN")
        return None

    # The API server takes a moment to put a new policy in force.
    refused = wait_until(lambda: refusal("another"), "the policy to refuse")
    assert "only the ResourceSlices of the node that its pod runs on" in refused
    assert refusal(NODE) is None
