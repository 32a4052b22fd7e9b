"""The unit that one PCI function or subfunction makes, such as a VF.

Its ID is its kernel name, which Multus hands to a CNI plugin. That plugin moves the function's
interface into the pod, so a unit has nodes only for what programs drive from user space.
"""

import json
from dataclasses import replace
from typing import NamedTuple

from discovery.hardware import functions
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.functions import NETWORK_CLASS, below, is_of_class, own_driver
from discovery.hardware.view import Hardware, Needs
from discovery.rules import rdma
from discovery.rules.attributes import attributes_of
from discovery.rules.iommu_groups import CONTAINER_NODE, iommu_group, is_passed_through
from discovery.rules.rule import Poll
from discovery.rules.unit import Node, Unit

_UIO_DRIVERS = ("uio", "igb_uio")
_VDPA_TYPES = {"vhost_vdpa": "vhost", "virtio_vdpa": "virtio"}
_DEVICE_INFO_VERSION = "1.1.0"

RELATIVES = Needs(functions.SUBSYSTEMS, functions.ATTRIBUTES, relatives=True)
# vhost-vdpa-N has no subsystem, so no event tells of it. It is there once its parent is bound.
_NODES = Needs(
    subsystems=frozenset({"vfio", "uio", "vdpa"}),
    attributes=frozenset(
        {("pci", "iommu_group"), ("vdpa", "*/dev"), ("infiniband", functions.PORT_STATES)}
    ),
)
NEEDS = RELATIVES | _NODES | rdma.NEEDS


class Access(NamedTuple):
    """One way in which a pod uses a function."""

    name: str
    paths: dict[str, str]  # by what the SR-IOV plugin calls each
    members: tuple[Member, ...] = ()
    problem: str = ""


class _Link(NamedTuple):
    problem: str = ""
    polls: tuple[Poll, ...] = ()


class FunctionUnits:
    """For one evaluation of a rule that has `NEEDS`."""

    def __init__(self, hardware: Hardware, *, allows_link_down: bool, numa_hints: bool) -> None:
        self._hardware = hardware
        self._allows_link_down, self._numa_hints = allows_link_down, numa_hints
        self._groups: dict[str, list[Device]] = {}
        for device in hardware.devices.values():
            if device.subsystem == "pci":
                self._groups.setdefault(device.attributes.get("iommu_group", ""), []).append(device)
        self._group_nodes = [each for each in hardware.devices.values() if each.subsystem == "vfio"]
        self._links: dict[str, _Link] = {}  # by the PF's address

    def polls(self, function: Device) -> tuple[Poll, ...]:
        return self._link_of(function.pf).polls if function.pf else ()

    def _link_of(self, pf: Device) -> _Link:
        if pf.name not in self._links and not self._allows_link_down:
            polls = tuple(Poll(each.syspath) for each in functions.link_witnesses(pf))
            self._links[pf.name] = _Link(functions.link_problem(pf), polls)
        return self._links.get(pf.name, _Link())

    def unit(self, function: Device, accesses: list[Access]) -> Unit:
        members = [member for access in accesses for member in access.members]
        problems = [access.problem for access in accesses]
        if not own_driver(function):
            problems.append(f"{function.name} has no driver")
        is_nic = function.subsystem == "pci" and is_of_class(function, NETWORK_CLASS)
        if is_nic and function.has_vfs:
            problems.append(f"{function.name} has VFs, which need it to stay with the host")
        # A function's own interface is down until a pod gets it, so only a PF's link counts.
        if function.pf and (down := self._link_of(function.pf).problem):
            problems.append(f"{down} (see allowLinkDown)")
        is_for_cni = is_nic or function.subsystem == "auxiliary"
        paths = dict.fromkeys(each.path for each in members if each.path)
        return Unit(
            name=function.name,
            ids=(function.name,),
            members=(Member(function), *(each for each in members if each.device != function)),
            problem=next(filter(None, problems), ""),
            numa_node=function.numa_node if self._numa_hints else None,
            nodes=tuple(Node(path, _inside(path), "rw") for path in paths),
            device_info=_device_info(function, accesses) if is_nic else "",
            attributes=replace(attributes_of([function]), cni_device_id=function.name * is_for_cni),
        )

    def all_accesses(self, function: Device) -> list[Access]:
        """Each that the function has nodes for."""
        accesses = self.through_driver(function)
        if vdpa_types(function):
            accesses.append(through_vdpa(function))
        elif below(function, "infiniband_verbs"):
            accesses.append(self.through_rdma(function))
        return accesses

    def through_driver(self, function: Device) -> list[Access]:
        """None for a kernel driver."""
        if own_driver(function) in _UIO_DRIVERS:
            nodes = [each for each in below(function, "uio") if each.node][:1]
            problem = "" if nodes else f"{function.name} has no uio node"
            return [
                Access(
                    "uio", _first("mount", [each.node for each in nodes]), _common(nodes), problem
                )
            ]
        if not is_passed_through(function):
            return []
        if not (number := function.attributes.get("iommu_group")):
            return [Access("vfio", {}, problem=f"{function.name} has no IOMMU group")]
        group = iommu_group(number, [function], self._groups[number], self._group_nodes)
        return [Access("vfio", {"mount": CONTAINER_NODE, "dev-mount": _inside(group.node)}, *group)]

    def through_rdma(self, function: Device) -> Access:
        """The adapter may be in a pod's namespace. Its nodes stay in sight, and name it."""
        announced = [each for each in function.below if each.subsystem in rdma.NODE_SUBSYSTEMS]
        adapters, nodes = below(function, "infiniband"), rdma.nodes_by_kind(announced)
        manager = rdma.connection_manager(self._hardware)
        paths = {kind: each.node for kind, each in nodes.items() if kind != "ucm"}
        paths |= _first("rdma_cm", [each.path for each in manager])
        names = [e.name for e in adapters] or [
            e.attributes.get("ibdev", "") for e in nodes.values()
        ]
        paths |= _first("rdma_dev", names)
        problem = rdma.lateness(adapters[0], announced) if adapters else ""
        if "uverbs" not in nodes:
            problem = problem or f"{function.name} has no uverbs node; is ib_uverbs loaded?"
        return Access("rdma", paths, (*_common(list(nodes.values())), *manager), problem)


