"""PCI functions and mediated devices, passed through by VFIO. A unit is an IOMMU group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.functions import own_driver
from discovery.hardware.view import Hardware, Needs
from discovery.rules.conditions import Selector, attributes_in, is_wanted
from discovery.rules.iommu_groups import VGPU_TYPE, iommu_group, is_passed_through
from discovery.rules.rule import Finding, Policy, Poll, Proposal, Rule
from discovery.rules.unit import Node, Notice, Unit

_ATTRIBUTES = {
    "pci": ("iommu_group", "class", "sriov_totalvfs", VGPU_TYPE),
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
            yield from (Poll(each.syspath) for each in wanted if VGPU_TYPE in each.attributes)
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
    ready = [device for device in wanted if is_passed_through(device)]
    if not ready:
        # The host may have a card of the same model for itself. That one gets no ID.
        driver = own_driver(wanted[0]) or "no driver"
        return Unit(number, (), problem=f"{wanted[0].name} is bound to {driver}, not vfio-pci")
    device, group = ready[0], iommu_group(number, ready, members, devices)
    beside = (each for each in devices if _is_device_node_of(each, device))
    reached = (*group.members, *(Member(each, each.node, role=Role.REACHED) for each in beside))
    prefix = "PCI_RESOURCE" if device.subsystem == "pci" else "MDEV_PCI_RESOURCE"
    return Unit(
        name=number,
        ids=(number,),
        problem=group.problem,
        numa_node=device.numa_node,
        nodes=tuple(Node(each.path, each.path, "mrw") for each in reached if each.path),
        env={kubevirt_variable(prefix, resource): device.name},
        members=reached,
    )


def _is_device_node_of(other: Device, function: Device) -> bool:
    """Kernels before 6.6 list it, but have no node for it."""
    is_below = other.syspath.startswith(f"{function.syspath}/vfio-dev/")
    return function.subsystem == "pci" and bool(other.node) and is_below
