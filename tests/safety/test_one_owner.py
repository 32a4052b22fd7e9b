"""Hardware that a pod holds goes to no second pod, under any name or through any node."""

import itertools
import os

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs import boards, gadgets
from tests.rigs.hangs import frozen
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.safety.dialects import DIALECTS, by_path, by_usb, for_partition

IT, OTHER = resource("it"), resource("other")
STICK = "10c4:ea60"
HELD = "default/first holds this hardware"


def healthy(units):
    return sorted(name for (name, _), unit in units.items() if unit["healthy"])


def native(match, name="other", **entry):
    return {"resources": [{"name": name, "match": match, **entry}]}


REWRITES = {
    "to resources": ({"devices": [by_path("/dev/ttyUSB0")]}, native({"subsystem": "tty"})),
    "to devices": (
        native({"subsystem": "tty"}, "it"),
        {"devices": [by_path("/dev/ttyUSB*", name="other")]},
    ),
    "renamed": ({"devices": [by_usb(STICK)]}, {"devices": [by_usb(STICK, name="other")]}),
    "to a usb-set": ({"devices": [by_usb(STICK)]}, native({"usb": STICK}, unit="usb-set")),
    "to its tty": ({"devices": [by_usb(STICK)]}, native({"subsystem": "tty"})),
    "to a directory": (
        native({"subsystem": "tty"}, "it"),
        {"devices": [by_path("/dev/bus/usb", name="other")]},
    ),
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewritten_rule_waits_for_the_holder(service, kubelet, testbed, wait_for_health, rewrite):
    before, after = REWRITES[rewrite]
    testbed.add(gadgets.serial_adapter(1, 0))
    service.configure(**before).start()
    wait_for_health(IT, 1)
    kubelet.admit("first", IT)
    service.configure(**after)
    wait_for_health(OTHER, 0, HELD)
    assert not any(
        d.health == "Healthy"
        for each in kubelet.manager.connection(OTHER).lists
        for d in each.devices
    )
    kubelet.delete_pod("first")
    wait_for_health(OTHER, 1)


def test_a_holder_is_known_from_the_kubelet_alone_and_can_restart(
    service, kubelet, testbed, wait_for_health
):
    """As when another plugin gave it the device."""
    testbed.add(gadgets.serial_adapter(1, 0))
    service.configure(devices=[by_path("/dev/ttyUSB0")]).start()
    wait_for_health(IT, 1)
    kubelet.admit("first", IT)
    for name in ("it", "other"):
        service.stop()
        (service.state_dir / "catalog.json").unlink(missing_ok=True)
        service.configure(**native({"subsystem": "tty"}, name)).start()
        wait_for_health(resource(name), 0, HELD)
        assert name == "other" or kubelet.start_container("first")
    kubelet.delete_pod("first")
    wait_for_health(OTHER, 1)


def test_a_claim_keeps_its_device_from_a_rewritten_rule(node, service, testbed, wait_for_health):
    testbed.add(gadgets.serial_adapter(1, 0))
    node.start(devices=[by_usb(STICK)])
    node.prepare(claim := node.claim("first", *node.wait_for_units(f"usb {STICK}").values()))
    node.configure({"name": "other", "match": {"subsystem": "tty"}, "api": "device-plugin"})
    wait_for_health(OTHER, 0, "claim default/first holds this hardware")
    node.unprepare(claim)
    wait_for_health(OTHER, 1)


def test_a_rewritten_rule_with_shares_on_both_sides_does_not_wait(
    service, kubelet, wait_for_health
):
    service.configure(devices=[by_path("/dev/zero", count=3)]).start()
    wait_for_health(IT, 3)
    kubelet.admit("first", IT)
    service.configure(**native({"path": "/dev/zero"}, shares=5))
    wait_for_health(OTHER, 5)


def test_a_stick_that_comes_back_under_another_group_waits(
    service, kubelet, testbed, wait_for_health
):
    testbed.add(gadgets.usb_device(1, "1a6e:089a"))
    service.configure(devices=[by_usb("1a6e:089a", "18d1:9302")]).start()
    wait_for_health(IT, 1)
    kubelet.admit("first", IT)
    testbed.remove(testbed.syspath("1-1"))
    testbed.add(gadgets.usb_device(1, "18d1:9302", address=9))
    wait_for_health(IT, 0, HELD)
    kubelet.delete_pod("first")
    wait_for_health(IT, 1)


@pytest.fixture
def sda(testbed):
    testbed.add(boards.sata_disk(1, "sda", wwid="naa.5001", labels=["db_1", "db_2"]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_disk_and_its_partition_are_never_both_healthy(offered, sda, dialect):
    config, name = for_partition(dialect, "db_1", "/dev/sda1")
    disks = [
        {"devices": [by_path("/dev/sda", name="disk")]},
        {"devices": [by_path("/dev/sg0", name="disk", count=2)]},
        native({"name": "sda"}, "disk"),
    ]
    for other, opted_in in [*((each, False) for each in disks), (disks[0], True)]:
        ((key, (entry,)),) = other.items()
        both = {**config, key: [*config.get(key, ()), entry | {"allowOverlap": opted_in}]}
        found = healthy(offered(**both))
        assert found == sorted([name, "disk"]) if opted_in else len(found) == 1


def test_one_partition_goes_to_one_dialect_and_deliberate_sharing_stays(offered, sda):
    for first, second in itertools.combinations(DIALECTS, 2):
        (one, a), (other, b) = (
            for_partition(each, "db_1", "/dev/sda1") for each in (first, second)
        )
        is_deliberate = {first, second} == {"partitions", "batchPartitions"}
        assert healthy(offered(**one, **other)) == (sorted([a, b]) if is_deliberate else [a])
    twice = [by_path("/dev/sda1"), by_path("/dev/disk/by-partuuid/u-db_1", name="again")]
    assert healthy(offered(devices=twice)) == ["again", "it"]
    limited = {
        "name": "it",
        "groups": [{"paths": [{"path": "/dev/zero", "limit": 9}, {"path": "/dev/sda?"}]}],
    }
    assert healthy(offered(devices=[limited])) == ["it", "it"]


def test_the_holder_of_a_later_rule_keeps_an_earlier_one_waiting(
    service, kubelet, sda, wait_for_health
):
    service.configure(devices=[by_path("/dev/sda")]).start()
    wait_for_health(IT, 1)
    kubelet.admit("first", IT)
    service.configure(devices=[by_path("/dev/sda")], partitions=[{"matcher": "db_(1)"}])
    wait_for_health(resource("part-1"), 0, HELD)
    wait_for_health(IT, 0, "comes first (see allowOverlap)")
    assert kubelet.start_container("first")
    kubelet.delete_pod("first")
    wait_for_health(resource("part-1"), 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_two_paths_to_one_lun_are_one_unit(service, offered, testbed, dialect):
    testbed.add(boards.path_to_shared_disk(0, "sdb") + boards.path_to_shared_disk(1, "sdc"))
    config, name = for_partition(dialect, "db_1", "/dev/sd?1")
    units = offered(**config)
    assert healthy(units) == [name]
    if dialect not in ("devices", "smarterDevices"):
        assert [n["host_path"] for u in units.values() for n in u["nodes"]] == [
            "/dev/disk/by-partuuid/u-db_1"
        ]
        assert all("udevd not found" in each for each in service.cli_json("check")["warnings"])


def test_a_holder_restarts_on_whichever_path_its_link_leads_to(service, kubelet, testbed):
    testbed.add(boards.iscsi_path(1, "sdb", "naa.6001"))
    service.configure(**native({"subsystem": "block", "transport": "iscsi"}, "it")).start()
    kubelet.wait_for_list(IT, ["disk-naa.6001"])
    kubelet.admit("first", IT)
    testbed.add(boards.iscsi_path(2, "sdc", "naa.6001"))
    testbed.remove(testbed.syspath("1:0:0:0"))
    (link := testbed.root / "dev/disk/by-id/wwn-naa.6001").unlink(missing_ok=True)
    link.symlink_to("../../sdc")
    testbed.event(testbed.syspath("sdc"), "change")
    wait_until(lambda: starts(kubelet, "first"), "the container to start")
    kubelet.wait_for_list(IT, ["disk-naa.6001"])


def starts(kubelet, pod):
    try:
        return bool(kubelet.start_container(pod))
    except Rejected:
        return False


def test_a_tape_drive_is_one_unit(offered, testbed):
    testbed.add(boards.tape_drive(0, "naa.5001") + boards.tape_drive(1, "naa.5002"))
    units = offered(**native({"subsystem": "scsi_tape"}))
    assert {device_id: len(unit["nodes"]) for (_, device_id), unit in units.items()} == {
        "nst-naa.5001": 8,
        "nst-naa.5002": 8,
    }
    assert healthy(offered(devices=[by_path("/dev/*st0*")])) == ["it"]
    assert len(offered(**native({"subsystem": "scsi_tape"}, exclude={"name": "st.*"}))) == 2


def test_excluding_a_partition_excludes_every_way_to_it(service, offered, sda, testbed):
    testbed.add(boards.sata_disk(2, "sdb", wwid="naa.5002"))
    by_label = {"properties": {"ID_PART_ENTRY_NAME": "db_1"}}
    for match, exclude in (
        ({"devtype": "disk"}, by_label),
        ({"path": "/dev/sd?"}, {"path": "/dev/disk/by-partuuid/u-db_1"}),
        ({"subsystem": "scsi_generic"}, {"name": "sda1"}),
        ({"subsystem": "scsi_generic"}, {"name": "sda"}),
    ):
        assert [each[-8:] for _, each in offered(**native(match, exclude=exclude))] == ["naa.5002"]
    assert len(offered(**native({"subsystem": "block"}, exclude={"devtype": "disk"}))) == 2
    offered(**native({"devtype": "disk"}, exclude=by_label))
    assert (
        "would reach /dev/sda1 with it, which is excluded" in service.cli("explain", "sda").stdout
    )


def graphics_card(testbed, slot, group, gpu="10de:1e07"):
    testbed.add(gadgets.pci_function(f"0000:0{slot}:00.0", gpu, "vfio-pci", group))
    testbed.add(gadgets.pci_function(f"0000:0{slot}:00.1", "10de:10f7", "vfio-pci", group))
    testbed.add(gadgets.vfio_group(group))


def test_an_excluded_function_keeps_its_group_from_pods(service, offered, testbed):
    graphics_card(testbed, 1, 5)
    graphics_card(testbed, 2, 6)
    rule = native({"pci": "10de:1e07"}, unit="iommu-group", exclude={"name": r"0000:01:00\.1"})
    assert list(offered(**rule)) == [("other", "6")]
    assert "would reach 0000:01:00.1" in service.cli("explain", "0000:01:00.0").stdout


def test_a_device_that_is_no_longer_shared_waits_for_the_other_holders(
    service, kubelet, sticks, wait_for_health
):
    sticks.plug("it0")
    service.configure(resources=[sticks.rule("it", shares=2)]).start()
    wait_for_health(IT, 2)
    kubelet.admit("gone", IT)
    kubelet.admit("first", IT)
    kubelet.delete_pod("gone")
    service.configure(resources=[sticks.rule("it")])
    wait_for_health(IT, 0, HELD)
    assert kubelet.start_container("first")
    kubelet.delete_pod("first")
    wait_for_health(IT, 1)


def test_an_init_containers_device_is_held_until_its_pod_has_gone(
    service, kubelet, disk, wait_for_health
):
    partition = disk.plug("db_old")
    os.utime(kubelet.root / "pod-resources/kubelet.sock", (0, 0))  # Its list of pods is complete.
    kubelet.unlisted_pods.add("first")
    service.configure(partitions=[{"matcher": "db_(.*)"}]).start()
    wait_for_health(resource("part-old"), 1)
    uid = kubelet.admit("first", resource("part-old")).uid
    partition.relabel("db_new")
    wait_for_health(resource("part-new"), 0, f"pod {uid} holds this hardware")
    with kubelet.changed:
        del kubelet.pods["first"]  # The real one does not write its checkpoint for that.
    wait_for_health(resource("part-new"), 1)


GPU, AUDIO = "a.b/gpu", "a.b/audio"


def functions(**resources):
    served = {"externalResourceProvider": True}
    entries = [
        {"resourceName": f"a.b/{name}", "pciVendorSelector": ids, **served}
        for name, ids in resources.items()
    ]
    return {"permittedHostDevices": {"pciHostDevices": entries}}


BOTH = functions(gpu="10de:1e07", audio="10de:10f7")


def test_one_vm_gets_both_functions_of_a_group_and_nobody_else_gets_either(
    service, kubelet, testbed, wait_for_health
):
    graphics_card(testbed, 1, 5, gpu="10de:9999")
    graphics_card(testbed, 2, 6)
    graphics_card(testbed, 3, 7)
    service.configure(**BOTH).start()
    kubelet.wait_for_list(GPU, ["6", "7"])
    kubelet.wait_for_list(AUDIO, ["5", "6", "7"])
    kubelet.admit("half", GPU)
    wait_for_health(AUDIO, 2, f"default/half holds some of this hardware through '6' of {GPU}")

    audio = kubelet.admit("vm-audio", AUDIO)
    gpu = kubelet.admit("vm", GPU, uid=audio.uid)
    assert (gpu.ids, audio.ids) == (["7"], ["7"])
    assert gpu.answer.envs == {"PCI_RESOURCE_A_B_GPU": "0000:03:00.0"}
    assert audio.answer.envs == {"PCI_RESOURCE_A_B_AUDIO": "0000:03:00.1"}
    kubelet.delete_pod("half")
    kubelet.wait_for_list(AUDIO, ["5", "6", "7"])
    kubelet.wait_for_list(GPU, ["6", "7"])
    assert starts(kubelet, "vm")


def test_a_resource_follows_the_group_that_its_neighbour_has_just_given(service, kubelet, testbed):
    graphics_card(testbed, 1, 5)
    graphics_card(testbed, 2, 6, gpu="10de:9999")
    service.configure(**functions(gpu="10de:1e07", audio="10de:10f7", rare="10de:9999")).start()
    service.wait_until_ready()
    vm = kubelet.admit("vm", "a.b/rare")
    assert kubelet.admit("vm-audio", AUDIO, uid=vm.uid).ids == ["6"]


def test_of_two_pods_that_got_parts_of_one_group_the_second_does_not_start(
    service, kubelet, testbed
):
    graphics_card(testbed, 1, 5)
    service.configure(**BOTH).start().wait_until_ready()
    with frozen(service.pid("discovery")):
        first = kubelet.admit("first", GPU)
        with pytest.raises(Rejected, match=f"pod {first.uid} holds some of its hardware"):
            kubelet.admit("second", AUDIO)
    kubelet.wait_for_list(AUDIO, unhealthy=["5"])
    assert not starts(kubelet, "second")
    kubelet.delete_pod("second")
    assert starts(kubelet, "first")


def test_claims_of_one_pod_get_both_functions_and_another_pods_claim_none(node, service, testbed):
    graphics_card(testbed, 1, 5)
    node.start(**BOTH).wait_for_units("5", "5")
    names = {each["resource"]: name for name, each in node.pool().items()}

    def claim_of(pod, name):
        claim = node.claim(f"{pod}-{name[4:]}", names[name])
        node.api.claims["default", claim.name]["status"]["reservedFor"] = [{"uid": pod}]
        return claim

    with frozen(service.pid("discovery")):
        node.prepare(claim_of("vm", GPU))
        stranger = claim_of("stranger", AUDIO)
        assert (
            "pod vm holds some of its hardware" in node.driver.prepare(stranger)[stranger.uid].error
        )
        node.prepare(own := claim_of("vm", AUDIO))
    node.unprepare(own)
    node.wait_for_units("5")


def test_a_directory_and_a_node_in_it_take_turns(service, kubelet, testbed, wait_for_health):
    testbed.add(gadgets.gpu("0000:01:00.0", "8086", 0))
    service.configure(devices=[by_path("/dev/dri")], **native({"name": "renderD128"})).start()
    for held, rest in ((IT, OTHER), (OTHER, IT)):
        wait_for_health(held, 1)
        wait_for_health(rest, 1)
        kubelet.admit("first", held)
        wait_for_health(rest, 0, "default/first holds some of this hardware")
        kubelet.delete_pod("first")


def test_paths_to_a_lun_whose_wwid_is_not_world_wide_are_one_unit(offered, testbed):
    for number, name in enumerate(("sdb", "sdc")):
        testbed.add(boards.fibre_channel_path(number, name, "t10.VENDOR-0001"))
    assert list(offered(**native({"subsystem": "block"}))) == [("other", "disk-t10.VENDOR-0001")]


def test_a_vfio_node_that_is_matched_by_its_path_reaches_its_group(
    service, kubelet, testbed, offered, wait_for_health
):
    graphics_card(testbed, 1, 5)
    (group := testbed.root / "sys/kernel/iommu_groups/5/devices").mkdir(parents=True, exist_ok=True)
    for number, address in enumerate(("0000:01:00.0", "0000:01:00.1")):
        (group / address).symlink_to(f"../../../../devices/pci0000:00/{address}")
        testbed.add(gadgets.vfio_device_node(address, number))
    audio = {"subsystem": "pci", "name": "0000:01:00.1"}
    assert offered(**native({"path": "/dev/vfio/5"}, exclude=audio)) == {}

    service.configure(**native({"subsystem": "vfio-dev"})).start()
    wait_for_health(resource("other"), 2)
    kubelet.admit("vm", resource("other"))
    wait_for_health(resource("other"), 1, "holds some of this hardware")
