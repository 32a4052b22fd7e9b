"""Telling a volume's disk from its copies, on described disks."""

import pytest

from chassis.state.volumes import Volume
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, footprint
from discovery.hardware.identity import identity_of
from discovery.hardware.volume_disks import OwnDisk
from discovery.hardware.volumes import VolumeFinder, Volumes

LINK = "/dev/disk/by-partuuid/1234"


def partition(port, wwid="", node=""):
    disk = Device(f"/sys/{port}", "block", f"sd{port}", "disk", node=node, port=port, wwid=wwid)
    described = {"whole": disk, "wwid": wwid, "links": (LINK,), "properties": {"PARTUUID": "1234"}}
    return Device(f"/sys/{port}/1", "block", f"sd{port}1", "partition", **described)


def check(history, **described):
    """Each step has the ports that are plugged, and the one that is taken for the disk in "a"."""

    def plugged_in(ports):
        return [partition(each, **described) for each in ports]

    disk = OwnDisk(identity_of(partition("a", **described)))
    for plugged, own in history:
        assert list(disk.among(plugged_in(plugged)).own) == plugged_in(own)


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([("ab", "a"), ("b", ""), ("ab", "a")], id="a copy beside it"),
        pytest.param([("b", "b"), ("bc", "b"), ("c", "")], id="moved, and then a copy"),
        pytest.param([("b", "b"), ("ab", ""), ("a", "a")], id="the copy came first"),
        pytest.param([("b", "b"), ("ab", ""), ("b", "b")], id="a copy in its old place"),
        pytest.param([("bc", ""), ("c", ""), ("a", "a")], id="neither in its place"),
        pytest.param(
            [("ab", "a"), ("a", "a"), ("", ""), ("b", ""), ("c", "")], id="the copy comes back"
        ),
    ],
)
def test_disks_that_share_a_serial_number_go_by_their_ports(history):
    check(history, wwid="t10.shared")


def test_a_disk_with_no_serial_number_is_taken_only_in_its_own_port():
    check([("b", ""), ("ab", "a"), ("a", "a"), ("", ""), ("c", ""), ("bc", ""), ("a", "a")])


def test_a_kernel_name_does_not_tell_a_disk_from_its_copy():
    own, copy = (partition("", node=f"/dev/nbd{number}") for number in (0, 1))
    disk = OwnDisk(identity_of(own))
    assert [disk.among(each).own for each in ([own, copy], [own], [own, copy])] == [
        (),
        (own,),
        (own,),
    ]


def test_multipaths_device_comes_before_its_paths_and_a_copy_is_none():
    path, copy = partition("a", "naa.1"), partition("b", "naa.2")
    over = Device("/sys/dm-1", "block", "dm-1", "disk", volume="part1", backing=(path.whole,))
    assert OwnDisk(identity_of(path)).among([path, copy, over]) == ((over, path), (copy,), ())


def test_a_copy_that_is_all_that_is_left_is_kept_from_other_pods():
    identity, copy = identity_of(partition("a", "naa.1")), partition("b", "naa.2")
    volume = Volume("own", LINK, identity=identity, is_ours=True, was_bound=True)
    found = VolumeFinder(lambda _: None, {}).look(Volumes({"own": volume}), [copy])
    assert [use.volume for use in found.uses.touching(footprint([Member(copy)]))] == ["own"]
