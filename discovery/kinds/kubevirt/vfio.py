"""PCI functions and mediated devices, passed through by VFIO. A unit is an IOMMU group.

All of this comes from sysfs. Opening a group would fail for the pod that has it, or fail that pod.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.view import Hardware, Needs
from discovery.rules.conditions import Selector, attributes_in, is_wanted
from discovery.rules.rule import Finding, Policy, Poll, Proposal, Rule
from discovery.rules.unit import Node, Notice, Unit

_CONTAINER = "/dev/vfio/vfio"
_VGPU_TYPE = "nvidia/current_vgpu_type"
_PCI_BRIDGE_CLASS = "0x0604"
_ATTRIBUTES = {
    "pci": ("iommu_group", "class", "sriov_totalvfs", _VGPU_TYPE),
    "mdev": ("iommu_group", "mdev_type", "mdev_type/name"),
}


def kubevirt_variable(prefix: str, resource: str) -> str:
    """virt-launcher looks for exactly this. Dashes stay."""
    return f"{prefix}_{resource.upper().replace('/', '_').replace('.', '_')}"


def vfio_rule(
    label: str,
    resource: str,
    policy: Policy,
    selectors: Sequence[Selector],
    exclusions: Sequence[Selector] = (),
    *,
    numa_hints: bool = True,
) -> Rule:
    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        devices = sorted(hardware.devices.values(), key=lambda device: device.name)
        groups: dict[str, list[Device]] = {}
        for device in devices:
            if device.subsystem in _ATTRIBUTES:
                groups.setdefault(device.attributes.get("iommu_group", ""), []).append(device)
        for number, members in groups.items():
            wanted = [each for each in members if is_wanted(each, selectors, exclusions)]
            # A vGPU's type is set with no event.
            yield from (Poll(each.syspath) for each in wanted if _VGPU_TYPE in each.attributes)
            if wanted and number:
                unit = _unit(resource, number, wanted, members, devices)
                yield Proposal(resource, unit if numa_hints else replace(unit, numa_node=None))
            elif wanted:
                detail = f"{wanted[0].name}; turn the IOMMU on in the firmware and the kernel"
                yield Notice("a device has no IOMMU group", detail, resource)

    own = ((subsystem, name) for subsystem, names in _ATTRIBUTES.items() for name in names)
    return Rule(
        label=label,
        title=resource,
        policy=policy,
        evaluate=evaluate,
        needs=Needs(
            subsystems=frozenset({*_ATTRIBUTES, "vfio", "vfio-dev"}),
            attributes=frozenset(own) | attributes_in([*selectors, *exclusions]),
        ),
        selectors=selectors,
        exclusions=exclusions,
        further_demands="it is no PCI function or mediated device with an IOMMU group",
    )


def _unit(
    resource: str, number: str, wanted: list[Device], members: list[Device], devices: list[Device]
) -> Unit:
    ready = [device for device in wanted if _is_passed_through(device)]
    if not ready:
        # The host may have a card of the same model for itself. That one gets no ID.
        driver = _driver(wanted[0]) or "no driver"
        return Unit(number, (), problem=f"{wanted[0].name} is bound to {driver}, not vfio-pci")
    device, group_node = ready[0], f"/dev/vfio/{number}"
    nodes = {
        _CONTAINER: Member(None, _CONTAINER, _CONTAINER, role=Role.COMMON),
        group_node: Member(None, group_node, group_node, role=Role.REACHED),
    }
    problem = f"{group_node} does not exist"
    for other in devices:
        if other.node == group_node:
            nodes[group_node], problem = Member(other, group_node, role=Role.REACHED), ""
        elif device.subsystem == "pci" and _is_device_node_of(other, device):
            nodes[other.node] = Member(other, other.node, role=Role.REACHED)
    if culprit := next(filter(_keeps_group_from_vfio, members), None):
        problem = f"{culprit.name}, in the same IOMMU group, is bound to {_driver(culprit)}"
    prefix = "PCI_RESOURCE" if device.subsystem == "pci" else "MDEV_PCI_RESOURCE"
    # Whoever has the group has them all, whichever of them the rule asked for.
    functions = (
        Member(each, role=Role.OWN if each in ready else Role.REACHED)
        for each in members
        if each in ready or not _is_bridge(each)
    )
    return Unit(
        name=number,
        ids=(number,),
        problem=problem,
        numa_node=device.numa_node,
        nodes=tuple(Node(path, path, "mrw") for path in nodes),
        env={kubevirt_variable(prefix, resource): device.name},
        members=(*functions, *nodes.values()),
    )


def _driver(device: Device) -> str:
    """Its own. An unbound function has none, though its bridge has."""
    return device.properties.get("DRIVER", "")


def _is_passed_through(device: Device) -> bool:
    driver = _driver(device).replace("_", "-")
    if device.subsystem == "mdev" or driver.endswith("vfio-pci"):  # Also mlx5_vfio_pci and such.
        return True
    is_vgpu = device.attributes.get(_VGPU_TYPE, "0") not in ("", "0")
    return driver == "nvidia" and is_vgpu and "sriov_totalvfs" not in device.attributes


def _is_bridge(function: Device) -> bool:
    return function.attributes.get("class", "").startswith(_PCI_BRIDGE_CLASS)


def _keeps_group_from_vfio(member: Device) -> bool:
    return not (
        _is_bridge(member) or _driver(member) in ("", "pci-stub") or _is_passed_through(member)
    )


def _is_device_node_of(other: Device, function: Device) -> bool:
    """Kernels before 6.6 list it, but have no node for it."""
    return bool(other.node) and other.syspath.startswith(f"{function.syspath}/vfio-dev/")
