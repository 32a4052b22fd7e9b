"""Knowing that a container's device has another number, with no API access."""

import json
import os
import signal

import pytest

from chassis.names import DISCOVERY
from devherd.demo.kubelet import Rejected
from tests.rigs import boards, container_logs, gadgets
from tests.rigs.hangs import frozen
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

STICK = {"name": "stick", "match": {"subsystem": "tty", "serial": "MINE"}}
STICKS = resource("stick")


def stale(service):
    """Each stale holder's message."""
    status = service.status()
    return [h["message"] for each in status.resources for h in each.stale_holders] if status else []


def wait_for_stale(service, *messages):
    wait_until(
        lambda: stale(service) == list(messages), lambda: f"{messages}, not {stale(service)}"
    )


def saved(service):
    path = service.state_dir / "holders.json"
    return path.read_text() if path.exists() else ""


def replug(testbed, *, tty):
    testbed.remove(testbed.syspath("1-1"))
    testbed.add(gadgets.serial_adapter(1, tty, "MINE"))


def renumbered(holder, new, old=0):
    return f"device MINE, held by {holder}, is back as 188:{new}, but its container has 188:{old}"


@pytest.fixture
def held(service, kubelet, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "MINE"))
    service.configure(resources=[STICK]).start()
    wait_until(lambda: kubelet.devices(STICKS), "the list")
    return kubelet.admit("hub", STICKS)


def test_every_view_names_the_pod_the_device_and_the_stranger(held, service, kubelet, testbed):
    testbed.remove(testbed.syspath("1-1"))
    wait_for_stale(service, gone := "device MINE, held by default/hub, is gone")
    testbed.add(gadgets.serial_adapter(2, 0, "STRANGER"))
    taken = "; the old number 188:0 now belongs to device STRANGER"
    wait_for_stale(service, gone + taken)
    testbed.add(gadgets.serial_adapter(1, 1, "MINE"))
    wait_for_stale(service, message := renumbered("default/hub", 1) + taken)

    assert message in service.cli("status").stdout
    assert message in service.cli("explain", "stick").stdout
    [holder] = service.cli_json("status")["resources"][0]["stale_holders"]
    assert (holder["pod"], holder["number_taken_by"]) == ("default/hub", "device STRANGER")
    assert service.metric("devherd_stale_holders", resource=STICKS) == 1
    service.wait_for_log(message="a holder is stale", pod="default/hub", reason=message)

    kubelet.start_container("hub")
    wait_for_stale(service)
    service.wait_for_log(message="a holder has its device again", device="device MINE")


def test_a_device_that_returns_under_its_number_leaves_nobody_stale(held, service, testbed):
    testbed.remove(testbed.syspath("1-1"))
    wait_for_stale(service, "device MINE, held by default/hub, is gone")
    testbed.add(gadgets.serial_adapter(3, 0, "MINE"))
    wait_for_stale(service)


def test_a_replug_before_discovery_has_heard_of_the_pod_is_seen(service, kubelet, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "MINE"))
    service.configure(resources=[STICK]).start().wait_until_ready()
    with frozen(service.pid(DISCOVERY)):
        kubelet.admit("hub", STICKS)
        replug(testbed, tty=1)
    wait_for_stale(service, renumbered("default/hub", 1))


def test_it_is_known_through_our_restarts_and_forgotten_at_a_reboot(held, service, testbed):
    def restart(meanwhile):
        service.stop()
        for note in service.runtime.start_notes.iterdir():  # A new pod has a new directory.
            note.unlink()
        meanwhile()
        service.start().wait_until_ready()

    wait_until(lambda: "MINE" in saved(service), "the numbers to be saved")
    restart(lambda: replug(testbed, tty=1))
    wait_for_stale(service, message := renumbered("default/hub", 1))
    os.kill(pid := service.pid(DISCOVERY), signal.SIGKILL)
    service.wait_for_new_pid(DISCOVERY, pid)
    assert service.wait_until_ready().resources[0].stale_holders[0]["message"] == message

    earlier = json.dumps(json.loads(saved(service)) | {"boot": "an earlier one"})
    restart(lambda: (service.state_dir / "holders.json").write_text(earlier))
    assert stale(service) == []


