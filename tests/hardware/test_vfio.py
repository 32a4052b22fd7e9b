"""KubeVirt's `pciHostDevices` behind an emulated IOMMU."""

import os
import stat
import sys
from pathlib import Path

import pytest

from tests.rigs.guest_hardware import nvme_function
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

NAME = resource("nvme")
ENTRY = {"pciVendorSelector": "1B36:0010", "resourceName": NAME, "externalResourceProvider": True}
CONFIG = {"permittedHostDevices": {"pciHostDevices": [ENTRY]}}
PCI = Path("/sys/bus/pci")

# What QEMU does with its nodes: join the group to a container, and open the function.
CLIENT = """
import fcntl, os, struct, sys
root, address = sys.argv[1:]
os.chroot(root)
container = os.open("/dev/vfio/vfio", os.O_RDWR)
(number,) = filter(str.isdigit, os.listdir("/dev/vfio"))
group = os.open(f"/dev/vfio/{number}", os.O_RDWR)
fcntl.ioctl(group, 0x3B68, struct.pack("i", container))
fcntl.ioctl(container, 0x3B66, 3)
device = fcntl.ioctl(group, 0x3B6A, bytearray(address.encode() + b"\\0"))
print(os.pread(device, 2, 7 << 40)[::-1].hex())  # The vendor, from its configuration space.
"""


@pytest.fixture(autouse=True)
def _vfio():
    run("modprobe", "--all", "vfio_pci", "vfio_iommu_type1")


def bind(function, driver):
    (function / "driver_override").write_text(driver)
    if (function / "driver").exists():
        (function / "driver" / "unbind").write_text(function.name)
    (PCI / "drivers_probe").write_text(function.name)


def group_of(function):
    return (function / "iommu_group").readlink().name


def wait_for_healthy(kubelet, *ids):
    wait_until(lambda: kubelet.manager.healthy(NAME) == sorted(ids), f"{ids} alone to be healthy")


def assert_opens(answer, root):
    """In a root that has nothing but the nodes of the answer."""
    for node in answer.devices:
        inside = root / node.container_path.lstrip("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(inside, stat.S_IFCHR | 0o600, os.stat(node.host_path).st_rdev)
    address = answer.envs["PCI_RESOURCE_EXAMPLE_COM_NVME"]
    assert run(sys.executable, "-c", CLIENT, root, address) == "1b36\n"


def test_a_function_is_healthy_while_it_is_bound_to_vfio(hardware, kubelet, tmp_path):
    hardware.nvme(hardware.image("any"), "VFIO0001", numa_node=1)
    function = nvme_function("VFIO0001")
    bind(function, "vfio-pci")
    connection = kubelet.wait_for_list(NAME, [group_of(function)])
    assert connection.lists[-1].devices[0].topology.nodes[0].ID == 1
    assert_opens(kubelet.admit("vm", NAME).answer, tmp_path)
    bind(function, "nvme")
    kubelet.wait_for_list(NAME, unhealthy=[group_of(function)])
    bind(function, "vfio-pci")
    kubelet.wait_for_list(NAME, [group_of(function)])
    assert kubelet.start_container("vm")


def test_new_virtual_functions_are_offered(hardware, kubelet, tmp_path):
    hardware.multipath_image("any")
    hardware.multipath_controller(virtual_functions=2)
    physical = nvme_function("MULTI0001")
    (physical / "sriov_drivers_autoprobe").write_text("0")
    (physical / "sriov_numvfs").write_text("2")
    virtual = [(physical / f"virtfn{number}").resolve() for number in range(2)]
    for function in virtual:
        bind(function, "vfio-pci")
    wait_for_healthy(kubelet, *map(group_of, virtual))
    assert_opens(kubelet.admit("vm", NAME).answer, tmp_path)
    (physical / "sriov_numvfs").write_text("0")
    wait_for_healthy(kubelet)
