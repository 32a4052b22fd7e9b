"""An ID, and an answer that the kubelet has stored, stay with their hardware."""

import os

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs import boards, cdi, gadgets
from tests.rigs.claims import cdi_ids
from tests.rigs.databases import Databases, part
from tests.rigs.service import resource
from tests.rigs.udevd import RUNTIME
from tests.rigs.waiting import wait_until
from tests.safety.dialects import by_path

IT = resource("it")
BLOCK = {"subsystem": "block", "transport": ".*"}


def rule(match, **entry):
    return {"resources": [{"name": "it", "match": match, **entry}]}


def clear(testbed):
    while testbed.loaded:
        testbed.remove(min(testbed.loaded))


def drive(bay, name, **options):
    return boards.sata_disk(bay, name, properties={"ID_SERIAL_SHORT": f"OPT{bay}"}, **options)


def receiver(*paired):
    """Each is a name, and the number of its event node."""
    parts = gadgets.usb_device(1, "046d:c52b")
    for name, number in paired:
        parent = f"{gadgets.ROOT_HUB}/1-1/1-1:1.0/input/input{number}"
        node = (f"input/event{number}", f"13:{64 + number}")
        parts += [gadgets.described(parent, "input", name=name)]
        parts += [gadgets.described(f"{parent}/event{number}", "input", node=node)]
    return parts


# Two devices, and the same two after a reboot that has swapped their kernel names.
RENUMBERED = {
    "optical drives": (
        BLOCK,
        drive(2, "sr0") + drive(3, "sr1"),
        drive(2, "sr1", number=7) + drive(3, "sr0", number=8),
        {"disk-0000:00:17.0-ata-2": "sr0", "disk-0000:00:17.0-ata-3": "sr1"},
    ),
    "SAS": (
        BLOCK,
        boards.sas_disk(4, 0, "sda") + boards.sas_disk(9, 1, "sdb", phys=4),
        boards.sas_disk(4, 1, "sdb") + boards.sas_disk(9, 0, "sda", phys=4),
        {"disk-0000:00:17.0-sas-exp0x5001-phy4": "sda", "disk-0000:00:17.0-sas-0x6009": "sdb"},
    ),
    "LVM": (
        {"properties": {"DM_VG_NAME": "vg"}},
        boards.logical_volume(0, "a") + boards.logical_volume(1, "b"),
        boards.logical_volume(1, "a") + boards.logical_volume(0, "b"),
        {"disk-LVM-a": "dm-0", "disk-LVM-b": "dm-1"},
    ),
    "md": (
        {"path": "/dev/md*"},
        boards.raid_array(126, "0a:1a") + boards.raid_array(127, "0b:1b"),
        boards.raid_array(127, "0a:1a") + boards.raid_array(126, "0b:1b"),
        {"disk-md-0a1a": "md126", "disk-md-0b1b": "md127"},
    ),
    "rbd": (
        {"name": "rbd.*"},
        boards.ceph_image(0, "a") + boards.ceph_image(1, "b"),
        boards.ceph_image(1, "a") + boards.ceph_image(0, "b"),
        {"disk-rbd-pool-a": "rbd0", "disk-rbd-pool-b": "rbd1"},
    ),
    "platform": (
        {"path": "/dev/dri/renderD*"},
        boards.render_node("fb000000.gpu", 128) + boards.render_node("fdab0000.npu", 129),
        boards.render_node("fb000000.gpu", 129) + boards.render_node("fdab0000.npu", 128),
        {
            "renderD-platform-fb000000.gpu": "renderD128",
            "renderD-platform-fdab0000.npu": "renderD129",
        },
    ),
    "i2c": (
        {"subsystem": "iio"},
        boards.i2c_sensor("a0.i2c", 1, 0) + boards.i2c_sensor("b0.i2c", 2, 1),
        boards.i2c_sensor("a0.i2c", 2, 1) + boards.i2c_sensor("b0.i2c", 1, 0),
        {
            "iio:device-platform-a0.i2c-i2c-0048": "iio:device0",
            "iio:device-platform-b0.i2c-i2c-0048": "iio:device1",
        },
    ),
    "input": (
        {"subsystem": "input"},
        receiver(("Keys", 3), ("Mouse", 4)),
        receiver(("Keys", 4), ("Mouse", 3)),
        {"event-0000:00:14.0-usb-1-Keys": "event3", "event-0000:00:14.0-usb-1-Mouse": "event4"},
    ),
}


def names_by_id(units):
    return {
        key[1]: os.path.basename(unit["nodes"][0]["container_path"]) for key, unit in units.items()
    }


