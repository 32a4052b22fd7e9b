"""Short forms of histories that random ones seldom hit."""

import json

import pytest

from tests.safety.property.hardware import Machine, Thing
from tests.safety.property.harness import Harness
from tests.safety.property.kernel_devices import GPU
from tests.safety.property.sysfs import Sysfs

A, B = "example.com/a", "example.com/b"
TTY_WITH_DISK = {"name": "a", "match": {"subsystem": "tty"}, "extraNodes": ["/dev/sda"]}


class Node:
    def __init__(self, *things, **config):
        self.machine, self.sysfs, self.devherd = Machine(things), Sysfs(), Harness()
        self.boot(*things, **config)

    def boot(self, *things, **config):
        """They are found in this order."""
        self.machine.boot(things)
        self.sysfs.show(self.machine)
        self._text = _text(config) if config else self._text
        self.devherd.start(self._text)

    def reload(self, **config):
        self.devherd.reload(_text(config))
        self.devherd.wait(1)

    def tell(self):
        self.devherd.hear(self.sysfs.show(self.machine))

    def healthy(self, resource):
        units = self.devherd.resources[resource].units
        return [each for unit in units if not unit.problem for each in unit.ids]

    def admit(self, resource, pod="pod"):
        self.devherd.admit(pod, resource, self.healthy(resource)[-1])
        self.devherd.wait(1)
        assert not self.refusal(pod)

    def refusal(self, pod="pod"):
        return self.devherd.start_container(pod)[1]


def _text(config):
    return json.dumps({"domain": "example.com", **config})


def _of_path(path, name="a", **more):
    return {"name": name, "groups": [{"paths": [{"path": path}]}], **more}


def test_a_free_disk_is_withheld_as_soon_as_it_gets_a_signature():
    node = Node(disk := Thing("sata", "S1", 1), devices=[_of_path("/dev/sda")])
    node.machine.signatures[disk.devices[2].cells] = "ceph_bluestore"
    node.tell()
    assert node.healthy(A) == []


def test_a_holder_does_not_start_on_an_extra_node_that_the_host_has_mounted():
    disk = Thing("sata", "S1", 1)
    node = Node(disk, Thing("adapter", "S2", 1), resources=[TTY_WITH_DISK])
    node.admit(A)
    node.machine.mounts["/dev/sda"] = disk.devices[2].cells
    node.tell()
    assert "the host has sda mounted" in node.refusal()


def test_a_holder_does_not_start_on_a_disk_of_the_hosts_that_has_come_into_its_directory():
    node = Node(Thing("adapter", "S1", 1), devices=[_of_path("/dev/bus/usb")])
    node.admit(A)
    node.machine.things.append(stick := Thing("stick", "S2", 2))
    node.machine.plug(stick)
    node.machine.signatures[frozenset({"S2/table"})] = "crypto_LUKS"
    node.tell()
    assert "LUKS" in node.refusal()


@pytest.mark.parametrize("name", ["ttyUSB.*", "none"], ids=["listed", "departed"])
def test_a_holder_does_not_start_on_another_disk_at_the_path_of_an_extra_node(name):
    first, second, adapter = (
        Thing("sata", "S1", 1),
        Thing("sata", "S2", 2),
        Thing("adapter", "S3", 1),
    )
    node = Node(first, second, adapter, resources=[TTY_WITH_DISK])
    node.admit(A)
    own = {**TTY_WITH_DISK, "match": {"subsystem": "tty", "name": name}}
    node.boot(second, first, adapter, resources=[own, {**TTY_WITH_DISK, "name": "b"}])
    assert "delete the pod" in node.refusal()


def test_a_holder_does_not_start_on_the_successor_of_one_of_its_devices_once_its_rule_has_gone():
    kept, replaced = Thing("stick", "S1", 1), Thing("stick", "S2", 2)
    sticks = [{"vendor": "0781", "product": "5581"}]
    node = Node(kept, replaced, devices=[{"name": "a", "groups": [{"usb": sticks}]}])
    node.admit(A)
    node.machine.exchange(replaced, "S3")
    node.tell()
    node.boot(replaced, kept)
    assert node.refusal()
    usb = {"selectors": sticks, "resourceName": A, "externalResourceProvider": True}
    node.reload(permittedHostDevices={"usb": [usb]})
    assert node.refusal()


@pytest.mark.parametrize("is_own_present", [True, False])
def test_a_twin_that_no_rule_matched_does_not_pass_for_a_device_that_has_moved(is_own_present):
    own, twin = (Thing("adapter", "0001", port, is_twin=True) for port in (1, 2))
    node = Node(own, twin, devices=[_of_path("/dev/ttyUSB0")])
    node.admit(A)
    node.boot(twin, *[own] * is_own_present)
    assert "other hardware" in node.refusal()


