"""The kubelet or the driver goes away, or is replaced, around running pods."""

import fcntl
import os
import signal

import pytest

from tests.cluster.dra.partitions import RULE, cdi_text, check_inside, offer
from tests.rigs.real_claims import having
from tests.rigs.waiting import wait_until


@pytest.fixture
def held(claims, service, disk, free):
    """The pod "holder" runs on it."""
    partition = disk.plug("dra_held")
    offer(service, claims, partition, free)
    claims.start_pod("holder", having("label", partition.label))
    return partition


@pytest.fixture
def free(service, disk):
    return disk.plug("dra_free")


def run_newcomer(claims):
    claims.create("newcomer", disk=None)
    claims.run_pod("newcomer", claim="newcomer")


def test_dra_driver_killed_during_prepare_prepares_on_the_retry(
    cluster, claims, account, service, held, free
):
    fetched = len(account.calls("resourceclaims", "get"))
    # A prepare fetches its claim, and then waits for this lock.
    with (service.state_dir / "claims.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_newcomer(claims)
        wait_until(lambda: account.calls("resourceclaims", "get")[fetched:], "a prepare to begin")
        os.kill(service.pid("dra"), signal.SIGKILL)
        wait_until(
            lambda: "FailedPrepareDynamicResources" in str(cluster.events("newcomer")),
            "the prepare to fail",
        )
    service.wait_until_ready()
    claims.wait_for_retry("newcomer")
    check_inside(cluster, "newcomer", free)
    check_inside(cluster, "holder", held)


def test_dra_upgrade_overlaps_without_a_slice_write(
    cluster, claims, account, service, new_service, held, free
):
    slices, writes = claims.slices(), account.slice_writes()
    successor = new_service("successor").configure(resources=[RULE]).start()
    successor.wait_until_ready()
    run_newcomer(claims)
    cluster.wait_running("newcomer")
    assert service.stop() == 0

    check_inside(cluster, "newcomer", free)
    cluster.restart_container("holder")
    check_inside(cluster, "holder", held)
    cluster.delete_pod("holder")
    assert str(held.node) not in cdi_text()
    assert (claims.slices(), account.slice_writes()) == (slices, writes)


def test_dra_slices_come_back_after_a_kubelet_restart(cluster, claims, held, free):
    def uids():
        return {each["metadata"]["uid"] for each in claims.slices()}

    wiped = uids()
    cluster.restart_kubelet()
    wait_until(lambda: not uids() & wiped, "the kubelet to wipe the slices")
    claims.wait_for_offer(held, free)
    run_newcomer(claims)
    claims.wait_for_retry("newcomer")
    check_inside(cluster, "newcomer", free)
    cluster.restart_container("holder")
    check_inside(cluster, "holder", held)


def test_dra_driver_returns_after_the_kubelet_has_given_it_up(cluster, claims, service, held, free):
    assert service.stop() == 0
    assert claims.labels() == [free.label, held.label]
    cluster.restart_container("holder")
    wait_until(lambda: not claims.slices(), "the kubelet to wipe the slices, after 30 s", 90)
    check_inside(cluster, "holder", held)
    run_newcomer(claims)

    service.start().wait_until_ready()
    claims.wait_for_offer(held, free)
    claims.wait_for_retry("newcomer")
    check_inside(cluster, "newcomer", free)
    cluster.delete_pod("holder")
    assert str(held.node) not in cdi_text()