@pytest.mark.parametrize("kind", RENUMBERED)
def test_no_id_follows_the_order_of_arrival(offered, testbed, kind):
    match, before, after, names = RENUMBERED[kind]
    testbed.add(dict.fromkeys(before))
    assert names_by_id(offered(**rule(match))) == names
    clear(testbed)
    testbed.add(dict.fromkeys(after))
    assert names_by_id(offered(**rule(match))) == dict(
        zip(names, reversed(names.values()), strict=True)
    )


@pytest.mark.parametrize("kind", ["optical drives", "LVM", "platform", "i2c"])
def test_a_holder_restarts_on_its_own_hardware_or_not_at_all(service, kubelet, testbed, kind):
    match, before, after, names = RENUMBERED[kind]
    testbed.add(before)
    service.configure(**rule(match)).start()
    kubelet.wait_for_list(IT, names)
    pod = kubelet.admit("pod", IT)
    service.stop()
    clear(testbed)
    testbed.add(after)
    service.start()
    kubelet.wait_for_list(IT, names)
    if kind == "i2c":  # It has no lasting link.
        with pytest.raises(Rejected, match="no longer leads to"):
            kubelet.start_container("pod")
    else:
        path = kubelet.start_container("pod").devices[0].host_path
        (now,) = {*names.values()} - {names[pod.ids[0]]}
        assert (testbed.root / path[1:]).resolve().name == now


def test_a_node_keeps_its_id_when_its_sibling_leaves(service, kubelet, testbed):
    testbed.add(receiver(("Keys", 3)))
    service.configure(**rule({"subsystem": "input"})).start()
    first = "event-0000:00:14.0-usb-1"
    kubelet.wait_for_list(IT, [first])
    testbed.add(receiver(("Mouse", 4)))
    kubelet.wait_for_list(IT, [first, f"{first}-Mouse"])
    testbed.remove(testbed.syspath("input3"))
    testbed.add(receiver(("Pen", 5)))
    kubelet.wait_for_list(IT, [f"{first}-Mouse", f"{first}-Pen"], unhealthy=[first])


def test_a_link_that_the_rule_names_stays_the_id(offered, testbed):
    testbed.add(boards.logical_volume(0, "a"))
    ((_, device_id), unit), *_ = offered(**rule({"path": "/dev/mapper/*"})).items()
    assert (device_id, unit["nodes"][0]["host_path"]) == ("mapper-vg-a", "/dev/mapper/vg-a")


def test_a_port_is_one_socket(service, offered, testbed):
    testbed.add(gadgets.usb_device(2, "1111:0001") + boards.usb_3_device(2, "1111:0001", 2))
    testbed.add(drive(2, "sr0") + drive(3, "sr1") + boards.fibre_channel_path(1, "sdb", "naa.6001"))
    ports = {
        each["name"]: each["port"] for each in service.configure().cli_json("devices")["devices"]
    }
    assert [ports[name] for name in ("1-2", "2-2", "sr0", "sr1", "sdb")] == [
        "0000:00:14.0-usb-2",
        "0000:00:14.0-usbv3-2",
        "0000:00:17.0-ata-2",
        "0000:00:17.0-ata-3",
        "0000:00:17.0-fc-0x7001",
    ]
    assert len(offered(**rule({"port": ports["sr1"]}))) == 1


def test_an_exclusion_by_a_ports_coarser_name_still_excludes(offered, testbed):
    testbed.add(gadgets.usb_device(1, "1111:0001") + boards.usb_3_device(2, "1111:0001", 2))
    testbed.add(drive(2, "sr0"))
    match = [{"usb": "1111:0001"}, {"name": "sr0"}]
    assert len(offered(**rule(match))) == 3
    as_in_0_1_0 = [{"port": "0000:00:14.0-usb-2"}, {"port": "0000:00:17.0-scsi-0:0"}]
    assert list(offered(**rule(match, exclude=as_in_0_1_0))) == [("it", "usb-0000:00:14.0-usb-1")]


def test_the_nodes_of_a_platform_device_are_one_piece_of_hardware(offered, testbed):
    codec = "/devices/platform/soc/codec"
    testbed.add([gadgets.described(codec, "platform", driver="codec")])
    testbed.add([gadgets.described(f"{codec}/media0", "media", node=("media0", "251:0"))])
    for number in (10, 11):
        node = (f"video{number}", f"81:{number}")
        testbed.add(
            [gadgets.described(f"{codec}/video4linux/{node[0]}", "video4linux", node=node, index=0)]
        )
    units = offered(**rule({"driver": "codec"}, unit="hardware"))
    assert {key: len(unit["nodes"]) for key, unit in units.items()} == {("it", "codec"): 3}
    assert [each for _, each in offered(**rule({"subsystem": "video4linux"}))] == [
        "video-platform-codec",
        "video-platform-codec-2",
    ]


