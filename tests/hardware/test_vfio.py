"""KubeVirt's `pciHostDevices` behind an emulated IOMMU."""

import pytest

from tests.hardware.pods import vendor_through_vfio
from tests.rigs.guest_hardware import (
    bind,
    group_of,
    nic_function,
    nvme_function,
    set_virtual_functions,
)
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

NAME, VIRTUAL = resource("nvme"), resource("vf")
ENTRIES = [
    {"pciVendorSelector": selector, "resourceName": name, "externalResourceProvider": True}
    for selector, name in (("1B36:0010", NAME), ("8086:10CA", VIRTUAL))
]
CONFIG = {"permittedHostDevices": {"pciHostDevices": ENTRIES}}


@pytest.fixture(autouse=True)
def _vfio():
    run("modprobe", "--all", "vfio_pci", "vfio_iommu_type1")


def wait_for_healthy(kubelet, *ids):
    wait_until(
        lambda: kubelet.manager.healthy(VIRTUAL) == sorted(ids), f"{ids} alone to be healthy"
    )


def test_a_function_is_healthy_while_it_is_bound_to_vfio(hardware, kubelet, tmp_path):
    hardware.nvme(hardware.image("any"), "VFIO0001", numa_node=1)
    function = nvme_function("VFIO0001")
    bind(function, "vfio-pci")
    connection = kubelet.wait_for_list(NAME, [group_of(function)])
    assert connection.lists[-1].devices[0].topology.nodes[0].ID == 1
    answer = kubelet.admit("vm", NAME).answer
    address = answer.envs["PCI_RESOURCE_EXAMPLE_COM_NVME"]
    assert vendor_through_vfio(answer, address, tmp_path) == "1b36"
    bind(function, "nvme")
    kubelet.wait_for_list(NAME, unhealthy=[group_of(function)])
    bind(function, "vfio-pci")
    kubelet.wait_for_list(NAME, [group_of(function)])
    assert kubelet.start_container("vm")


def test_new_virtual_functions_are_offered(hardware, kubelet, tmp_path):
    hardware.sriov_nic("pf0")
    physical = nic_function("pf0")
    (physical / "sriov_drivers_autoprobe").write_text("0")
    virtual = set_virtual_functions(physical, 2)
    for function in virtual:
        bind(function, "vfio-pci")
    wait_for_healthy(kubelet, *map(group_of, virtual))
    answer = kubelet.admit("vm", VIRTUAL).answer
    address = answer.envs["PCI_RESOURCE_EXAMPLE_COM_VF"]
    assert vendor_through_vfio(answer, address, tmp_path) == "8086"
    set_virtual_functions(physical, 0)
    wait_for_healthy(kubelet)
