"""The memory that units take, and which of them the limit has room for."""

from collections.abc import Callable
from dataclasses import replace

from chassis.process.memory import Budget
from chassis.text import counted, some_of
from discovery.catalog.holders import Holders
from discovery.catalog.known import KnownResource
from discovery.catalog.memory import Memory
from discovery.rules.findings import Findings
from discovery.rules.shares import Shares
from discovery.rules.unit import Notice, Unit

NO_ROOM = "left out for lack of memory"

# KiB, in all processes and two commands together. The benchmark's `crowded` shows the peaks.
_PER_UNIT = 12.0
_PER_NODE = 48.0
_PER_ID = 4.0
_PER_DRA_ID = 16.0


def mib_of(unit: Unit, through_dra: bool) -> float:
    nodes = max(len(unit.nodes) + len(unit.mounts), len(unit.footprint.parts))
    per_id = _PER_DRA_ID if through_dra else _PER_ID
    return (_PER_UNIT + _PER_NODE * nodes + per_id * len(unit.ids)) / 1024


def mib_of_known(known: KnownResource, through_dra: bool | None = None) -> float:
    dra = bool(through_dra or known.through_dra)
    return sum(mib_of(each.unit, dra) for each in known.units.values())


def plugins_wanted(found: Findings, memory: Memory) -> int:
    listed = (name for name, each in found.candidates.items() if any(c.is_listed for c in each))
    return sum(not _is_dra(name, found) for name in {*listed, *found.fixed, *memory.resources})


def mib_wanted(found: Findings, memory: Memory) -> float:
    """What the units would take if none were left out."""
    wanted = {name: mib_of_known(known) for name, known in memory.resources.items()}
    for name, candidates in found.candidates.items():
        of_each = (mib_of(c.unit, c.rule.policy.through_dra) for c in candidates if c.is_listed)
        wanted[name] = max(wanted.get(name, 0), sum(of_each))
    return sum(wanted.values())


def room_left(budget: Budget, found: Findings, memory: Memory) -> float:
    if budget.limit_mib is None:
        return budget.room_for_units(0)
    taken = (mib_of_known(known, _is_dra(name, found)) for name, known in memory.resources.items())
    return max(budget.room_for_units(plugins_wanted(found, memory)) - sum(taken), 0)


def affordable(
    resource: str, units: list[Unit], known: KnownResource, dra: bool, room: Callable[[], float]
) -> tuple[list[Unit], Notice | None]:
    """With their IDs made. What is listed already stays, so an unplug need not ask for `room`."""
    taken, left_out, left = [], [], None
    for unit in sorted(units, key=lambda unit: (unit.name not in known.units, unit.name)):
        ids, had = unit.ids, known.units[unit.name].unit if unit.name in known.units else None
        if had is None or len(ids) > len(had.ids):
            growth = mib_of(unit, dra) - (mib_of(had, dra) if had else 0)
            if growth <= (left := room() if left is None else left):
                left -= growth
            else:
                left_out.append(f"'{unit.name}' ({counted(len(ids), 'ID')})")
                if had is None:
                    continue
                ids = ids[: len(had.ids)]
        taken.append(replace(unit, ids=ids.made) if isinstance(ids, Shares) else unit)
    return taken, Notice(NO_ROOM, some_of(left_out), resource) if left_out else None


def lightened(memory: Memory, budget: Budget, holders: Holders | None) -> Memory:
    """After a start under a lower limit: without the largest resources that nobody holds."""
    weights = {name: mib_of_known(known) for name, known in memory.resources.items()}
    room = budget.room_for_units(sum(not each.through_dra for each in memory.resources.values()))
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        is_free = holders and not (holders.pods.get(name) or holders.claims.get(name))
        if is_free and sum(weights.values()) > room:
            del weights[name]
    return (
        replace(
            memory,
            resources={name: known for name, known in memory.resources.items() if name in weights},
            granted={key: grant for key, grant in memory.granted.items() if key[0] in weights},
        )
        if len(weights) < len(memory.resources)
        else memory
    )


def _is_dra(resource: str, found: Findings) -> bool:
    return any(rule.policy.through_dra for rule in found.rules_for(resource)[:1])
