"""Telling a volume's disk from its copies, on described disks."""

import pytest

from chassis.kubelet.runtime import NodeInfo
from chassis.state.volumes import Volume, path_of
from discovery.hardware import volume_disks, volumes
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, footprint
from discovery.hardware.identity import identity_of
from discovery.hardware.volume_disks import OwnDisk
from discovery.hardware.volumes import VolumeFinder, Volumes
from discovery.output.store import Store, catalog_file

LINK = "/dev/disk/by-partuuid/1234"
SHARED = "t10.shared"


def disk(port, **described):
    return Device(f"/sys/{port}", "block", f"sd{port}", "disk", port=port, **described)


def partition(port, wwid="", **of_disk):
    whole = disk(port, wwid=wwid, **of_disk)
    described = {"whole": whole, "wwid": wwid, "links": (LINK,), "properties": {"PARTUUID": "1234"}}
    return Device(f"/sys/{port}/1", "block", f"sd{port}1", "partition", **described)


def volume_on(device, **described):
    usual = {"uid": "uid", "udev_link": LINK, "is_ours": True, "was_bound": True}
    return Volume("own", path_of("own"), identity=identity_of(device), **usual | described)


@pytest.fixture
def look(folder, monkeypatch):
    """As a new discovery does, which has only what the last one has stored."""
    monkeypatch.setattr(volumes, "RECORDS", folder)
    monkeypatch.setattr(volume_disks, "RECORDS", folder)
    monkeypatch.setattr(volume_disks, "_is_present", lambda _: True)

    def looked(volume, devices):
        store = Store(folder)
        finder = VolumeFinder(lambda _: None, store.volume_places)
        finder.look(Volumes({volume.name: volume}), devices)
        store.save_soon(store.memory, NodeInfo(), None)
        catalog_file(folder).write(store.kept._wanted)
        return finder.disks["own"].own, finder.faults.get("own", "")

    return looked


def check(look, history, wwid=""):
    """Each step has the ports that are plugged, and the one that is taken for the disk in "a".

    Or it is the port that the operator names.
    """
    moved_to = ""
    for step in history:
        if isinstance(step, str):
            moved_to = identity_of(partition(step, wwid)).place
            continue
        plugged, own = ([partition(port, wwid) for port in ports] for ports in step)
        assert list(look(volume_on(partition("a", wwid), moved_to=moved_to), plugged)[0]) == own


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([("b", "b"), ("", ""), ("c", "c"), ("a", "a")], id="alone, it may move"),
        pytest.param([("ab", "a"), ("b", ""), ("ab", "a")], id="a copy beside it"),
        pytest.param([("b", "b"), ("bc", "b"), ("c", ""), ("a", "")], id="moved, and then a copy"),
        pytest.param([("b", "b"), ("ab", "b"), ("a", ""), "a", ("a", "a")], id="in its old place"),
        pytest.param([("bc", ""), ("c", ""), ("a", "a")], id="neither in its place"),
        pytest.param([("ab", "a"), ("c", ""), "c", ("c", "c"), ("b", "")], id="a confirmed move"),
    ],
)
def test_disks_that_share_a_serial_number_go_by_their_ports(look, history):
    check(look, history, SHARED)


def test_a_disk_with_no_serial_number_is_taken_only_in_its_own_port(look):
    check(look, [("b", ""), ("ab", "a"), ("bc", ""), "c", ("bc", "c"), ("a", "")])


def test_a_serial_number_that_only_udevd_knows_lets_a_disk_move_and_no_copy(look):
    def scsi(serial, lun):
        return {"contents": serial, "properties": {"ID_SCSI_SERIAL": serial}, "function": lun}

    volume = volume_on(partition("a", **scsi("S12", "lun1")))
    moved, copy = partition("b", **scsi("S12", "lun2")), partition("a", **scsi("S1", "lun1"))
    assert [look(volume, each)[0] for each in ([copy], [moved, copy])] == [(), (moved,)]
    first, moved = (disk(port, **scsi("S12", "")) for port in "ab")
    assert look(volume_on(first, uid="another"), [moved])[0] == (moved,)


def test_the_fault_says_what_is_known(look, monkeypatch):
    own, volume = partition("a"), volume_on(partition("a"))
    assert look(volume, [own]) == ((own,), "")
    assert look(volume, [])[1] == "is gone"
    assert look(volume, [partition("b")])[1].endswith("own 'devherd/moved-to=disk at b'")
    assert look(volume, [partition("b"), partition("c")])[1] == "cannot be told from a copy of it"
    renamed = Volume("own", "/dev/disk/by-id/old", "uid", identity=volume.identity, is_ours=True)
    assert "a link that udevd no longer makes" in look(renamed, [own])[1]
    monkeypatch.setattr(volumes, "RECORDS", "/none")
    assert "without udevd's records" in look(volume, [])[1]


def test_a_kernel_name_does_not_tell_a_disk_from_its_copy():
    own, copy = (partition("", node=f"/dev/rbd{number}") for number in (0, 1))
    told = OwnDisk(identity_of(own))
    found = [told.among(each).own for each in ([own, copy], [own], [own, copy])]
    assert found == [(), (own,), (own,)]


def test_multipaths_device_comes_before_its_paths_and_a_copy_is_none():
    path, copy = partition("a", "naa.1"), partition("b", "naa.2")
    over = Device("/sys/dm-1", "block", "dm-1", "disk", volume="part1", backing=(path.whole,))
    assert OwnDisk(identity_of(path)).among([path, copy, over]) == ((over, path), (copy,), ())


def test_a_copy_that_is_all_that_is_left_is_kept_from_other_pods():
    volume, copy = volume_on(partition("a", "naa.1")), partition("b", "naa.2")
    found = VolumeFinder(lambda _: None, {}).look(Volumes({"own": volume}), [copy])
    assert [use.volume for use in found.uses.touching(footprint([Member(copy)]))] == ["own"]
