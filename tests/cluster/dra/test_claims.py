"""The ways in which a pod can claim a device."""

from tests.cluster.dra.partitions import cdi_text, check_inside, offer
from tests.rigs.kubernetes import busybox
from tests.rigs.real_claims import having
from tests.rigs.waiting import wait_until


def test_dra_claim_selects_by_serial(cluster, claims, service, disk):
    first, wanted, last = (disk.plug(f"dra_{name}") for name in "abc")
    offer(service, claims, first, wanted, last)
    claims.start_pod("picky", having("serial", "SN-dra_b"))
    check_inside(cluster, "picky", wanted)


def test_dra_template_gives_each_pod_a_device_of_its_own(cluster, claims, service, disk):
    free = {label: disk.plug(label) for label in ("dra_a", "dra_b")}
    offer(service, claims, *free.values())
    claims.create_template("any", disk=None)
    for pod in ("one", "two"):
        claims.run_pod(pod, template="any")
    for pod in ("one", "two"):
        cluster.wait_running(pod)
        check_inside(cluster, pod, free.pop(cluster.exec(pod, "ls /dev/claimed").strip()))


def test_dra_claim_shared_by_two_pods_lasts_until_both_are_gone(cluster, claims, service, disk):
    partition = disk.plug("dra_a")
    offer(service, claims, partition)
    claims.start_pod("first")
    claims.run_pod("second", claim="first")
    cluster.wait_running("second")
    for pod in ("first", "second"):
        check_inside(cluster, pod, partition)

    cluster.delete_pod("first")
    cluster.restart_container("second")
    check_inside(cluster, "second", partition)
    cluster.delete_pod("second")
    assert cdi_text() == ""


def test_dra_device_with_two_shares_serves_two_claims_and_no_third(cluster, claims, service, disk):
    partition = disk.plug("dra_a")
    offer(service, claims, partition, partition, shares=2)
    claims.create_template("share", disk=None)
    for pod in ("one", "two"):
        claims.run_pod(pod, template="share")
    for pod in ("one", "two"):
        cluster.wait_running(pod)
        check_inside(cluster, pod, partition)

    claims.run_pod("three", template="share")
    wait_until(
        lambda: "cannot allocate all claims" in str(cluster.events("three")),
        lambda: f"the scheduler to say no: {cluster.events('three')}",
    )


def test_dra_containers_get_only_their_own_requests(cluster, claims, service, disk):
    data, log = disk.plug("dra_data"), disk.plug("dra_log")
    offer(service, claims, data, log)
    claims.create("pair", data=having("label", data.label), log=having("label", log.label))
    claims.run_pod("pair", claim="pair", containers={"store": "data", "journal": "log"})
    cluster.wait_running("pair")
    check_inside(cluster, "pair", data, "store")
    check_inside(cluster, "pair", log, "journal")


def test_dra_gives_a_root_owned_node_to_a_pod_that_is_not_root(cluster, claims, service, disk):
    partition = disk.plug("dra_a")
    offer(service, claims, partition)
    partition.node.chmod(0o660)
    claims.create("mine", disk=None)
    user = {"runAsUser": 1000, "runAsGroup": 1000, "capabilities": {"drop": ["ALL"]}}
    container = busybox("main", claims=[{"name": "mine"}]) | {"securityContext": user}
    sources = [{"name": "mine", "resourceClaimName": "mine"}]
    cluster.run_pod("plain", {}, containers=[container], resourceClaims=sources)
    cluster.wait_running("plain")
    assert cluster.exec("plain", "stat -c '%a %u' /dev/claimed/*") == "660 1000\n"
    check_inside(cluster, "plain", partition)
