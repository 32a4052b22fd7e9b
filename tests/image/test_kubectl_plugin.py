"""`kubectl devherd` on the real cluster, with one release that has all three APIs."""

import contextlib
import json
import os
import subprocess

import pytest

from tests.image.checks import wait_for_healthy
from tests.image.configs import ZERO, config, partitions
from tests.image.conftest import releases
from tests.rigs.disks import Disk
from tests.rigs.kubernetes import NODE, busybox
from tests.rigs.real_claims import Claims
from tests.rigs.service import BIN, resource
from tests.rigs.waiting import wait_until

RULES = ZERO, partitions("disk", api="dra"), partitions("db", api="volume"), partitions("absent")


@pytest.fixture(scope="module")
def disk(cluster, udevd, tmp_path_factory):
    image = tmp_path_factory.mktemp("plugin") / "disk.img"
    with contextlib.closing(Disk(image)) as made, releases(cluster) as make:
        made.plug("disk_one")
        made.plug("db_one")
        release = make()
        release.install(config=config(*RULES), dra={"enabled": True})
        wait_for_healthy(release, "db", 1)
        yield made
    cluster.kubectl("delete", "persistentvolumeclaims,persistentvolumes", "--all")


pytestmark = pytest.mark.usefixtures("disk")


def plugin(*words, code=0):
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:{BIN}"}
    command = ["kubectl", "devherd", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == code
    return done.stdout


def why_unschedulable(cluster, name):
    """Once the scheduler has come to the same end."""

    def is_refused():
        conditions = cluster.pod(name)["status"].get("conditions", ())
        return any(each.get("reason") == "Unschedulable" for each in conditions)

    wait_until(is_refused, f"the scheduler to refuse {name}")
    return plugin("why", name, code=1)


def test_the_node_answers_each_command():
    assert "matches nothing: resources 'absent'" in plugin("status", "--node", NODE)
    assert "db_one" in plugin("devices", "--subsystem", "block")
    assert "does not match" in plugin("explain", "absent", code=1)
    assert "did you mean 'zero'" in plugin("explain", "zerro", code=2)
    records = [json.loads(line) for line in plugin("logs", "zero").splitlines()]
    assert {(each["node"], each.get("resource")) for each in records} >= {(NODE, resource("zero"))}


def test_pods_that_hold_devices_are_named_to_those_that_wait(cluster):
    claims = Claims(cluster)  # The fixture would take the release's classes with it.
    cluster.run_pod("greedy", {resource("zero"): ZERO["shares"]})
    claims.start_pod("claiming")
    cluster.wait_running("greedy")
    cluster.run_pod("late", {resource("zero"): 1})
    claims.create("later", disk=None)
    claims.run_pod("later", claim="later")

    assert "0 of 4 free, 1 wanted; held by default/greedy" in why_unschedulable(cluster, "late")
    assert "0 of 1 free, 1 wanted; held by default/claiming" in why_unschedulable(cluster, "later")

    def holders():
        items = json.loads(plugin("get", "-o", "json"))["items"]
        return {each["resource"]: each["pods"] for each in items}

    wanted = {
        resource("zero"): ["default/greedy"],
        resource("disk"): ["default/claiming"],
        resource("db"): [],
    }
    wait_until(lambda: holders() == wanted, "the node to hear of its holders")
    assert "holds partition disk_one" in plugin("why", "claiming")


def test_a_misspelt_resource_and_a_rejected_pod(cluster):
    cluster.run_pod("typo", {resource("zerro"): 1})
    cluster.run_pod("rejected", {resource("zero"): ZERO["shares"] + 1}, nodeName=NODE)
    assert f"did you mean {resource('zero')}?" in why_unschedulable(cluster, "typo")
    wait_until(lambda: cluster.pod("rejected")["status"]["phase"] == "Failed", "the rejection")
    assert "the kubelet rejected the pod" in plugin("why", "rejected", code=1)


def test_a_claim_that_is_larger_than_the_disk(cluster):
    spec = {
        "storageClassName": "db.example.com",
        "volumeMode": "Block",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Ti"}},
    }
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    cluster.create({**kind, "metadata": {"name": "data"}, "spec": spec})
    container = busybox("main") | {"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.run_pod("db", {}, containers=[container], volumes=volumes)
    verdict = why_unschedulable(cluster, "db")
    assert "no volume for the claim data: partition db_one has" in verdict
    assert "less than 1Ti" in verdict
