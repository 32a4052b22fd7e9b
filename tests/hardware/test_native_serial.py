"""The IDs that our own `resources` give to USB serial adapters."""

import os

from tests.hardware.pods import admit_with_link
from tests.rigs.guest_hardware import settle
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

FTDI = {"subsystem": "tty", "usb": "0403:6001"}
CONFIG = {
    "resources": [
        {"name": "mover", "match": FTDI | {"serial": "MOVE0001"}},
        {"name": "twin", "match": FTDI | {"serial": "TWIN0001"}},
    ]
}
MOVER, TWIN = resource("mover"), resource("twin")


def wait_for_healthy(kubelet, name, count):
    return wait_until(
        lambda: len(ids := kubelet.manager.healthy(name)) == count and ids,
        lambda: f"{count} healthy; {name} is {kubelet.devices(name)}",
    )


def test_an_adapter_keeps_its_id_and_its_pod_on_another_port_and_tty(hardware, kubelet):
    adapter = hardware.usb_serial("MOVE0001", port=1)
    ids = wait_for_healthy(kubelet, MOVER, 1)
    path = admit_with_link(kubelet, "pod", MOVER, "/by-id/").answer.devices[0].host_path
    assert os.path.realpath(path) == "/dev/ttyUSB0"
    hardware.unplug(adapter)
    kubelet.wait_for_list(MOVER, unhealthy=ids)

    hardware.usb_serial("OTHER0001", port=1)
    wait_until(lambda: os.path.exists("/dev/ttyUSB0"), "another adapter to take the number")
    adapter = hardware.usb_serial("MOVE0001", port=2)
    kubelet.wait_for_list(MOVER, ids)
    wait_until(lambda: os.path.realpath(path) == "/dev/ttyUSB1", "udevd to make the link")
    hardware.assert_serial_reached_by(kubelet.start_container("pod").devices[0].host_path, adapter)


def test_twins_keep_their_ids_and_pods_when_replugged_in_the_other_order(hardware, kubelet):
    adapters, ids = {}, {}
    for port in (3, 4):
        adapters[port] = hardware.usb_serial("TWIN0001", port=port)
        (ids[port],) = set(wait_for_healthy(kubelet, TWIN, len(adapters))) - set(ids.values())
    pods = {admit_with_link(kubelet, name, TWIN, "/by-path/").ids[0]: name for name in ("a", "b")}
    hardware.unplug(*adapters.values())
    kubelet.wait_for_list(TWIN, unhealthy=ids.values())

    adapters[4] = hardware.usb_serial("TWIN0001", port=4)
    kubelet.wait_for_list(TWIN, [ids[4]], unhealthy=[ids[3]])
    adapters[3] = hardware.usb_serial("TWIN0001", port=3)
    kubelet.wait_for_list(TWIN, ids.values())
    settle()
    for port, adapter in adapters.items():
        (node,) = kubelet.start_container(pods[ids[port]]).devices
        hardware.assert_serial_reached_by(node.host_path, adapter)
