"""An RDMA adapter's nodes in /dev/infiniband."""

from collections.abc import Iterable

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role, members_at
from discovery.hardware.view import Hardware, Needs

CONNECTION_MANAGER = "/dev/infiniband/rdma_cm"
NODE_SUBSYSTEMS = ("infiniband_cm", "infiniband_mad", "infiniband_verbs")
_NODE_ORDER = ("ucm", "issm", "umad", "uverbs")
# The nodes that the kernel has made for an adapter lie beside it, announced or not.
_NODES_BESIDE = tuple(f"../../{subsystem}/*/ibdev" for subsystem in NODE_SUBSYSTEMS)

NEEDS = Needs(
    subsystems=frozenset({"infiniband", *NODE_SUBSYSTEMS}),
    attributes=frozenset(("infiniband", name) for name in _NODES_BESIDE)
    | {(subsystem, name) for subsystem in NODE_SUBSYSTEMS for name in ("ibdev", "port")},
    globs=frozenset({CONNECTION_MANAGER}),
)


def nodes_by_kind(announced: Iterable[Device], port: str = "1") -> dict[str, Device]:
    """Those of one adapter and port, such as "uverbs", in the order in which pods get them."""
    found = {
        device.name.rstrip("0123456789"): device
        for device in announced
        if device.node and device.attributes.get("port", port) == port
    }
    return {kind: found[kind] for kind in _NODE_ORDER if kind in found}


def connection_manager(hardware: Hardware) -> list[Member]:
    """Empty while rdma_ucm is not loaded."""
    matches = hardware.matches[CONNECTION_MANAGER]
    return [each for match in matches for each in members_at(match, hardware.devices, Role.COMMON)]


def lateness(adapter: Device, announced: Iterable[Device]) -> str:
    """A pod that was admitted before all the nodes are there would lack some for life."""
    made = {
        name.split("/")[-2]
        for name, value in adapter.attributes.items()
        if name.endswith("/ibdev") and value == adapter.name
    }
    late = made - {device.name for device in announced}
    return f"{min(late)} of {adapter.name} is not ready" if late else ""
