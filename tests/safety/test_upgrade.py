"""Pods keep their devices through an upgrade from 0.1.0.

That release wrote the files in state-0.1.0, on this hardware and with this config, and pods.json
has the answers that it gave. Nodes have such files: never change them.
"""

import json
import shutil
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict

from devherd.demo.kubelet import Pod, Rejected
from protos.deviceplugin_pb2 import ContainerAllocateResponse
from protos.dra_pb2 import Claim
from tests.rigs import boards, cdi, gadgets
from tests.rigs.claims import cdi_ids
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until
from tests.safety.dialects import by_path, by_usb

STATE = Path(__file__).with_name("state-0.1.0")
HARDWARE = [
    *boards.sata_disk(2, "sr0", properties={"ID_SERIAL_SHORT": "OPT2"}),
    *boards.sata_disk(3, "sr1", properties={"ID_SERIAL_SHORT": "OPT3"}),
    *boards.sata_disk(6, "sda", wwid="naa.5001", labels=["db_1"]),
    *boards.sata_disk(5, "sdd", wwid="naa.5002"),
    *boards.fibre_channel_path(0, "sdb", "naa.6001", links=["disk/by-path/fc-0"]),
    *boards.fibre_channel_path(1, "sdc", "naa.6001", links=["disk/by-path/fc-1"]),
    *boards.logical_volume(0, "a"),
    *boards.logical_volume(1, "b"),
    *boards.render_node("fb000000.gpu", 128),
    *boards.render_node("fdab0000.npu", 129),
    *boards.usb_3_device(1, "1111:0003", 2),
    *gadgets.serial_adapter(1, 0, "TWIN"),
    *gadgets.serial_adapter(2, 1, "TWIN"),
    *gadgets.usb_device(3, "1111:0001"),
    *gadgets.usb_device(4, "1111:0002", "KEY"),
    *gadgets.pci_function("0000:01:00.0", "10de:1eb8", "vfio-pci", 5),
    *gadgets.vfio_group(5),
]
CONFIG = {
    "partitions": [{"matcher": "db_(.*)"}],
    "devices": [by_path("/dev/sdd", name="path"), by_usb("1111:0001", name="usb")],
    "resources": [
        {"name": "optical", "match": {"name": "sr."}},
        {"name": "lun", "match": {"name": "sd[bc]", "transport": "fibre-channel"}},
        {"name": "volume", "match": {"properties": {"DM_VG_NAME": "vg"}}},
        {"name": "fast", "match": {"usb": "1111:0003"}},
        {"name": "twins", "match": {"subsystem": "tty"}},
        {"name": "set", "match": {"usb": "1111:0002"}, "unit": "usb-set"},
        {"name": "card", "match": {"pci": "10de:1eb8"}, "unit": "iommu-group"},
        {"name": "render", "match": {"subsystem": "drm"}, "api": "dra"},
    ],
}
# By resource, the ID that a pod holds.
SAME = {
    "part-1": "1",
    "twins": "ttyUSB-TWIN@0000:00:14.0-usb-2",
    "set": "1111:0002@0000:00:14.0-usb-4",
    "card": "5",
}
ATA = "disk-0000:00:17.0-ata"
# The node that a pod holds, and the Healthy IDs while it does and afterwards.
CHANGED = {
    "optical": ("sr1", [f"{ATA}-2"], [f"{ATA}-2", f"{ATA}-3"]),
    "lun": ("sdc", [], ["disk-naa.6001"]),
    "volume": ("dm-1", ["disk-LVM-a"], ["disk-LVM-a", "disk-LVM-b"]),
    "fast": ("002", [], ["usb-0000:00:14.0-usbv3-1"]),
}


@pytest.fixture
def upgraded(node, service, kubelet, testbed):
    """Not started yet."""
    testbed.add(HARDWARE)
    shutil.copytree(STATE, service.state_dir)
    for name, pod in json.loads((STATE / "pods.json").read_text()).items():
        answer = ParseDict(pod["answer"], ContainerAllocateResponse())
        kubelet.pods[name] = Pod(f"uid-{name}", resource(name), pod["ids"], answer)
    kubelet._save_checkpoint()
    return service.configure(**CONFIG)


def wait_for_healthy(kubelet, name, ids):
    wait_until(
        lambda: kubelet.devices(resource(name)) and kubelet.manager.healthy(resource(name)) == ids,
        lambda: f"{ids} to be Healthy: {kubelet.devices(resource(name))}",
    )


def ever_healthy(kubelet, name):
    lists = kubelet.manager.connection(resource(name)).lists
    return {each.ID for listing in lists for each in listing.devices if each.health == "Healthy"}


def test_holders_restart_on_their_devices_and_nobody_else_gets_them(upgraded, kubelet, testbed):
    upgraded.start().wait_until_ready()
    for _ in ("as migrated", "as stored again"):
        for name in (*SAME, "path", "usb"):
            (held,) = kubelet.pods[name].ids
            assert held == SAME.get(name, held)
            assert kubelet.devices(resource(name))[held]
            assert kubelet.start_container(name)
        for name, (node, meanwhile, _) in CHANGED.items():
            wait_for_healthy(kubelet, name, meanwhile)
            assert ever_healthy(kubelet, name) == set(meanwhile)
            path = kubelet.start_container(name).devices[0].host_path
            assert (testbed.root / path[1:]).resolve().name == node
        state = upgraded.state_dir / "catalog.json"
        wait_until(lambda s=state: json.loads(s.read_text())["format"] == 2, "the new format")
        assert upgraded.cli("restart", "discovery").returncode == 0
        upgraded.wait_until_ready()
    for name, (_, _, afterwards) in CHANGED.items():
        kubelet.delete_pod(name)
        wait_for_healthy(kubelet, name, afterwards)


def test_a_claim_keeps_its_device_under_an_id_that_has_changed(upgraded, node):
    (stored,) = json.loads((STATE / "claims.json").read_text())["claims"]
    claim = Claim(namespace="default", name=stored["name"], uid=stored["uid"])
    upgraded.start()
    node.wait_for_units("renderD-platform-fb000000.gpu")
    with node.api.outage():
        answer = node.prepare(claim)
    edits = cdi.entries(upgraded.cdi_dir)[cdi_ids(answer)[0]]
    assert [each["path"] for each in edits["deviceNodes"]] == ["/dev/dri/renderD129"]
    node.unprepare(claim)
    node.wait_for_units("renderD-platform-fb000000.gpu", "renderD-platform-fdab0000.npu")


def test_a_device_that_is_away_during_the_upgrade_is_known_when_it_returns(
    upgraded, kubelet, testbed
):
    for name in ("1-2", "1-4"):
        testbed.remove(testbed.syspath(name))
    testbed.add(gadgets.usb_device(9, "1111:0009"))
    testbed.remove(testbed.syspath("6:0:0:0"))
    testbed.add(boards.sata_disk(8, "sda", wwid="naa.5009", labels=["db_1"]))
    upgraded.start().wait_until_ready()
    wait_for_healthy(kubelet, "twins", ["ttyUSB-TWIN@0000:00:14.0-usb-1"])
    wait_for_healthy(kubelet, "part-1", [])
    for name in ("twins", "part-1"):
        with pytest.raises(Rejected):
            kubelet.start_container(name)
    testbed.add(gadgets.serial_adapter(2, 1, "TWIN"))
    wait_for_healthy(kubelet, "twins", [f"ttyUSB-TWIN@0000:00:14.0-usb-{port}" for port in (1, 2)])
    assert kubelet.start_container("twins")
