"""For the releases that serve no `resource.k8s.io/v1`. `make test-cluster` boots each."""

from tests.cluster.dra.partitions import cdi_text, check_inside, offer
from tests.rigs.real_claims import having

NEWEST_API = {"32": "v1beta1", "33": "v1beta2"}


def test_dra_claim_is_met_through_the_newest_api_served(cluster, claims, account, service, disk):
    other, wanted = disk.plug("dra_a"), disk.plug("dra_b")
    offer(service, claims, other, wanted)
    claims.start_pod("picky", having("serial", "SN-dra_b"))
    check_inside(cluster, "picky", wanted)
    cluster.delete_pod("picky")
    assert cdi_text() == ""

    minor = cluster.node()["status"]["nodeInfo"]["kubeletVersion"].split(".")[1]
    calls = account.calls("resourceslices", "create") + account.calls("resourceclaims", "get")
    assert {call["objectRef"]["apiVersion"] for call in calls} == {NEWEST_API.get(minor, "v1")}
