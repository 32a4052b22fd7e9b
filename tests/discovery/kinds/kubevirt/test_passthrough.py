"""KubeVirt's host devices, on recordings and described hardware."""

import json
from pathlib import Path

import pytest

from protos import deviceplugin_pb2 as api
from tests.discovery.config.test_loading import errors
from tests.rigs import gadgets
from tests.rigs.waiting import wait_until

EXAMPLES = Path(__file__).parents[4] / "examples/kubevirt"
NAME = "vendor.example/my-card.1"
VARIABLE = "PCI_RESOURCE_VENDOR_EXAMPLE_MY-CARD_1"
KEY, LOCK = "1050:0407", "0bda:2838"


def served(name=NAME, **selector):
    return {"resourceName": name, "externalResourceProvider": True, **selector}


def cards(service, *ids):
    entries = [served(pciVendorSelector=each) for each in ids]
    return service.configure(permittedHostDevices={"pciHostDevices": entries})


def units(service):
    return [unit for each in service.cli_json("check")["resources"] for unit in each["units"]]


def nodes(unit):
    assert all(
        n["host_path"] == n["container_path"] and n["permissions"] == "mrw" for n in unit["nodes"]
    )
    return [node["host_path"] for node in unit["nodes"]]


def test_a_recorded_card_has_kubevirts_id_nodes_and_variable(service, testbed):
    testbed.load("vfio-pci")
    (unit,) = units(cards(service, "8086:10D3"))
    assert (unit["ids"], unit["healthy"], unit["numa_node"]) == (["16"], True, 0)
    assert nodes(unit) == ["/dev/vfio/vfio", "/dev/vfio/16"]
    assert unit["env"] == {VARIABLE: "0000:42:00.0"}


def test_two_recorded_vfs_give_two_addresses_and_the_hosts_own_function_no_id(
    service, kubelet, testbed
):
    testbed.load("vfio-sriov-vfs")
    cards(service, "1b36:0010").start()
    connection = kubelet.wait_for_list(NAME, ["16", "17"])
    assert [[node.ID for node in d.topology.nodes] for d in connection.lists[0].devices] == [
        [1],
        [1],
    ]
    answer = kubelet.admit("vm", NAME, count=2).answer
    assert [d.host_path for d in answer.devices] == [
        "/dev/vfio/vfio",
        "/dev/vfio/16",
        "/dev/vfio/17",
    ]
    assert answer.envs == {VARIABLE: "0000:81:00.1,0000:81:00.2"}
    assert "0000:81:00.0 is bound to nvme, not vfio-pci" in service.cli("explain", NAME).stdout


def test_a_group_is_one_unit_with_one_address_and_a_function_goes_to_one_resource(service, testbed):
    testbed.add(gadgets.pci_function("0000:01:00.0", "10de:1eb8", "vfio-pci", 5))
    testbed.add(gadgets.pci_function("0000:01:00.1", "10de:10f8", "vfio-pci", 5))
    testbed.add(gadgets.vfio_group(5) + gadgets.vfio_device_node("0000:01:00.0", 0))
    (unit,) = units(cards(service, "10de:10f8", "10de:1eb8"))
    assert unit["env"] == {VARIABLE: "0000:01:00.0"}
    assert nodes(unit) == ["/dev/vfio/vfio", "/dev/vfio/5", "/dev/vfio/devices/vfio0"]

    entries = [
        served(pciVendorSelector="10de:1eb8"),
        served("a.b/again", pciVendorSelector="10de:1eb8"),
    ]
    checked = service.configure(permittedHostDevices={"pciHostDevices": entries}).cli_json("check")
    assert [each["total"] for each in checked["resources"]] == [0, 1]
    assert checked["warnings"] == [f"a.b/again: earlier rules have all its devices: {NAME}"]


@pytest.mark.parametrize(
    ("driver", "kind", "reason"),
    [
        (
            "snd_hda_intel",
            "0x040300",
            "0000:01:00.1, in the same IOMMU group, is bound to snd_hda_intel",
        ),
        ("pcieport", "0x060400", None),
        ("pci-stub", "0x040300", None),
        (None, "0x040300", None),
    ],
)
def test_another_member_of_the_group(service, testbed, driver, kind, reason):
    testbed.add(
        gadgets.pci_function("0000:01:00.0", "10de:1eb8", "vfio-pci", 5) + gadgets.vfio_group(5)
    )
    testbed.add(gadgets.pci_function("0000:01:00.1", "10de:10f8", driver, 5, kind=kind))
    assert [unit["reason"] for unit in units(cards(service, "10de:1eb8"))] == [reason]


