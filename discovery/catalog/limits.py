"""What the kubelet or the node could not take."""

from collections.abc import Set

from chassis.kubelet.api import MAX_LIST_BYTES
from chassis.names import resource_fault
from chassis.text import some_of
from discovery.catalog.known import KnownResource
from discovery.config.schema import MAX_RESOURCES
from discovery.rules.rule import Candidate
from discovery.rules.unit import Notice, Unit

_BYTES_BESIDE_AN_ID = 15  # tags, lengths and "Unhealthy"
_BYTES_OF_A_NUMA_HINT = 7


def refusal(resource: str, candidates: list[Candidate], placed: Set[str]) -> Notice | None:
    """Why a new resource cannot be offered. `placed` are those that have a place already."""
    if fault := resource_fault(resource):
        nodes = some_of(sorted(node for c in candidates for node in c.unit.footprint.nodes))
        return Notice("a device gives no valid resource name", f"'{resource}' ({nodes}): {fault}")
    if resource not in placed and len(placed) >= MAX_RESOURCES:
        return Notice("not offered", f"a node takes at most {MAX_RESOURCES} resources", resource)
    return None


def fitting(
    resource: str, units: list[Unit], known: KnownResource, notices: set[Notice]
) -> list[Unit]:
    """The units that fit in one message to the kubelet, those already listed first."""
    if not units:
        return []
    listed = {device_id for record in known.units.values() for device_id in record.unit.ids}
    with_known = (*units, *(record.unit for record in known.units.values()))
    has_hints = any(unit.numa_node is not None for unit in with_known)
    beside = _BYTES_BESIDE_AN_ID + _BYTES_OF_A_NUMA_HINT * has_hints
    room = MAX_LIST_BYTES - _list_bytes(listed, beside)
    taken = []
    for unit in sorted(units, key=lambda unit: (unit.name not in known.units, unit.name)):
        if (growth := _list_bytes(set(unit.ids) - listed, beside)) <= room:
            taken.append(unit)
            room -= growth
    if left_out := len(units) - len(taken):
        detail = f"{left_out} left out, as the kubelet takes 4 MiB of IDs at most; lower the shares"
        notices.add(Notice("too many devices", detail, resource))
    return taken


def _list_bytes(ids: Set[str], beside_each: int) -> int:
    return len("".join(ids).encode()) + beside_each * len(ids)
