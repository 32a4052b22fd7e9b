"""udev-manager's `networkRdma`: from a network interface to its nodes in /dev/infiniband."""

from collections.abc import Iterator
from dataclasses import replace

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.udev_manager.config import NetworkRdma
from discovery.kinds.udev_manager.network import Interfaces, link_problem
from discovery.rules import rdma
from discovery.rules.context import Context
from discovery.rules.rule import Finding, Poll, Proposal, Rule
from discovery.rules.unit import Node, Unit

_ARPHRD_INFINIBAND = "32"
_ATTRIBUTES = {
    "net": ("operstate", "type", "address", "physfn"),
    "infiniband": ("node_guid", "ports/*/gids/0", "ports/*/gid_attrs/ndevs/*"),
}
_NEEDS = rdma.NEEDS | Needs(
    subsystems=frozenset(_ATTRIBUTES),
    attributes=frozenset((kind, name) for kind, names in _ATTRIBUTES.items() for name in names),
)


def rdma_rule(entry: NetworkRdma, context: Context) -> Rule:
    interfaces = Interfaces(entry.matcher, f"{entry.domain or context.domain}/netrdma-")

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        devices = hardware.devices.values()
        adapters = sorted((d for d in devices if d.subsystem == "infiniband"), key=lambda d: d.name)
        # Nodes name their adapter, and get no event when it is renamed.
        yield from (Poll(d.syspath) for d in devices if d.subsystem in rdma.NODE_SUBSYSTEMS)
        for resource, interface in interfaces.matching(hardware):
            device_type = "vf" if interface.attributes.get("physfn") else "pf"
            if entry.device_type not in ("", device_type):
                continue
            yield Poll(interface.syspath)
            if found := _adapter_of(interface, adapters):
                yield Poll(found[0].syspath)
                problem = link_problem(interface) if entry.resource_count else "resourceCount is 0"
                unit = interfaces.unit(interface, entry.resource_count, problem)
                yield Proposal(resource, _with_nodes(unit, *found, hardware))
            else:  # The GID table fills with no event, a moment after the adapter appears.
                yield from (Poll(adapter.syspath) for adapter in adapters)

    label = f"networkRdma '{entry.matcher}' {entry.device_type}".rstrip()
    return replace(
        interfaces.rule(label, context.policy(entry), evaluate),
        needs=_NEEDS,
        further_demands="it has no RDMA device, or is not of the deviceType",
    )


def _with_nodes(unit: Unit, adapter: Device, port: str, hardware: Hardware) -> Unit:
    announced = [
        device
        for device in hardware.devices.values()
        if device.subsystem in rdma.NODE_SUBSYSTEMS
        and device.attributes.get("ibdev") == adapter.name
    ]
    by_kind = rdma.nodes_by_kind(announced, port)
    # Ports and VLANs of one adapter share its nodes.
    nodes = [Member(device, device.node, role=Role.COMMON) for device in by_kind.values()]
    nodes += rdma.connection_manager(hardware)
    problem = unit.problem or rdma.lateness(adapter, announced)
    if "uverbs" not in by_kind:
        problem = problem or f"{adapter.name} has no uverbs node; is ib_uverbs loaded?"
    return replace(
        unit,
        problem=problem,
        members=(*unit.members, *nodes),
        nodes=tuple(Node(each.path, each.path, "rw") for each in nodes),
    )


def _adapter_of(interface: Device, adapters: list[Device]) -> tuple[Device, str] | None:
    """The RDMA device behind an interface, and the number of its port."""
    is_ipoib = interface.attributes.get("type") == _ARPHRD_INFINIBAND
    # An IPoIB address ends in the GUID of its port, which need not be that of the adapter.
    guid = _guid(interface.attributes.get("address", ""))
    for adapter in adapters:
        for name, value in adapter.attributes.items():
            if is_ipoib and name.endswith("/gids/0") and _guid(value) == guid:
                return adapter, name.split("/")[1]
            if not is_ipoib and "/ndevs/" in name and value == interface.name:
                return adapter, name.split("/")[1]
    for adapter in adapters if is_ipoib else ():
        if guid and _guid(adapter.attributes.get("node_guid", "")) == guid:
            return adapter, "1"
    return None


def _guid(address: str) -> str:
    return address.replace(":", "")[-16:]