def test_binding_and_unbinding_are_followed(service, kubelet, testbed):
    (card,) = testbed.add(gadgets.pci_function("0000:01:00.0", "10de:1eb8", "nouveau", 5))
    cards(service, "10de:1eb8").start()
    kubelet.wait_for_list(NAME)
    for _ in range(2):
        (group,) = testbed.add(gadgets.vfio_group(5))
        testbed.set_property(card, "DRIVER", "vfio-pci")
        testbed.event(card, "bind")
        kubelet.wait_for_list(NAME, ["5"])
        testbed.remove(group)
        testbed.set_property(card, "DRIVER", "nouveau")
        testbed.event(card, "bind")
        kubelet.wait_for_list(NAME, unhealthy=["5"])


def test_a_vgpu_function_and_a_card_without_an_iommu(service, testbed):
    for number, vgpu_type in ((1, 0), (2, 557)):
        attributes = {"nvidia/current_vgpu_type": vgpu_type}
        testbed.add(
            gadgets.pci_function(
                f"0000:01:00.{number}", "10de:2236", "nvidia", number, **attributes
            )
        )
    testbed.add(
        gadgets.vfio_group(2) + gadgets.pci_function("0000:02:00.0", "10de:2236", "nvidia", None)
    )
    assert [unit["ids"] for unit in units(cards(service, "10de:2236"))] == [[], ["2"]]
    assert "no IOMMU group: 0000:02:00.0" in service.cli("check").stdout


def test_mediated_devices_are_followed_by_their_types_name(service, kubelet, testbed):
    testbed.add(gadgets.pci_function("0000:01:00.0", "10de:1eb8", "nvidia", 5, numa_node=1))
    entries = [served(mdevNameSelector=name) for name in ("GRID_T4-1Q", "nvidia-222")]
    service.configure(permittedHostDevices={"mediatedDevices": entries}).start()
    kubelet.wait_for_list(NAME)
    for uuid, name, group in (
        ("aa-1", "GRID T4-1Q", 70),
        ("bb-2", None, 71),
        ("cc-3", "Other", 72),
    ):
        testbed.add(gadgets.mediated_device("0000:01:00.0", uuid, name, group))
    connection = kubelet.wait_for_list(NAME, ["70", "71"])
    assert connection.lists[-1].devices[0].topology.nodes[0].ID == 1
    answer = kubelet.admit("vm", NAME, count=2).answer
    assert answer.envs == {f"MDEV_{VARIABLE}": "aa-1,bb-2"}
    assert [d.host_path for d in answer.devices] == [
        "/dev/vfio/vfio",
        "/dev/vfio/70",
        "/dev/vfio/71",
    ]
    testbed.remove(testbed.syspath("aa-1"))
    kubelet.wait_for_list(NAME, ["71"], unhealthy=["70"])


def usb_entry(*ids, name=NAME):
    return served(
        name, selectors=[dict(zip(("vendor", "product"), i.split(":"), strict=True)) for i in ids]
    )


def test_usb_sets_keep_their_members_and_ids_through_an_unplug_and_a_restart(
    service, kubelet, testbed
):
    for port, ids in enumerate((KEY, KEY, LOCK, LOCK, KEY), start=1):
        testbed.add(gadgets.usb_device(port, ids))
    entries = [usb_entry(KEY, LOCK), usb_entry(KEY, name="a.b/spare")]
    service.configure(permittedHostDevices={"usb": entries}).start()
    first, second = wait_until(lambda: kubelet.manager.healthy(NAME), "the sets")
    request = api.AllocateRequest()
    for device_id in (first, second):
        request.container_requests.add(devices_ids=[device_id])
    answers = kubelet.manager.connection(NAME).plugin.Allocate(request).container_responses
    variable = "USB_RESOURCE_VENDOR_EXAMPLE_MY-CARD_1"
    assert sorted(answer.envs[variable] for answer in answers) == ["1:2,1:4", "1:3,1:5"]
    assert {d.permissions for answer in answers for d in answer.devices} == {"mrw"}
    kubelet.wait_for_list("a.b/spare", [f"{KEY}@0000:00:14.0-usb-5"])

    testbed.remove(testbed.syspath("1-3"))
    kubelet.wait_for_list(NAME, [second], unhealthy=[first])
    state = service.state_dir / "catalog.json"
    wait_until(lambda: state.exists() and '"gone_since":1' in state.read_text(), "the saved state")
    assert service.cli("restart", "discovery").returncode == 0
    service.wait_until_ready()
    assert kubelet.devices(NAME) == {first: False, second: True}
    testbed.add(gadgets.usb_device(3, LOCK, address=20))
    kubelet.wait_for_list(NAME, [first, second])


