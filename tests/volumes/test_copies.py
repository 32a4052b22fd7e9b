"""The kubelet maps whatever a volume's link leads to, so that must be the volume's own disk."""

import os
from pathlib import Path

import pytest

from chassis.state.volumes import Volume
from discovery.hardware.identity import identity_of
from discovery.hardware.records import RECORDS, RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.hardware.volume_links import VolumeLinks
from tests.rigs.waiting import wait_until
from tests.volumes.conftest import CLAIMING, name_of, writes

READ_ONLY_LINKS = [
    *("unshare", "--mount", "sh", "-c"),
    'mount --bind -o ro /dev/disk /dev/disk && exec "$0" "$@"',
]


def wait_for_link(link, partition):
    wanted = str(partition.node) if partition else None

    def target():
        return os.path.realpath(link) if link.is_symlink() else None

    wait_until(lambda: target() == wanted, lambda: f"a link to {wanted}, not {target()}")


@pytest.fixture
def plug_copy(new_disk, udevd):
    """udevd gives it the link, which it otherwise does for whichever came or changed last."""
    udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="db_copy", OPTIONS+="link_priority=10"')

    def plugged(partition):
        copy = new_disk().plug("db_copy", guid=partition.guid)
        udevd.settle()
        return copy

    return plugged


def test_a_copy_never_keeps_a_bound_volumes_link(start, service, core, udevd, plug_copy):
    partition, _, _ = start()
    copy = plug_copy(partition)
    wait_for_link(partition.link, partition)
    assert "shares the link" in core.wait_for_event("data-db-0", "DeviceFailed")
    service.wait_for_warning(f"{copy.node} may be taken for partition db_1")
    service.wait_for_log(message="volume link restored")

    partition.unplug()
    udevd.settle()
    wait_for_link(partition.link, None)
    core.wait_for_event("db-0", "DeviceGone")

    partition.plug()
    udevd.settle()
    wait_for_link(partition.link, partition)
    copy.unplug()
    core.wait_for_event("db-0", "DeviceBack")
    wait_until(lambda: not service.status().warnings, "the warning to clear")
    assert (core.removed, len(writes(core))) == ({}, 1)


def test_the_link_is_kept_also_after_the_rule_has_gone(start, node, service, plug_copy):
    partition, _, _ = start()
    node.configure({"name": "fuse", "match": {"path": "/dev/fuse"}}, api="device-plugin")
    service.stop()
    service.start()
    service.wait_for_status(lambda status: status.volumes, "the volume to show")
    plug_copy(partition)
    wait_for_link(partition.link, partition)


def test_a_copy_that_comes_while_devherd_is_down_loses_the_link_too(start, service, plug_copy):
    partition, _, _ = start()
    service.stop()
    plug_copy(partition)
    service.start()
    wait_for_link(partition.link, partition)


def test_a_link_stays_when_udevds_records_are_lost(disk, udevd):
    partition = disk.plug("db_1")
    udevd.settle()
    read_disk = Scanner(UdevReader(open_context(), RecordOwners({})), Path("/none")).read_disk
    identity = identity_of(read_disk(partition.device_number))
    volumes = [Volume("own", str(partition.link), identity=identity, is_ours=True, was_bound=True)]
    os.utime(partition.link, (1, 1), follow_symlinks=False)
    record = Path(RECORDS, "b" + (partition.syspath / "dev").read_text().strip())
    running = VolumeLinks(read_disk)
    assert running.mend(volumes) == []
    record.rename(f"{record}.tmp")  # As eudev names a draft.
    assert running.mend(volumes) == VolumeLinks(read_disk).mend(volumes) == []


def test_a_pod_that_was_started_on_a_copy_is_replaced(start, core, mapped, plug_copy):
    partition, volume, uid = start()
    other = core.add_pod("reader", spec=CLAIMING)
    with mapped(volume, partition, other), mapped(volume, plug_copy(partition), uid):
        said = core.wait_for_event("db-0", "StalePodDeleted")
    assert f"{name_of(volume)}, held by default/db-0, was passed over for a copy" in said
    assert core.removed == {"db-0": "delete"}


def test_a_link_that_udevd_has_left_does_not_lead_to_the_next_disk(start, udevd):
    partition, _, _ = start()
    udevd.settle()
    udevd.stop()
    stranger = partition.replace_under_same_number("stranger")
    stranger.node.unlink()
    os.mknod(stranger.node, 0o60600, stranger.device_number)  # As devtmpfs does.
    wait_for_link(partition.link, None)


def test_a_link_that_cannot_be_mended_is_warned_of(start, service, plug_copy):
    os.makedirs("/dev/disk/kept", exist_ok=True)
    partition, _, _ = start(READ_ONLY_LINKS)
    copy = plug_copy(partition)
    service.wait_for_warning(f"{partition.link} leads to {copy.node} (Read-only file system)")
