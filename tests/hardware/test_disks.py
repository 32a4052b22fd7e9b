"""udev-manager's `partitions` on each kind of disk, plugged while we run."""

import os

from tests.hardware.pods import admit_with_link
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

CONFIG = {"partitions": [{"matcher": "^db_(.*)"}]}


def check_offer(kubelet, image, label, *, numa_node, **identity):
    """Admit a pod, named as the label."""
    name = resource(f"part-{label}")
    (listed,) = kubelet.wait_for_list(name, [label]).lists[-1].devices
    assert [node.ID for node in listed.topology.nodes] == ([] if numa_node is None else [numa_node])
    answer = admit_with_link(kubelet, label, name, image.link(f"db_{label}")).answer
    (node,) = answer.devices
    inside = f"/dev/allocated/example.com/part/{label}"
    assert (node.container_path, node.permissions) == (inside, "rw")
    values = {"PATH": inside} | {f"DISK_{key.upper()}": value for key, value in identity.items()}
    assert answer.envs == {f"EXAMPLE_COM_PART_{label.upper()}_{k}": v for k, v in values.items()}
    image.assert_reached_by(node.host_path, f"db_{label}")


def check_nvme(kubelet, image, label, serial):
    model = "QEMU NVMe Ctrl"
    wwid = f"nvme.1b36-{serial.encode().hex()}-{model.encode().hex()}-00000001"
    check_offer(kubelet, image, label, numa_node=1, id=wwid, model=model, serial=serial)


def wait_until_unhealthy(kubelet, label):
    kubelet.wait_for_list(resource(f"part-{label}"), unhealthy=[label])


def test_an_nvme_partition_reaches_its_pod_also_under_another_kernel_name(hardware, kubelet):
    image = hardware.image("db_nvme")
    disk = hardware.nvme(image, "NVME0001", numa_node=1)
    check_nvme(kubelet, image, "nvme", "NVME0001")
    hardware.unplug(disk)
    wait_until_unhealthy(kubelet, "nvme")

    hardware.nvme(hardware.image("db_usurper"), "NVME0002")
    kubelet.wait_for_list(resource("part-usurper"), ["usurper"])
    hardware.nvme(image, "NVME0001", numa_node=1)
    kubelet.wait_for_list(resource("part-nvme"), ["nvme"])
    wait_until(lambda: os.path.exists(image.link("db_nvme")), "udevd to make the link")
    image.assert_reached_by(kubelet.start_container("nvme").devices[0].host_path, "db_nvme")


def test_a_multipath_nvme_partition_lasts_until_its_last_controller_goes(hardware, kubelet):
    image = hardware.multipath_image("db_multi")
    first, second = (hardware.multipath_controller(numa_node=1) for _ in range(2))
    check_nvme(kubelet, image, "multi", "MULTI0001")
    name = os.path.basename(os.readlink(image.link("db_multi")))
    assert "/nvme-subsystem/" in os.path.realpath(f"/sys/class/block/{name}")

    hardware.unplug(first)
    assert kubelet.devices(resource("part-multi")) == {"multi": True}
    image.assert_reached_by(kubelet.start_container("multi").devices[0].host_path, "db_multi")
    hardware.unplug(second)
    wait_until_unhealthy(kubelet, "multi")


def test_a_scsi_partition_has_its_disks_wwid_and_no_hint(hardware, kubelet):
    image, wwn = hardware.image("db_scsi"), "5000000000000001"
    disk = hardware.scsi_disk(image, "SCSI0001", wwn=int(wwn, 16))
    identity = {"id": f"naa.{wwn}", "model": "QEMU HARDDISK", "serial": wwn}
    check_offer(kubelet, image, "scsi", numa_node=None, **identity)
    hardware.unplug(disk)
    wait_until_unhealthy(kubelet, "scsi")


def test_a_virtio_partition_has_only_a_serial_and_a_hint(hardware, kubelet):
    image = hardware.image("db_virtio")
    disk = hardware.virtio_disk(image, "VBLK0001", numa_node=0)
    check_offer(kubelet, image, "virtio", numa_node=0, id="", model="", serial="VBLK0001")
    hardware.unplug(disk)
    wait_until_unhealthy(kubelet, "virtio")


def test_a_usb_partition_has_the_sticks_serial_and_not_the_hubs(hardware, kubelet):
    image = hardware.image("db_usb")
    disk = hardware.usb_disk(image, "STICK0001", port=1)
    identity = {"id": "", "model": "QEMU HARDDISK", "serial": "STICK0001"}
    check_offer(kubelet, image, "usb", numa_node=None, **identity)
    hardware.unplug(disk)
    wait_until_unhealthy(kubelet, "usb")


def test_a_multipath_partitions_hint_follows_its_controllers(hardware, kubelet):
    def wait_for_hint(nodes):
        connection = kubelet.wait_for_list(resource("part-roaming"), ["roaming"])
        wait_until(
            lambda: [node.ID for node in connection.lists[-1].devices[0].topology.nodes] == nodes,
            f"the hint {nodes}",
        )

    hardware.multipath_image("db_roaming")
    first = hardware.multipath_controller(numa_node=1)
    wait_for_hint([1])
    hardware.multipath_controller(numa_node=0)
    wait_for_hint([])
    hardware.unplug(first)
    wait_for_hint([0])
