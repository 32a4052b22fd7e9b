"""The kubelet maps whatever a volume's path leads to, so that must be the volume's own disk."""

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from chassis.names import DISCOVERY
from chassis.state.volumes import LINKS
from discovery.hardware.records import RECORDS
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
    writes,
)


def test_a_copy_never_gets_a_bound_volumes_link(start, service, core, udevd, plug_copy):
    partition, volume, _ = start()
    freeze(discovery := service.pid(DISCOVERY))  # So it takes no quick mending.
    copy = plug_copy(partition)
    assert link_of(volume).resolve() == partition.node
    os.kill(discovery, signal.SIGCONT)
    service.wait_for_warning(f"{copy.node} may be taken for partition db_1")
    assert not service.status().volumes[0]["problem"]

    partition.unplug()
    wait_for_link(volume, None)
    core.wait_for_event("db-0", "DeviceGone")

    partition.plug()
    wait_for_link(volume, partition)
    core.wait_for_event("db-0", "DeviceBack")
    copy.unplug()
    wait_until(lambda: not service.status().warnings, "the warning to clear")
    assert (core.removed, len(writes(core))) == ({}, 1)


def test_without_devherd_a_volume_leads_nowhere_and_then_not_to_a_copy(
    start, node, service, plug_copy
):
    partition, volume, _ = start()
    service.stop()
    assert not link_of(volume).is_symlink()
    plug_copy(partition)
    shutil.rmtree(LINKS)  # As in a reboot.
    with node.api.outage():
        service.start()
        wait_for_link(volume, partition)
    assert {each["target"] for each in service.logs(message="volume link made")} == {
        str(partition.node)
    }


def test_a_copy_that_is_left_alone_is_still_known_after_a_restart(start, service, plug_copy):
    partition, volume, _ = start()
    plug_copy(partition)
    service.wait_for_warning("may be taken for")
    partition.unplug()
    wait_for_link(volume, None)
    service.stop()
    service.start()
    assert "partition db_1 is gone" in wait_for_phases(service, "Bound").volumes[0]["problem"]
    assert not link_of(volume).is_symlink()


def test_a_disk_with_no_serial_number_in_another_place_waits_for_the_operators_word(
    start, service, core, volumes, folder
):
    partition, volume, _ = start()
    with partition.disk.detached():  # A loop device's place is its file.
        core.wait_for_event("db-0", "DeviceGone")
        partition.disk.image = partition.disk.image.rename(folder / "it's $(moved).img")

    def advice():
        return (service.status().volumes[0]["problem"] or "").partition(", run ")[2]

    *command, annotation = shlex.split(wait_until(advice, "a way to accept the disk"))
    assert command == ["kubectl", "annotate", "--overwrite", "pv", name_of(volume)]
    assert not link_of(volume).is_symlink()
    wait_until(lambda: "kubectl annotate" in str(core.events), "an Event with the command")
    volumes.annotate(volume, *annotation.split("=", 1))
    wait_for_link(volume, partition)
    core.wait_for_event("db-0", "DeviceBack")
    service.stop()
    service.start()
    wait_for_link(volume, partition)
    assert len(writes(core)) == 1


def test_an_unbound_volume_follows_its_disk_to_another_place(node, service, volumes, disk, folder):
    partition = disk.plug("db_1")
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(1)["db_1"]
    service.stop()
    with disk.detached():
        disk.image = disk.image.rename(folder / "moved.img")
    wait_until(partition.link.exists, "udevd")
    service.start()
    wait_for_link(volume, partition)
    wait_for_phases(service, "Available")
    assert "moved.img" in volumes.wait_for(1)["db_1"]["metadata"]["annotations"]["devherd/place"]


def is_locked():
    return subprocess.run(["flock", "--nonblock", LINKS, "true"], check=False).returncode == 1


def test_the_folder_is_locked_for_just_as_long_as_its_links_are_kept(start, service):
    partition, volume, _ = start()
    assert is_locked()
    shutil.rmtree(LINKS, ignore_errors=True)
    wait_for_link(volume, partition)
    assert is_locked()
    discovery = service.pid(DISCOVERY)
    freeze(service.process.pid)  # So that no other discovery comes.
    os.kill(discovery, signal.SIGKILL)
    wait_until(lambda: not is_locked(), "the lock to be free")
    os.kill(service.process.pid, signal.SIGCONT)


def test_a_new_discovery_removes_the_links_that_a_killed_one_has_left(start, service):
    partition, volume, _ = start()
    (left := Path(LINKS, "devherd-deleted-meanwhile")).symlink_to(partition.node)
    os.kill(service.pid(DISCOVERY), signal.SIGKILL)
    wait_until(lambda: not left.is_symlink(), "the link to go")
    wait_for_link(volume, partition)