def test_a_namespace_is_known_and_handed_over_by_its_wwid(
    service, kubelet, testbed, wait_for_health
):
    testbed.add(boards.nvme_namespace(0, 1, "eui.01"))
    testbed.add(boards.nvme_namespace(0, 2, "eui.02"))
    service.configure(**rule(BLOCK)).start()
    kubelet.wait_for_list(IT, ["disk-S0-n1", "disk-S0-n2"])
    paths = [each.host_path for each in kubelet.admit("pod", IT, count=2).answer.devices]
    assert paths == ["/dev/disk/by-id/nvme-eui.01", "/dev/disk/by-id/nvme-eui.02"]
    testbed.remove(testbed.syspath("nvme0n2"))
    testbed.add(boards.nvme_namespace(0, 2, "eui.99"))
    wait_for_health(IT, 1, "default/pod holds the hardware that had this ID before")


def test_a_usb_set_claim_takes_no_other_key_in_its_port(node, testbed):
    testbed.add(gadgets.usb_device(1, "1050:0407", "MINE"))
    node.start({"name": "it", "match": {"usb": "1050:0407"}, "unit": "usb-set"})
    (device,) = node.wait_for_units("1050:0407@0000:00:14.0-usb-1").values()
    answer = node.prepare(claim := node.claim("mine", device))

    def has_key():
        return cdi_ids(answer)[0] in cdi.entries(node.service.cdi_dir)

    for address, serial in ((5, "OTHER"), (6, "MINE")):
        testbed.remove(testbed.syspath("1-1"))
        wait_until(lambda: not has_key(), "the entry to go")
        testbed.add(gadgets.usb_device(1, "1050:0407", serial, address=address))
        if serial == "OTHER":
            wait_until(
                lambda: "other hardware" in node.driver.prepare(claim)[claim.uid].error, "a refusal"
            )
            assert not has_key()
    wait_until(has_key, "the entry to be back")


@pytest.mark.parametrize("count", [1, 2])
def test_a_path_that_has_passed_to_another_disk_is_refused(
    service, kubelet, new_disk, udevd, wait_for_health, count
):
    held, other = new_disk(), new_disk()
    paths = [by_path(held.node, count=count), by_path(other.node, name="other")]
    service.configure(devices=paths).start()
    wait_for_health(IT, count)
    kubelet.admit("db", IT)
    assert kubelet.start_container("db")
    service.stop()
    held.swap_kernel_names_with(other)
    udevd.settle()
    service.start()
    wait_for_health(IT, count - 1, "default/db holds the hardware that had this ID before")
    wait_for_health(resource("other"), 0, "default/db holds this hardware")
    with pytest.raises(Rejected, match="other hardware"):
        kubelet.start_container("db")


def test_two_paths_of_a_group_that_have_swapped_disks_are_refused(
    service, kubelet, testbed, wait_for_health
):
    testbed.add(boards.sata_disk(1, "sda", wwid="naa.1") + boards.sata_disk(2, "sdb", wwid="naa.2"))
    service.configure(devices=[by_path("/dev/sda", "/dev/sdb")]).start()
    wait_for_health(IT, 1)
    kubelet.admit("db", IT)
    clear(testbed)
    testbed.add(boards.sata_disk(1, "sdb", wwid="naa.1") + boards.sata_disk(2, "sda", wwid="naa.2"))
    wait_for_health(IT, 0, "had this ID before")
    with pytest.raises(Rejected, match="other hardware"):
        kubelet.start_container("db")


def test_a_container_with_a_plain_node_needs_no_check(service, kubelet):
    service.configure(devices=[by_path("/dev/zero")]).start().wait_until_ready()
    assert not kubelet.manager.connection(IT).options.pre_start_required


def test_a_disk_replaced_while_udevd_and_discovery_are_down_does_not_inherit_the_label(
    service, kubelet, disk, udevd
):
    partition, node = disk.plug("db_old"), Databases(service, kubelet, udevd)
    node.start()
    state = service.state_dir / "catalog.json"
    wait_until(lambda: state.exists() and "udev_records" in state.read_text(), "the saved state")
    service.stop()
    udevd.stop()
    partition.replace_under_same_number("db_new")
    service.start()
    service.wait_until_ready()
    assert kubelet.devices(part("old")) == {"old": False}


def test_an_old_record_of_another_disk_is_ignored_with_no_state_at_all(offered, disk, udevd):
    partition = disk.plug("db_old")
    udevd.settle()
    assert list(offered(partitions=[{"matcher": "db_(.*)"}])) == [("part-old", "old")]
    udevd.stop()
    record = RUNTIME / "data" / f"b{(partition.syspath / 'dev').read_text().strip()}"
    disk.attach_again()
    record.rename(record.with_name(f"b{(partition.syspath / 'dev').read_text().strip()}"))
    assert not offered(partitions=[{"matcher": "db_(.*)"}])


