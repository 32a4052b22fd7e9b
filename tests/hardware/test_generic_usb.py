"""generic-device-plugin's `devices` on a USB serial adapter."""

import hashlib
import os
from pathlib import Path

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

FTDI = {"vendor": "0403", "product": "6001", "serial": "RAW0001"}
LINKS = {"path": "/dev/serial/by-id/*TTY0001*", "mountPath": "/dev/modem"}
CONFIG = {
    "devices": [
        {"name": "raw", "groups": [{"usb": [FTDI]}]},
        {"name": "modem", "groups": [{"paths": [LINKS]}]},
    ]
}
RAW, MODEM = resource("raw"), resource("modem")


def id_of(path):
    return hashlib.sha1(f"0{path}".encode()).hexdigest()


def bus_node(port):
    wait_until(lambda: list(Path("/sys/bus/usb/devices").glob(f"*-1.{port}/*/tty*")), "a tty")
    (device,) = Path("/sys/bus/usb/devices").glob(f"*-1.{port}")
    bus, number = (int((device / name).read_text()) for name in ("busnum", "devnum"))
    return f"/dev/bus/usb/{bus:03}/{number:03}"


def test_a_usb_group_keeps_its_id_though_a_replug_changes_the_bus_address(hardware, kubelet):
    adapter = hardware.usb_serial("RAW0001", port=1)
    before = bus_node(1)
    kubelet.wait_for_list(RAW, [id_of(before)])
    (node,) = kubelet.admit("old", RAW).answer.devices
    assert (node.host_path, node.container_path, node.permissions) == (before, before, "rw")
    assert Path(before).read_bytes()[8:12] == bytes.fromhex("03040160")  # Its descriptor's IDs.
    hardware.unplug(adapter)
    kubelet.wait_for_list(RAW, unhealthy=[id_of(before)])

    hardware.usb_serial("RAW0001", port=1)
    after = bus_node(1)
    assert after != before
    kubelet.wait_for_list(RAW, [id_of(before)])
    with pytest.raises(Rejected, match="delete the pod to allocate afresh"):
        kubelet.start_container("old")
    kubelet.delete_pod("old")
    assert kubelet.admit("new", RAW).answer.devices[0].host_path == after


def test_a_by_id_path_keeps_its_id_and_its_adapter_under_another_tty(hardware, kubelet):
    link = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_TTY0001-if00-port0"
    assert not os.path.exists("/dev/serial")
    adapter = hardware.usb_serial("TTY0001", port=1)
    assert kubelet.wait_for_list(MODEM, [id_of(link)]).options.pre_start_required
    (node,) = kubelet.admit("pod", MODEM).answer.devices
    assert (node.host_path, node.container_path, node.permissions) == (link, "/dev/modem", "mrw")
    hardware.assert_serial_reached_by(link, adapter)
    before = os.readlink(link)
    hardware.unplug(adapter)
    kubelet.wait_for_list(MODEM, unhealthy=[id_of(link)])

    hardware.usb_serial("OTHER0001", port=1)
    bus_node(1)
    adapter = hardware.usb_serial("TTY0001", port=2)
    kubelet.wait_for_list(MODEM, [id_of(link)])
    assert os.readlink(link) != before
    hardware.assert_serial_reached_by(kubelet.start_container("pod").devices[0].host_path, adapter)