def test_the_same_kinds_are_open_to_native_rules(service, testbed):
    testbed.load("vfio-sriov-vfs")
    testbed.add(gadgets.usb_device(1, KEY, "A") + gadgets.usb_device(2, KEY, "B"))
    vfs = {"match": {"pci": "1b36:0010"}, "exclude": {"name": r".*\.[02]"}, "unit": "iommu-group"}
    keys = {"match": [{"usb": KEY}, {"serial": "A"}], "unit": "usb-set"}
    service.configure(resources=[{"name": "vf", **vfs}, {"name": "keys", **keys}])
    assert [unit["env"] for unit in units(service)] == [
        {"USB_RESOURCE_EXAMPLE_COM_KEYS": "1:3,1:2"},
        {"PCI_RESOURCE_EXAMPLE_COM_VF": "0000:81:00.1"},
    ]


def test_a_whole_kubevirt_resource_will_do_and_what_is_not_external_is_left_alone(service, testbed):
    testbed.load("vfio-pci")
    entries = [
        served(pciVendorSelector="8086:10d3"),
        {"pciVendorSelector": "1234:5678", "resourceName": "a.b/c"},
    ]
    spec = {"configuration": {"permittedHostDevices": {"pciHostDevices": entries}, "other": {}}}
    service.config.write_text(
        json.dumps({"apiVersion": "kubevirt.io/v1", "kind": "KubeVirt", "spec": spec})
    )
    checked = service.cli_json("check")
    assert [each["name"] for each in checked["resources"]] == [NAME]
    assert (checked["left_to_virt_handler"], checked["warnings"]) == (["a.b/c"], [])
    assert "virt-handler serves a.b/c" in service.cli("check").stdout


def test_the_examples_and_the_warning_for_kubevirts_own_domain(service, testbed):
    testbed.load("misc-nodes")
    assert (
        len(service.cli_json("check", "--config", EXAMPLES / "host-devices.yaml")["resources"]) == 3
    )
    arguments = ("check", "--config", EXAMPLES / "hypervisor.yaml")
    checked = service.cli_json(*arguments)
    assert [each["healthy"] for each in checked["resources"]] == [1000] * 3
    assert "clash" not in str(checked["notes"])
    notes = service.cli_json(*arguments, "--domain", "devices.kubevirt.io")["notes"]
    assert sum("a name may clash with KubeVirt's" in each for each in notes) == 3


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("pciHostDevices: [{pciVendorSelector: 10de, resourceName: a.b/c}]", "write vendor:device"),
        (
            "pciHostDevices: [{pciVendorSelector: '10de:1eb8', resourceName: c}]",
            "write DOMAIN/NAME",
        ),
        ("usb: [{resourceName: a.b/c, selectors: []}]", "give at least one entry"),
    ],
)
def test_a_bad_entry_is_refused(entry, said):
    (line,) = errors(f"permittedHostDevices:\n  {entry}")
    assert said in line


def test_a_held_group_does_not_pass_to_the_resource_of_another_function(service, kubelet, testbed):
    (card,) = testbed.add(gadgets.pci_function("0000:01:00.0", "10de:1eb8", None, 5))
    testbed.add(gadgets.pci_function("0000:01:00.1", "10de:10f8", "vfio-pci", 5))
    testbed.add(gadgets.vfio_group(5))
    entries = [
        served(pciVendorSelector="10de:1eb8"),
        served("a.b/audio", pciVendorSelector="10de:10f8"),
    ]
    service.configure(permittedHostDevices={"pciHostDevices": entries}).start()
    kubelet.wait_for_list("a.b/audio", ["5"])
    kubelet.admit("vm", "a.b/audio")
    testbed.set_property(card, "DRIVER", "vfio-pci")
    testbed.event(card, "bind")
    service.wait_for_status(
        lambda status: "default/vm holds" in str(status.resources), "the reason"
    )
    kubelet.wait_for_list(NAME, unhealthy=["5"])
    kubelet.delete_pod("vm")
    kubelet.wait_for_list(NAME, ["5"])


def test_what_virt_handler_serves_is_not_offered_again(service, testbed):
    testbed.add(gadgets.pci_function("0000:01:00.0", "10de:1eb8", "vfio-pci", 5))
    testbed.add(gadgets.pci_function("0000:01:00.1", "10de:10f8", "vfio-pci", 5))
    testbed.add(gadgets.vfio_group(5) + gadgets.usb_device(1, KEY))
    theirs = {"resourceName": "a.b/theirs", "externalResourceProvider": False}
    permitted = {
        "pciHostDevices": [
            served(pciVendorSelector="10de:10f8"),
            {"pciVendorSelector": "10de:1eb8", **theirs},
        ],
        "usb": [usb_entry(KEY, name="a.b/key"), usb_entry(KEY) | theirs],
    }
    checked = service.configure(permittedHostDevices=permitted).cli_json("check")
    assert [(each["name"], each["total"]) for each in checked["resources"]] == [
        ("a.b/key", 0),
        (NAME, 0),
    ]
    assert checked["warnings"] == [f"{NAME}: earlier rules have all its devices: a.b/theirs"]