def cheap_ssd(bay, name, serial):
    links = ["disk/by-id/wwn-0x5000000000000000", f"disk/by-path/pci-0000:00:17.0-ata-{bay}"]
    values = {"wwid": "naa.5000000000000000", "vendor": "ATA", "vpd_pg80": f"  {serial}"}
    return boards.sata_disk(bay, name, links=links, **values)


def disk_in_a_dock(wwid):
    interface = f"{gadgets.ROOT_HUB}/1-1/1-1:1.0"
    dock = [*gadgets.usb_device(1, "174c:55aa", "DOCK"), gadgets.described(interface, "usb")]
    return dock + boards.scsi_disk(f"{interface}/host6", 6, "sda", wwid=wwid)


def codec(name, probed, minor):
    path, node = f"/devices/platform/soc/{name}.{probed}.auto", f"video{minor}"
    return [
        gadgets.described("/devices/platform/soc", "platform"),
        gadgets.described(path, "platform"),
        gadgets.described(f"{path}/video4linux/{node}", "video4linux", node=(node, f"81:{minor}")),
    ]


def bluetooth_key(address, minor):
    path, node = f"/devices/virtual/misc/uhid/0005:046D:B020.000{minor}", f"hidraw{minor}"
    return [
        gadgets.described(path, "hid", properties={"HID_UNIQ": address}),
        gadgets.described(f"{path}/hidraw/{node}", "hidraw", node=(node, f"241:{minor}")),
    ]


LOOKALIKES = {
    "one WWID": ("sda", cheap_ssd(1, "sda", "A"), cheap_ssd(1, "sda", "B")),
    "one dock": ("sda", disk_in_a_dock("naa.5001"), disk_in_a_dock("naa.5002")),
    "one parent": ("video0", codec("enc", 0, 0), codec("dec", 0, 0)),
    "no bus": ("hidraw0", bluetooth_key("c0:01", 0), bluetooth_key("c0:02", 0)),
}


@pytest.mark.parametrize(("name", "own", "other"), LOOKALIKES.values(), ids=LOOKALIKES)
def test_a_lookalike_under_the_same_name_is_refused(
    service, kubelet, testbed, wait_for_health, name, own, other
):
    testbed.add(own)
    service.configure(devices=[by_path(f"/dev/{name}")]).start()
    wait_for_health(IT, 1)
    kubelet.admit("pod", IT)
    service.stop()
    clear(testbed)
    testbed.add(other)
    service.start()
    wait_for_health(IT, 0, "had this ID before")
    with pytest.raises(Rejected, match="other hardware"):
        kubelet.start_container("pod")


def test_lookalikes_side_by_side_are_two_units_and_a_name_without_a_number_stays(offered, testbed):
    mailbox = "/devices/platform/fe00b840.mailbox"
    testbed.add(cheap_ssd(1, "sda", "A") + cheap_ssd(2, "sdb", "B"))
    testbed.add(codec("enc", 0, 0) + codec("dec", 1, 1))
    testbed.add([gadgets.described(mailbox, "platform")])
    testbed.add([gadgets.described(f"{mailbox}/vchiq/vchiq", "vchiq", node=("vchiq", "240:0"))])
    units = offered(**rule({"subsystem": "block|video4linux|vchiq"}))
    assert all(unit["healthy"] for unit in units.values())
    assert {name: unit["nodes"][0]["host_path"] for (_, name), unit in units.items()} == {
        "disk-naa.5000000000000000@0000:00:17.0-ata-1": "/dev/disk/by-path/pci-0000:00:17.0-ata-1",
        "disk-naa.5000000000000000@0000:00:17.0-ata-2": "/dev/disk/by-path/pci-0000:00:17.0-ata-2",
        "vchiq": "/dev/vchiq",
        "video-platform-soc-dec": "/dev/video1",
        "video-platform-soc-enc": "/dev/video0",
    }


def test_the_first_real_device_is_listed_only_where_starts_are_checked(
    service, kubelet, testbed, wait_for_health
):
    service.configure(devices=[by_path("/dev/sd?")]).start()
    unchecked = kubelet.wait_for_list(IT)
    assert not unchecked.options.pre_start_required
    testbed.add(boards.sata_disk(1, "sda", wwid="naa.5001"))
    wait_for_health(IT, 1)
    assert kubelet.wait_for_new_connection(unchecked).options.pre_start_required
    assert [len(each.devices) for each in unchecked.lists] == [0]
