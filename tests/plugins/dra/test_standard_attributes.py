"""The attributes that other drivers, KubeVirt and Multus go by."""

import json

import pytest

from plugins.dra.devices import attributes_of, is_hidden_from_multus
from protos.bus_pb2 import Attributes, Resource, Unit
from tests.rigs import cdi, gadgets
from tests.rigs.gpus import Driver

BUS_ID, ROOT, NUMA = (f"resource.kubernetes.io/{n}" for n in ("pciBusID", "pcieRoot", "numaNode"))
UUID = "c3b2a1f0-0000-4000-8000-000000000001"


def for_others(attributes):
    return {key: value for key, value in attributes.items() if "/" in key or key == "mdevUUID"}


def previewed(service, **config):
    """By resource, each of one unit."""
    found = {}
    for each in service.configure(api="dra", **config).cli_json("check")["resources"]:
        [unit] = each["units"]
        found[each["name"].partition("/")[2]] = unit["dra"]["attributes"]
    return found


def group(name, **match):
    return {"name": name, "unit": "iommu-group", "match": match}


def test_only_a_unit_that_is_a_function_has_its_address(service, testbed):
    testbed.load("nvme-gpt")
    testbed.load("vfio-pci")
    testbed.add(gadgets.serial_adapter(1, 0))
    testbed.add(gadgets.pci_function("0000:02:00.0", "10de:1eb8", "nvidia", 2))
    testbed.add(gadgets.mediated_device("0000:02:00.0", UUID, "GRID T4-1Q", 7))
    for address in ("0000:03:00.0", "0000:03:00.1"):
        testbed.add(gadgets.pci_function(address, "1002:0003", "vfio-pci", 3))
    testbed.add(gadgets.pci_function("0000:04:00.0", "1002:0004", "vfio-pci", 4))
    behind_vmd = "0000:00:0e.0/pci10000:e0/10000:e1:00.0"
    testbed.add(gadgets.pci_function(behind_vmd, "144d:a80a", "vfio-pci", 5))
    for number in (3, 4, 5):
        testbed.add(gadgets.vfio_group(number))
    (members := testbed.root / "sys/kernel/iommu_groups/4/devices").mkdir(parents=True)
    (members / "0000:04:00.0").symlink_to("../../../../devices/pci0000:00/0000:04:00.0")
    rules = [
        group("card", pci="8086:10d3"),
        group("vgpu", subsystem="mdev"),
        group("pair", pci="1002:0003"),
        group("vmd", pci="144d:a80a"),
        {"name": "node", "match": {"path": "/dev/vfio/4"}},
        {"name": "partition", "match": {"name": "nvme0n1p1"}},
        {"name": "stick", "match": {"name": "ttyUSB0"}},
    ]
    found = {name: for_others(each) for name, each in previewed(service, resources=rules).items()}
    assert found == {
        "card": {BUS_ID: "0000:42:00.0", ROOT: "pci0000:40", NUMA: 0},
        "vgpu": {"mdevUUID": UUID, ROOT: "pci0000:00"},
        "pair": {ROOT: "pci0000:00"},
        "vmd": {ROOT: "pci0000:00"},
        "node": {BUS_ID: "0000:04:00.0", ROOT: "pci0000:00"},
        "partition": {ROOT: "pci0000:80", NUMA: 1},
        "stick": {ROOT: "pci0000:00"},
    }


def test_devices_that_lie_apart_give_their_unit_no_place(service, testbed):
    testbed.load("nvme-gpt")
    testbed.add(gadgets.gpu("0000:05:00.0", "1002", 0, numa_node=0))
    paths = [{"path": "/dev/dri/renderD128"}, {"path": "/dev/nvme0n1p1"}]
    found = previewed(
        service,
        devices=[{"name": "both", "groups": [{"paths": paths}]}],
        numaAffinity=[{"name": "second", "numaNode": 1}],
    )
    assert (for_others(found["both"]), found["both"]["numaNode"]) == ({}, 0)
    assert for_others(found["numa-second"]) == {NUMA: 1}


def test_a_gpu_has_its_address_and_a_mig_device_only_its_place(service, testbed, folder):
    gpus = Driver(folder / "driver")
    service.environment.update(gpus.environment)
    for address in ("0000:3a:00.0", "0000:3b:00.0"):
        gpus.add()
        testbed.add(gadgets.pci_function(address, "10de:20b0", "nvidia", None, numa_node=1))
    gpus.split(1, "1g.5gb")
    found = previewed(service, gpus={"devRoot": str(gpus.root), "mig": "mixed"})
    assert for_others(found["gpu"]) == {BUS_ID: "0000:3a:00.0", ROOT: "pci0000:00", NUMA: 1}
    assert for_others(found["mig-1g.5gb"]) == {ROOT: "pci0000:00", NUMA: 1}


@pytest.mark.parametrize(("length", "fits"), [(64, True), (65, False)])
def test_multus_gets_a_resources_whole_name_or_none(length, fits):
    name = "example.com/".ljust(length, "n")
    nic, other = Unit(attributes=Attributes(cni_device_id="0000:3b:02.0")), Unit()
    resource = Resource(name=name, units=[nic, other])
    assert for_others(attributes_of(resource, nic)) == {
        "k8s.cni.cncf.io/deviceID": "0000:3b:02.0",
        **({"k8s.cni.cncf.io/resourceName": name} if fits else {}),
    }
    assert for_others(attributes_of(resource, other)) == {}
    assert is_hidden_from_multus(resource) != fits
    assert not is_hidden_from_multus(Resource(name=name, units=[other]))


def test_a_claimed_vf_has_what_multus_and_its_program_read(node, service, testbed):
    testbed.load("igb-sriov")
    vfs, variable = ["0000:81:10.0", "0000:81:10.2"], "PCIDEVICE_INTEL_COM_NET"
    entry = {"resourceName": "net", "selectors": {"pfNames": ["enp129s0#0-1"]}}
    names = node.start(resourceList=[entry]).wait_for_units(*vfs)
    assert for_others(node.pool()[names[vfs[0]]]) == {
        "k8s.cni.cncf.io/deviceID": vfs[0],
        "k8s.cni.cncf.io/resourceName": "intel.com/net",
        BUS_ID: vfs[0],
        ROOT: "pci0000:80",
        NUMA: 1,
    }
    node.prepare(node.claim("both", *names.values()))
    for edits in cdi.entries(service.cdi_dir).values():
        variables = dict(each.split("=", 1) for each in edits["env"])
        assert variables[variable] == ",".join(vfs)
        assert list(json.loads(variables[f"{variable}_INFO"])) == vfs
    assert len(cdi.entries(service.cdi_dir)) == len(list(service.device_info_dir.iterdir())) == 2