def test_a_start_leaves_the_links_of_a_devherd_that_runs(node, service):
    os.makedirs(LINKS, exist_ok=True)
    (theirs := Path(LINKS, "devherd-of-one-that-runs")).symlink_to("/dev/null")
    node.configure(AS_VOLUMES).start(wrapper=["flock", "--shared", "--no-fork", LINKS])
    wait_for_phases(service)
    assert theirs.is_symlink()
    theirs.unlink()


def test_a_devherd_under_another_name_keeps_the_link(start, node, service):
    partition, volume, _ = start()
    service.stop()
    shutil.rmtree(service.state_dir)
    shutil.rmtree(service.runtime.path)
    node.configure(AS_VOLUMES | {"name": "renamed"}).start("--instance", "another")
    wait_for_link(volume, partition)
    assert not wait_for_phases(service).warnings


def test_a_disk_is_found_after_udevd_has_renamed_its_link(start, service, udevd):
    partition, volume, _ = start()
    service.stop()
    udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="db_1", SYMLINK="disk/by-id/renamed"')
    partition.announce()
    wait_until(lambda: not partition.link.is_symlink(), "the old link to go")
    service.start()
    wait_for_link(volume, partition)


def test_a_restart_tells_of_no_missing_disk(start, service, core):
    partition, volume, _ = start()
    service.stop()
    service.start()
    wait_for_link(volume, partition)
    assert not wait_for_phases(service, "Bound").volumes[0]["problem"]
    assert not core.events


def test_the_link_is_kept_also_after_the_rule_has_gone(start, node, service):
    partition, volume, _ = start()
    node.configure({"name": "fuse", "match": {"path": "/dev/fuse"}}, api="device-plugin")
    service.stop()
    service.start()
    wait_for_link(volume, partition)
    partition.unplug()
    wait_for_link(volume, None)
    partition.plug()
    wait_for_link(volume, partition)


def test_the_link_goes_with_its_volume_and_leaves_others_alone(node, volumes, disk):
    partition = disk.plug("db_1")
    node.start(AS_VOLUMES)
    volume = volumes.wait_for(1)["db_1"]
    assert link_of(volume).resolve() == partition.node
    (theirs := Path(LINKS, "devherd-another-releases")).symlink_to("/dev/null")
    partition.relabel("other")
    wait_for_link(volume, None)
    node.service.stop()
    assert theirs.is_symlink()


@pytest.mark.parametrize(
    "names",
    [("by-diskseq/7-part1", "by-path/port-part1"), ("by-path/port-part1",)],
    ids=lambda names: names[0],
)
def test_a_link_that_a_hung_devherd_leaves_does_not_reach_the_next_disk(
    start, service, udevd, names
):
    links = " ".join(f"disk/{each}" for each in names)
    udevd.add_rule(f'ENV{{ID_PART_ENTRY_NAME}}=="db_1", SYMLINK+="{links}"')
    partition, volume, _ = start()
    assert os.readlink(link_of(volume)) == f"../{names[0]}"
    freeze(discovery := service.pid(DISCOVERY))
    partition.replace("stranger")
    udevd.settle()
    assert (partition.node.exists(), link_of(volume).exists()) == (True, False)
    os.kill(discovery, signal.SIGCONT)


def test_a_link_stays_when_udevds_records_are_lost(start, service, disk, udevd, volumes):
    partition, volume, _ = start()
    udevd.settle()
    record = Path(RECORDS, "b" + (partition.syspath / "dev").read_text().strip())
    record.rename(f"{record}.tmp")  # As eudev names a draft.
    disk.plug("db_2")
    volumes.wait_for(2)
    assert link_of(volume).resolve() == partition.node
    assert not service.logs(message="volume link removed")


def test_a_pod_that_has_a_copy_all_the_same_is_replaced(start, core, mapped, plug_copy):
    partition, volume, uid = start()
    other = core.add_pod("reader", spec=CLAIMING)
    with mapped(volume, partition, other), mapped(volume, plug_copy(partition), uid):
        said = core.wait_for_event("db-0", "StalePodDeleted")
    assert f"{name_of(volume)}, held by default/db-0, was passed over for a copy" in said
    assert core.removed == {"db-0": "delete"}


def test_while_udevd_is_down_the_link_does_not_lead_to_the_next_disk(start, udevd):
    partition, volume, _ = start()
    swap_while_udevd_is_down(partition, udevd)
    wait_for_link(volume, None)


def test_no_volume_is_made_whose_link_cannot_be(node, service, core, disk):
    disk.plug("db_1")
    node.configure(AS_VOLUMES).start(wrapper=with_read_only(LINKS))
    service.wait_for_warning(f"(Read-only file system); let devherd write in {LINKS}")
    service.wait_for_status(lambda status: "is yet to be made" in str(status), "the reason")
    assert not writes(core)
