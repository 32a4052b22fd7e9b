"""IDs survive a replug, re-enumeration and a reboot."""

from tests.rigs import gadgets
from tests.rigs.service import resource

RULE = {"name": "stick", "match": {"subsystem": "tty", "usb": "10c4:ea60"}}
STICK = resource("stick")


def unplug(testbed, port):
    testbed.remove(f"/sys{gadgets.ROOT_HUB}/1-{port}")


def plug(testbed, *arguments, **options):
    testbed.add(gadgets.serial_adapter(*arguments, **options))


def test_with_a_serial_it_keeps_its_id_in_another_port_and_its_pod_follows(
    service, kubelet, testbed
):
    plug(testbed, 1, 0, "A1")
    service.configure(resources=[RULE]).start()
    kubelet.wait_for_list(STICK, ["ttyUSB-A1"])
    assert kubelet.admit("pod", STICK).answer.devices[0].host_path.startswith("/dev/serial/by-id/")
    unplug(testbed, 1)
    kubelet.wait_for_list(STICK, unhealthy=["ttyUSB-A1"])
    plug(testbed, 1, 0, "B2")
    plug(testbed, 4, 3, "A1")
    kubelet.wait_for_list(STICK, ["ttyUSB-A1", "ttyUSB-B2"])
    assert kubelet.start_container("pod")


def test_without_a_serial_it_goes_by_port_and_never_by_its_hubs_serial(check, testbed):
    plug(testbed, 3, 0, None)
    (unit,) = check(RULE)[0]["stick"]
    assert unit["ids"] == ["ttyUSB-0000:00:14.0-usb-3"]
    assert unit["nodes"][0]["host_path"].startswith("/dev/serial/by-path/")


def test_two_ttys_of_one_adapter_are_two_units(check, testbed):
    plug(testbed, 1, 0)
    plug(testbed, 1, 1, interface=1)
    assert [unit["ids"] for unit in check(RULE)[0]["stick"]] == [["ttyUSB-A1"], ["ttyUSB-A1-if1"]]


def test_twins_are_told_apart_by_port_and_keep_their_ids_through_a_reboot(
    service, kubelet, testbed
):
    first, second = "ttyUSB-A1", "ttyUSB-A1@0000:00:14.0-usb-2"
    plug(testbed, 1, 0)
    service.configure(resources=[RULE]).start()
    kubelet.wait_for_list(STICK, [first])
    plug(testbed, 2, 1)
    kubelet.wait_for_list(STICK, [first, second])
    unplug(testbed, 1)
    kubelet.wait_for_list(STICK, [second], unhealthy=[first])
    service.wait_for_status(lambda _: 'gone_since":1' in state_of(service), "the state to be saved")

    service.stop()
    unplug(testbed, 2)
    plug(testbed, 2, 0)
    plug(testbed, 1, 1)
    service.start()
    kubelet.wait_for_list(STICK, [first, second])
    nodes = kubelet.admit("pod", STICK, count=2).answer.devices
    # by-id leads to whichever twin came last.
    assert [node.host_path.split("-usb-")[-1] for node in nodes] == [
        "0:1:1.0-port0",
        "0:2:1.0-port0",
    ]


def state_of(service):
    file = service.state_dir / "catalog.json"
    return file.read_text() if file.exists() else ""


def test_disks_have_ids_of_their_own_on_every_bus(check, testbed):
    for recording in ("nvme-gpt", "scsi-gpt", "virtio-gpt", "usb-storage"):
        testbed.load(recording)
    units, _ = check({"name": "disk", "match": {"subsystem": "block", "devtype": "disk"}})
    assert [unit["ids"][0] for unit in units["disk"]] == [
        "disk-NVME0001-n1",
        "disk-STICK0001",
        "disk-VBLK0001",
        "disk-naa.5000000000000001",
    ]


def test_no_id_holds_a_number_that_the_kernel_hands_out_in_order_of_arrival(check, testbed):
    testbed.add(gadgets.usb_device(1, "2040:0264", "TV1"))
    testbed.add(gadgets.usb_part(1, "dvb3.frontend0", "dvb", "dvb/adapter3/frontend0", "212:3"))
    testbed.add(gadgets.usb_part(1, "pcmC2D1c", "sound", "snd/pcmC2D1c", "116:9"))
    for number in (9, 10):
        name = f"event{number}"
        testbed.add(
            gadgets.usb_part(1, f"input{number}/{name}", "input", f"input/{name}", f"13:{number}")
        )
    units, warnings = check({"name": "it", "match": {"subsystem": "dvb|sound|input"}})
    assert {unit["ids"][0]: unit["nodes"][0]["host_path"] for unit in units["it"]} == {
        "dvb.frontend0-TV1": "/dev/dvb/adapter3/frontend0",
        "event-TV1": "/dev/input/event9",
        "event-TV1-2": "/dev/input/event10",
        "pcmD1c-TV1": "/dev/snd/pcmC2D1c",
    }
    assert warnings == []


def test_a_disk_and_its_partition_never_go_to_two_pods_one_after_the_other(service, kubelet, disk):
    whole = {"name": "whole", "match": {"subsystem": "block", "name": disk.node.name}}
    service.configure(resources=[whole], partitions=[{"matcher": "db_(.*)"}]).start()
    kubelet.wait_for_list(resource("whole"), [disk.node.name])
    kubelet.admit("first", resource("whole"))
    disk.plug("db_1")
    kubelet.wait_for_list(resource("part-1"), unhealthy=["1"])
    service.wait_for_status(lambda status: "default/first holds" in str(status.resources), "why")
    kubelet.delete_pod("first")
    kubelet.wait_for_list(resource("part-1"), ["1"])

    kubelet.admit("second", resource("part-1"))
    service.configure(resources=[whole])
    service.wait_for_status(lambda status: "default/second holds" in str(status.resources), "why")
    kubelet.wait_for_list(resource("whole"), unhealthy=[disk.node.name])
    kubelet.delete_pod("second")
    kubelet.wait_for_list(resource("whole"), [disk.node.name])