def can_matter(device: Device) -> bool:
    """Pods' own interfaces come and go all the time, and belong to no function."""
    return device.subsystem != "net" or bool(device.hardware_path)


def through_vdpa(function: Device) -> Access:
    """Through virtio, the kernel drives it, and the pod gets an interface."""
    if vdpa_types(function) != ["vhost"]:
        return Access("vdpa", {})
    entries = below(function, "vdpa")[0].attributes
    paths = [f"/dev/{name.removesuffix('/dev')}" for name in entries if name.startswith("vhost-")]
    members = tuple(Member(None, path, path, role=Role.REACHED) for path in paths)
    problem = "" if paths else f"{function.name} has no vhost-vdpa node"
    return Access("vdpa", _first("mount", paths), members, problem)


def vdpa_types(function: Device) -> list[str]:
    """Of its first vDPA device, if it has one that is bound."""
    drivers = map(own_driver, below(function, "vdpa")[:1])
    return [_VDPA_TYPES[driver] for driver in drivers if driver in _VDPA_TYPES]


def has_user_space_driver(function: Device) -> bool:
    return is_passed_through(function) or "uio" in own_driver(function)


def _first(key: str, values: list[str]) -> dict[str, str]:
    return {key: values[0]} if values else {}


def _common(nodes: list[Device]) -> tuple[Member, ...]:
    """The function is the unit's own, and that covers the nodes below it."""
    return tuple(Member(each, each.node, role=Role.COMMON) for each in nodes)


def _inside(host_path: str) -> str:
    """Programs look for a group under its number, also where the host has no IOMMU."""
    return host_path.replace("/vfio/noiommu-", "/vfio/")


def _device_info(function: Device, accesses: list[Access]) -> str:
    """As the Network Plumbing Working Group's Device Information Specification has it."""
    paths = {access.name: access.paths for access in accesses}
    kind, facts = "pci", {"rdma-device": paths.get("rdma", {}).get("rdma_dev")}
    if "vdpa" in paths:
        kind, parent = "vdpa", below(function, "vdpa")[0].name
        driver, path = vdpa_types(function)[0], paths["vdpa"].get("mount")
        facts = {"parent-device": parent, "driver": driver, "path": path}
    known = {key: value for key, value in {"pci-address": function.name, **facts}.items() if value}
    return json.dumps({"type": kind, "version": _DEVICE_INFO_VERSION, kind: known})