def test_a_restart_that_no_plugin_saw_is_told_by_the_kubelets_log_links(held, service, testbed):
    container_logs.note_start(service, "hub", held.uid)
    replug(testbed, tty=1)
    wait_for_stale(service, renumbered("default/hub", 1))
    container_logs.note_start(service, "hub", held.uid, container="sidecar")
    container_logs.note_start(service, "hub", "the-uid-of-an-earlier-pod")
    replug(testbed, tty=2)
    wait_for_stale(service, renumbered("default/hub", 2))
    container_logs.note_start(service, "hub", held.uid)
    wait_for_stale(service)


def test_a_claims_container_is_stale_until_it_restarts(node, service, kubelet, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "MINE"))
    service.environment["DEVHERD_CLUSTER"] = "false"
    node.start(STICK)
    claim = node.claim("mine", *wait_until(node.pool, "the slice"))
    with frozen(service.pid(DISCOVERY)):
        node.prepare(claim)
        replug(testbed, tty=1)
    wait_for_stale(service, renumbered("claim default/mine", 1))
    kubelet.claim_users["hub"] = "mine"
    node.prepare(claim)  # As after a kubelet restart, which restarts no container.
    service.cli("status")
    wait_for_stale(service, renumbered("default/hub", 1))
    container_logs.note_start(service, "hub", "any")
    wait_for_stale(service)
    assert node.api.core.calls == []


def test_a_bus_node_that_only_a_new_pod_can_get_stays_stale(service, kubelet, testbed):
    def plug(address):
        testbed.add(gadgets.usb_device(1, "0764:0501", "UPS1", address=address))
        testbed.add(gadgets.usb_part(1, "hidraw/hidraw0", "hidraw", "hidraw0", "241:0"))

    plug(5)
    service.configure(resources=[{"name": "ups", "match": {"usb": "0764:0501"}}]).start()
    wait_until(lambda: kubelet.devices(resource("ups")), "the list")
    kubelet.admit("nut", resource("ups"))
    testbed.remove(testbed.syspath("1-1"))
    plug(6)
    message = "device UPS1, held by default/nut, is back as 189:5, but its container has 189:4"
    wait_for_stale(service, message)
    with pytest.raises(Rejected):
        kubelet.start_container("nut")
    wait_until(lambda: "afresh" in saved(service), "the refusal to be seen")
    assert stale(service) == [message]


def test_one_partition_of_a_batch_is_named_by_its_label(service, kubelet, testbed):
    testbed.add(boards.sata_disk(1, "sda", labels=["db_1", "db_3"], wwid="naa.1"))
    service.configure(batchPartitions=[{"name": "all", "matcher": "db_(.*)"}]).start()
    wait_until(lambda: kubelet.devices(resource("batch-all")), "the list")
    kubelet.admit("db-1", resource("batch-all"))
    testbed.remove(testbed.syspath("sda2"))
    wait_for_stale(service, "partition db_3, held by default/db-1, is gone")


def test_a_link_that_now_leads_to_another_pty_counts_as_a_replug(service, kubelet, sticks):
    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow")]).start()
    wait_until(lambda: kubelet.devices(resource("cow")), "the list")
    kubelet.admit("user", resource("cow"))
    sticks.renumber("cow")
    wait_until(lambda: "held by default/user, is back as" in str(stale(service)), "a stale holder")


