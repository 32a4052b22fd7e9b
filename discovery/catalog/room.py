"""The memory that units take, and which of them the limit has room for."""

import math
from dataclasses import replace

from chassis.names import Api
from chassis.process.memory import Budget
from chassis.text import counted, some_of
from discovery.catalog.holders import Holders
from discovery.catalog.known import KnownResource, KnownUnit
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
# MiB by which a listed unit may grow. Leaving it out would take it from its holders.
_ALWAYS_ROOM_FOR = 1.0


def mib_of(unit: Unit, api: Api | None) -> float:
    nodes = max(len(unit.nodes) + len(unit.mounts), len(unit.footprint.parts))
    per_id = _PER_DRA_ID if api in (Api.DRA, Api.VOLUME) else _PER_ID
    return (_PER_UNIT + _PER_NODE * nodes + per_id * len(unit.ids)) / 1024


def mib_of_known(known: KnownResource, api: Api | None = None) -> float:
    return sum(_mib_of_record(each, api or known.api) for each in known.units.values())


def _mib_of_record(record: KnownUnit, api: Api | None) -> float:
    """A departed unit is in no ResourceSlice."""
    return mib_of(record.unit, api if record.gone_since is None else None)


def plugins_wanted(found: Findings, memory: Memory) -> int:
    listed = (name for name, each in found.candidates.items() if any(c.is_listed for c in each))
    names = {*listed, *found.fixed, *memory.resources}
    return sum(_api_of(name, found) is Api.DEVICE_PLUGIN for name in names)


def mib_wanted(found: Findings, memory: Memory) -> float:
    """What the units would take if none were left out."""
    wanted = {name: mib_of_known(known) for name, known in memory.resources.items()}
    for name, candidates in found.candidates.items():
        of_each = (mib_of(c.unit, c.rule.policy.api) for c in candidates if c.is_listed)
        wanted[name] = max(wanted.get(name, 0), sum(of_each))
    return sum(wanted.values())


def affordable(
    resource: str, units: list[Unit], found: Findings, memory: Memory, budget: Budget
) -> tuple[list[Unit], Notice | None]:
    """With their IDs made. What is listed already stays, so an unplug need not weigh the others."""
    known, api = memory.resources[resource], _api_of(resource, found)
    taken, left_out, room = [], [], None
    for unit in sorted(units, key=lambda unit: (unit.name not in known.units, unit.name)):
        ids, had = unit.ids, known.units.get(unit.name)
        before = _mib_of_record(had, known.api) if had else 0
        growth = mib_of(unit, api) - before
        if had is None or len(ids) > len(had.unit.ids) or growth > _ALWAYS_ROOM_FOR:
            room = _room_left(resource, found, memory, budget) if room is None else room
            if growth <= room:
                room -= growth
            else:
                left_out.append(f"'{unit.name}' ({counted(len(ids), 'ID')})")
                ids = ids[: len(had.unit.ids) if had else 0]
                if not had or mib_of(replace(unit, ids=ids), api) - before > _ALWAYS_ROOM_FOR:
                    continue
        taken.append(replace(unit, ids=ids.made) if isinstance(ids, Shares) else unit)
    return taken, Notice(NO_ROOM, some_of(left_out), resource) if left_out else None


def _room_left(resource: str, found: Findings, memory: Memory, budget: Budget) -> float:
    if budget.limit_mib is None:
        return math.inf
    # Those that this decision has taken in do not know their API yet.
    apis = {name: _api_of(name, found) for name in memory.edited - {resource}}
    taken = sum(mib_of_known(known, apis.get(name)) for name, known in memory.resources.items())
    return max(budget.room_for_units(plugins_wanted(found, memory)) - taken, 0)


def lightened(memory: Memory, budget: Budget, holders: Holders | None) -> Memory:
    """After a start under a lower limit: without the largest resources that nobody holds."""
    weights = {name: mib_of_known(known) for name, known in memory.resources.items()}
    plugins = sum(each.api is Api.DEVICE_PLUGIN for each in memory.resources.values())
    room = budget.room_for_units(plugins)
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        is_free = holders and not (holders.pods.get(name) or holders.claims.get(name))
        if is_free and weights[name] > _ALWAYS_ROOM_FOR and sum(weights.values()) > room:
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


def _api_of(resource: str, found: Findings) -> Api:
    return next((rule.policy.api for rule in found.rules_for(resource)), Api.DEVICE_PLUGIN)
