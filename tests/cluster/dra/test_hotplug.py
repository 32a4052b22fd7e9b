"""Hardware that leaves, returns or is renamed under a pod that has claimed it."""

from tests.cluster.dra.partitions import cdi_text, check_inside, offer
from tests.rigs.real_claims import having
from tests.rigs.waiting import wait_until


def wait_for_health(claims, pod, health):
    wait_until(
        lambda: claims.health(pod) == [health],
        lambda: f"pod {pod} to show {health}; it shows {claims.health(pod)}",
    )


def test_dra_unplug_shows_in_the_pod_and_leaves_the_slice(cluster, claims, service, disk):
    own, spare = disk.plug("dra_own"), disk.plug("dra_spare")
    offer(service, claims, own, spare)
    claims.start_pod("holder", having("label", own.label))
    check_inside(cluster, "holder", own)
    wait_for_health(claims, "holder", "Healthy")

    own.unplug()
    wait_for_health(claims, "holder", "Unhealthy")
    claims.wait_for_offer(spare)

    own.plug()
    wait_for_health(claims, "holder", "Healthy")
    claims.wait_for_offer(own, spare)
    cluster.restart_container("holder")
    check_inside(cluster, "holder", own)


def test_dra_container_restarts_on_its_own_disk_or_not_at_all(cluster, claims, service, new_disk):
    own, other = new_disk().plug("dra_own"), new_disk().plug("dra_other")
    offer(service, claims, own, other)
    claims.start_pod("holder", having("label", own.label))
    former_node = own.node

    own.disk.swap_kernel_names_with(other.disk)
    assert other.node == former_node
    wait_until(lambda: str(own.node) in cdi_text(), "the CDI entry to follow")
    cluster.restart_container("holder")
    check_inside(cluster, "holder", own)
    assert other.read(16) == bytes(16)

    stranger = own.replace_under_same_number("dra_stranger")
    claims.wait_for_offer(stranger, other)
    wait_until(lambda: str(stranger.node) not in cdi_text(), "the CDI entry to go")
    assert "unresolvable CDI devices" in str(cluster.try_restart("holder"))
