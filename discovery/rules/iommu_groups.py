"""What a pod reaches through a VFIO group's node, and whether that can be opened.

All of this comes from sysfs. Opening a group would fail for the pod that has it, or fail that pod.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.functions import is_of_class, own_driver

CONTAINER_NODE = "/dev/vfio/vfio"
VGPU_TYPE = "nvidia/current_vgpu_type"
_BRIDGE_CLASS = "0x0604"


class IommuGroup(NamedTuple):
    members: tuple[Member, ...]  # its functions, and then the container's node and its own
    problem: str

    @property
    def node(self) -> str:
        return self.members[-1].path


def iommu_group(
    number: str, own: Sequence[Device], functions: Sequence[Device], nodes: Iterable[Device]
) -> IommuGroup:
    """Whoever has the group has all its `functions`, whichever of them are the unit's `own`."""
    path = f"/dev/vfio/{number}"
    found = next((e for e in nodes if e.node in (path, f"/dev/vfio/noiommu-{number}")), None)
    problem = "" if found else f"{path} does not exist"
    if culprit := next(filter(_keeps_group_from_vfio, functions), None):
        problem = f"{culprit.name}, in the same IOMMU group, is bound to {own_driver(culprit)}"
    members = (
        Member(each, role=Role.OWN if each in own else Role.REACHED)
        for each in functions
        if each in own or not is_of_class(each, _BRIDGE_CLASS)
    )
    container = Member(None, CONTAINER_NODE, CONTAINER_NODE, role=Role.COMMON)
    node = Member(found, found.node) if found else Member(None, path, path)
    return IommuGroup((*members, container, node._replace(role=Role.REACHED)), problem)


def is_passed_through(device: Device) -> bool:
    driver = own_driver(device).replace("_", "-")
    if device.subsystem == "mdev" or driver.endswith("vfio-pci"):  # Also mlx5_vfio_pci and such.
        return True
    is_vgpu = device.attributes.get(VGPU_TYPE, "0") not in ("", "0")
    return driver == "nvidia" and is_vgpu and "sriov_totalvfs" not in device.attributes


def _keeps_group_from_vfio(function: Device) -> bool:
    is_harmless = is_of_class(function, _BRIDGE_CLASS) or own_driver(function) in ("", "pci-stub")
    return not (is_harmless or is_passed_through(function))