def test_an_entry_that_no_longer_allows_overlap_waits_for_the_holder_that_it_overlapped():
    whole = {"name": "a", "match": {"path": "/dev/sda"}}
    part = {"name": "b", "match": {"path": "/dev/sda1"}}
    node = Node(Thing("sata", "S1", 1, ["db"]), resources=[whole, {**part, "allowOverlap": True}])
    node.admit(A)
    node.reload(resources=[{**part, "allowOverlap": True}])
    assert node.healthy(B)
    node.reload(resources=[part])
    assert not node.healthy(B)


@pytest.mark.parametrize("edit", [{"match": {"subsystem": "tty"}}, {"shares": 1}], ids=str)
def test_the_loser_of_a_turn_is_still_refused_when_its_id_is_withdrawn(edit):
    function = {"name": "a", "unit": "iommu-group", "match": {"pci": GPU}}
    node_of_group = {"name": "b", "match": {"subsystem": "vfio"}, "shares": 2}
    node = Node(Thing("gpu", "", 1), resources=[function, node_of_group])
    node.devherd.admit("first", A, node.healthy(A)[0])
    node.devherd.wait(0.1)
    node.devherd.admit("second", B, node.healthy(B)[1])
    node.reload(resources=[function, {**node_of_group, **edit}])
    assert not node.refusal("first")
    assert "pod first holds" in node.refusal("second")
    node.devherd.delete("first")
    assert not node.refusal("second")


def test_a_device_that_returns_into_a_held_directory_stays_with_its_own_holder():
    own, other = Thing("adapter", "S1", 1), Thing("adapter", "S2", 2)
    tty = {"name": "b", "match": {"subsystem": "tty", "serial": "S1"}}
    node = Node(own, other, devices=[_of_path("/dev/bus/usb")], resources=[tty])
    node.admit(B, "of-tty")
    node.machine.unplug(own)
    node.tell()
    node.devherd.wait(1)
    node.admit(A, "of-directory")
    node.machine.plug(own)
    node.tell()
    assert not node.refusal("of-tty")
    assert "pod of-tty holds" in node.refusal("of-directory")


@pytest.mark.parametrize(("api", "is_refused"), [("dra", True), ("device-plugin", False)])
def test_a_batch_that_gains_a_partition_of_the_hosts_does_not_pass_it_on(api, is_refused):
    batch = {"name": "a", "matcher": "db.*", "api": api}
    node = Node(Thing("sata", "S1", 1, ["db1"]), batchPartitions=[batch])
    node.admit("example.com/batch-a")
    node.machine.things.append(disk := Thing("sata", "S2", 2, ["db2"]))
    node.machine.plug(disk)
    node.machine.signatures[frozenset({"S2/part1"})] = "ceph_bluestore"
    node.tell()
    assert bool(node.refusal()) == is_refused


def test_free_shares_wait_for_the_holder_of_a_share_whose_hardware_they_now_overlap():
    first, second = Thing("sata", "S1", 1, ["db1"]), Thing("sata", "S2", 2, ["db2"])
    group = {"paths": [{"path": "/dev/sda1"}, {"path": "/dev/sg1"}], "count": 2}
    node = Node(first, second, devices=[{"name": "a", "groups": [group]}])
    node.admit(A)
    node.boot(second, first)
    node.devherd.wait(1)
    assert node.healthy(A) == []


def test_the_holder_of_an_outranked_unit_does_not_start_on_what_the_host_has_mounted():
    disk = Thing("sata", "S1", 1, ["db"])
    node = Node(disk, devices=[_of_path("/dev/sda")])
    node.admit(A)
    node.reload(devices=[_of_path("/dev/sda1", "b"), _of_path("/dev/sda")])
    assert not node.refusal()
    node.machine.mounts["/dev/sda1"] = frozenset({"S1/part1"})
    node.tell()
    assert "the host has sda1 mounted" in node.refusal()


def test_a_signature_is_not_put_down_to_the_holder_of_a_shares_former_hardware():
    disk = Thing("sata", "S1", 1)
    group = {"paths": [{"path": "/dev/sda"}], "count": 2}
    node = Node(disk, devices=[{"name": "a", "groups": [group]}])
    node.admit(A)
    node.machine.exchange(disk, "S2")
    node.tell()
    node.devherd.wait(1)
    assert node.healthy(A)
    node.machine.signatures[frozenset({"S2/table"})] = "ceph_bluestore"
    node.tell()
    node.devherd.wait(1)
    assert node.healthy(A) == []


def test_the_loser_of_a_turn_is_still_refused_when_its_entry_is_removed_and_put_back():
    function = {"name": "a", "unit": "iommu-group", "match": {"pci": GPU}}
    directory = _of_path("/dev/vfio", "b")
    node = Node(Thing("gpu", "", 1), resources=[function], devices=[directory])
    node.devherd.admit("first", A, node.healthy(A)[0])
    node.devherd.wait(0.1)
    node.devherd.admit("second", B, node.healthy(B)[0])
    node.reload(resources=[function])
    node.reload(resources=[function], devices=[directory])
    assert "pod first holds" in node.refusal("second")
