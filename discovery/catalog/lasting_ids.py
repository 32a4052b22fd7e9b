"""Units that keep the IDs that they had, whatever their rule proposes now."""

import hashlib
from dataclasses import replace

from discovery.catalog.known import SURPLUS, KnownResource
from discovery.rules.unit import Unit


def with_lasting_ids(units: list[Unit], known: KnownResource) -> list[Unit]:
    if all(unit.ids and not unit.keeps_ids for unit in units):
        return units
    owners = {i: name for name, record in known.units.items() for i in record.unit.ids}
    return [_with_ids(unit, known, owners) for unit in units]


def _with_ids(unit: Unit, known: KnownResource, owners: dict[str, str]) -> Unit:
    former = known.units[unit.name].unit if unit.name in known.units else Unit("", ())
    if not unit.ids:  # A link that is down has no speed, but pods still hold its shares.
        return replace(unit, ids=former.ids, numa_node=former.numa_node)
    if not unit.keeps_ids:
        return unit
    kept = former.ids[: len(unit.ids)]
    # A bus address passes to other devices, so what it gives may be another unit's by now.
    new = tuple(
        each
        if owners.get(each) in (None, unit.name, unit.name + SURPLUS)
        else _salted(each, unit.name)
        for each in unit.ids[len(kept) :]
    )
    return replace(unit, ids=(*kept, *new))


def _salted(device_id: str, name: str) -> str:
    return hashlib.sha1(f"{device_id}{name}".encode(), usedforsecurity=False).hexdigest()
