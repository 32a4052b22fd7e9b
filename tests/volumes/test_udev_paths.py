"""A stored volume whose path is udevd's link. Once it is bound, that path is for good."""

import contextlib
import os
import signal

import pytest

from chassis.names import DISCOVERY
from tests.rigs import disks
from tests.rigs.hangs import freeze
from tests.rigs.waiting import wait_until
from tests.volumes.conftest import (
    AS_VOLUMES,
    CLAIMING,
    link_of,
    name_of,
    swap_while_udevd_is_down,
    wait_for_link,
    wait_for_phases,
    with_read_only,
)


@pytest.fixture
def stored(node, service, volumes, disk, monkeypatch):
    """A partition and its volume, with devherd stopped."""
    monkeypatch.setattr(disks, "PARTITION_SECTORS", disks.unusual_size())
    partition = disk.plug("db_1")
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(1)["db_1"]
    service.stop()
    volumes.delete(volume)
    path = volume["metadata"]["annotations"].pop("devherd/udev-link")
    return partition, volumes.create(volume | {"spec": volume["spec"] | {"local": {"path": path}}})


@pytest.fixture
def bound(stored, volumes):
    volumes.bind(stored[1], "data-db-0")
    return stored


@contextlib.contextmanager
def unseen(service):
    freeze(discovery := service.pid(DISCOVERY))
    try:
        yield
    finally:
        os.kill(discovery, signal.SIGCONT)


def test_an_unbound_one_is_made_again(stored, service, volumes):
    partition, _ = stored
    service.start()
    wait_until(lambda: link_of(volumes.wait_for(1)["db_1"]) != partition.link, "another path")
    wait_for_link(volumes.wait_for(1)["db_1"], partition)
    assert partition.link.resolve() == partition.node


def test_its_link_is_taken_back_from_a_copy_and_removed_while_only_that_is_there(
    bound, service, plug_copy
):
    partition, volume = bound
    service.start()
    service.wait_for_warning(f"{name_of(volume)} is at {partition.link}, which")
    with unseen(service):
        copy = plug_copy(partition)
    wait_for_link(volume, partition)
    assert not wait_for_phases(service, "Bound").volumes[0]["problem"]

    partition.unplug()
    wait_for_link(volume, None)
    with unseen(service):
        copy.announce()
        wait_for_link(volume, copy)
    wait_for_link(volume, None)
    partition.plug()
    wait_for_link(volume, partition)
    service.stop()
    assert partition.link.resolve() == partition.node


def test_a_pod_that_got_a_copy_while_devherd_was_down_is_replaced(
    bound, service, core, mapped, plug_copy
):
    partition, volume = bound
    with mapped(volume, plug_copy(partition), core.add_pod("db-0", spec=CLAIMING)):
        service.start()
        assert "was passed over for a copy" in core.wait_for_event("db-0", "StalePodDeleted")
    assert partition.link.resolve() == partition.node


def test_while_udevd_is_down_its_link_does_not_lead_to_the_next_disk(bound, service, udevd):
    partition, volume = bound
    service.start()
    wait_for_phases(service, "Bound")
    swap_while_udevd_is_down(partition, udevd)
    wait_for_link(volume, None)


def test_a_link_that_cannot_be_mended_is_told_of(bound, service, core, plug_copy):
    service.start(wrapper=with_read_only("/dev/disk"))
    plug_copy(bound[0])
    assert "may have lost its link" in core.wait_for_event("data-db-0", "DeviceFailed")
    service.wait_for_warning("let devherd write in /dev/disk/by-partuuid")
