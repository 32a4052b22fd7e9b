"""The writes that make a node's pool of ResourceSlices what it should be. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chassis.names import digest, dns_name
from plugins.dra.devices import MOST_PER_SLICE

Object = dict[str, Any]
_MOST_NAME = 200


@dataclass(frozen=True)
class Plan:
    writes: list[Object]
    deletions: list[str]

    def __bool__(self) -> bool:
        return bool(self.writes or self.deletions)


def generation_of(found: Object) -> int:
    return int(found["spec"]["pool"].get("generation", 0))


def plan(
    driver: str,
    node: str,
    devices: Sequence[Object] | None,
    present: Mapping[str, Object],
    highest_seen: int,
) -> Plan:
    """`devices` is None when there is to be no pool. The pool is named after the node."""
    if devices is None:
        return Plan([], sorted(present))
    parts = [devices[at : at + MOST_PER_SLICE] for at in range(0, len(devices), MOST_PER_SLICE)]
    # Fixed names make a second writer fail, where it would otherwise double every device.
    start = f"{dns_name(f'{node}-{driver}', _MOST_NAME)}-{digest(f'{node} {driver}')}"
    wanted = {f"{start}-{index:03}": part for index, part in enumerate(parts or [[]])}

    def spec(name: str, generation: int) -> Object:
        pool = {"name": node, "generation": generation, "resourceSliceCount": len(wanted)}
        listed = {"devices": wanted[name]} if wanted[name] else {}
        return {"driver": driver, "nodeName": node, "pool": pool, **listed}

    def is_right(name: str, generation: int) -> bool:
        return name in wanted and name in present and _ours(present[name]) == spec(name, generation)

    generation = max(map(generation_of, present.values()), default=0)
    newest = [name for name, found in present.items() if generation_of(found) == generation]
    # A generation that is right so far is completed, or a throttled writer might never finish one.
    if not newest or not all(is_right(name, generation) for name in newest):
        generation = max(generation, highest_seen) + 1
    writes = []
    for name in wanted:
        if not is_right(name, generation):
            kept = present[name]["metadata"] if name in present else {"name": name}
            metadata = {key: value for key, value in kept.items() if key != "managedFields"}
            writes.append({"metadata": metadata, "spec": spec(name, generation)})
    return Plan(writes, sorted(present.keys() - wanted.keys()))


def _ours(found: Object) -> Object:
    """Without what a later API server may add as a default."""
    spec = found["spec"]
    ours = {key: spec.get(key) for key in ("driver", "nodeName", "pool")}
    keys = ("name", "basic", "attributes", "capacity")
    devices = [
        {key: each[key] for key in keys if key in each} for each in spec.get("devices") or ()
    ]
    return {**ours, "devices": devices} if devices else ours
