"""A reload that moves a resource from one API to the other, under a pod that holds it."""

from tests.cluster.dra.partitions import RULE, check_inside, offer
from tests.rigs.real_claims import having
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

NAME = resource("disk")


def test_dra_and_the_device_plugin_never_hand_out_what_the_other_has(
    cluster, claims, service, disk
):
    def wait_for_refusal(pod):
        wait_until(
            lambda: "FailedScheduling" in str(cluster.events(pod)), "the scheduler to say no"
        )
        assert "nodeName" not in cluster.pod(pod)["spec"]

    def wait_for_allocatable(count):
        wait_until(lambda: cluster.allocatable(NAME) == count, f"{count} of {NAME} on the Node")

    held, free = disk.plug("dra_held"), disk.plug("dra_free")
    offer(service, claims, held, free)
    claims.start_pod("claimer", having("label", held.label))

    # The free partition shows when the move is done. It then leaves, so that only one can be had.
    service.configure(resources=[{key: RULE[key] for key in RULE.keys() - {"api"}}])
    claims.wait_for_offer()
    wait_for_allocatable(1)
    free.unplug()
    wait_for_allocatable(0)
    cluster.run_pod("counter", {NAME: 1})
    wait_for_refusal("counter")
    check_inside(cluster, "claimer", held)
    cluster.delete_pod("claimer")
    cluster.wait_running("counter")
    check_inside(cluster, "counter", held)

    service.configure(resources=[RULE])
    claims.wait_for_offer(free.plug())
    claims.create("heir", disk=having("label", held.label))
    claims.run_pod("heir", claim="heir")
    wait_for_refusal("heir")
    check_inside(cluster, "counter", held)
    cluster.delete_pod("counter")
    claims.wait_for_retry("heir")
    check_inside(cluster, "heir", held)