def test_twins_that_swap_numbers_are_both_stale(service, kubelet, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "MINE") + gadgets.serial_adapter(2, 1, "MINE"))
    service.configure(resources=[STICK]).start()
    wait_until(lambda: len(kubelet.devices(STICKS) or ()) == 2, "the list")
    for pod in "ab":
        kubelet.admit(pod, STICKS)
    for port in (1, 2):
        testbed.remove(testbed.syspath(f"1-{port}"))
    testbed.add(gadgets.serial_adapter(1, 1, "MINE") + gadgets.serial_adapter(2, 0, "MINE"))
    wait_until(lambda: str(stale(service)).count("is back as") == 2, lambda: stale(service))


def test_only_the_path_to_a_disk_that_the_container_has_counts(service, kubelet, testbed):
    def plug(number, name):
        testbed.add(boards.fibre_channel_path(number, name, "naa.6001", labels=["db_1"]))

    plug(0, "sdb")
    plug(1, "sdc")  # The latest has the link.
    service.configure(partitions=[{"matcher": "db_(.*)"}], allowHostUse=True).start()
    wait_until(lambda: kubelet.devices(resource("part-1")), "the list")
    pod = kubelet.admit("db", resource("part-1"))
    container_logs.note_start(service, "db", pod.uid)
    wait_until(lambda: "/dev/sdc1" in saved(service), "the numbers to be saved")
    assert "/dev/sdb1" not in saved(service)
    testbed.remove(testbed.syspath("sdc"))
    wait_for_stale(
        service, "partition db_1, held by default/db, is back as 8:17, but its container has 8:33"
    )


def conditions(service):
    service.cli("status")  # It has discovery ask the kubelet now.
    return [h["condition"] for each in service.status().resources for h in each.stale_holders]


def test_a_partition_whose_uuid_is_edited_in_place_is_still_the_pods(service, kubelet, testbed):
    testbed.add(boards.sata_disk(1, "sda", labels=["db_1"], wwid="naa.1"))
    service.configure(partitions=[{"matcher": "db_(.*)"}]).start()
    wait_until(lambda: kubelet.devices(resource("part-1")), "the list")
    kubelet.admit("db", resource("part-1"))
    testbed.set_property(partition := testbed.syspath("sda1"), "ID_PART_ENTRY_UUID", "edited")
    testbed.event(partition, "change")
    assert wait_until(lambda: conditions(service), "a stale holder") == ["unlisted"]


def test_hardware_with_no_node_to_go_by_is_gone_only_once_it_has_left(service, kubelet, sticks):
    def configure(path):
        return service.configure(devices=[{"name": "d", "groups": [{"paths": [{"path": path}]}]}])

    (directory := sticks.folder / "dri").mkdir()
    configure(str(directory)).start()
    wait_until(lambda: kubelet.devices(resource("d")), "the list")
    kubelet.admit("user", resource("d"))
    configure("/dev/zero")
    assert wait_until(lambda: conditions(service), "a stale holder") == ["unlisted"]
    directory.rmdir()
    wait_until(lambda: conditions(service) == ["gone"], "the loss")


def test_it_is_kept_while_the_kubelet_lists_no_pod(held, service, kubelet, testbed):
    replug(testbed, tty=1)
    wait_for_stale(service, message := renumbered("default/hub", 1))
    os.utime(kubelet.root / "pod-resources" / "kubelet.sock", (0, 0))  # It started long ago.
    kubelet.unlisted_pods.add("hub")
    wait_until(lambda: not conditions(service), "the pod to be missed")
    for note in service.runtime.start_notes.iterdir():
        note.unlink()
    kubelet.unlisted_pods.clear()
    wait_for_stale(service, message)


def test_a_later_touch_of_the_node_does_not_hide_a_restart(held, service, testbed):
    replug(testbed, tty=1)
    wait_for_stale(service, renumbered("default/hub", 1))
    with frozen(service.pid(DISCOVERY)):
        container_logs.note_start(service, "hub", held.uid)
        [link], node = service.container_logs.iterdir(), testbed.root / "dev" / "ttyUSB1"
        wait_until(lambda: node.touch() or node.stat().st_ctime > link.lstat().st_mtime, "a tick")
    wait_for_stale(service)
