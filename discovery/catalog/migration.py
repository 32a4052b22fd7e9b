"""From format 1 of catalog.json, in which each rule had keys of its own for hardware.

A key cannot be turned into an identity by its text. So `upgraded` keeps it as a stand-in, and
`migrated` replaces that once a device is present that would have had the key.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from discovery.catalog import stored
from discovery.catalog.grants import UnitKey
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Footprint, Member, Part, footprint
from discovery.hardware.identity import Identity, identity_of, kind_of
from discovery.hardware.ports import coarse_port
from discovery.hardware.sharing import Terms
from discovery.hardware.sysfs import in_natural_order
from discovery.rules.rule import Candidate

# A stand-in's place starts with this. After it comes the port or kernel name of a twin.
_STAND_IN = "format 1:"
_EXACTLY = "="  # before that place, if it has a twin. Else it may have moved.
# A `devices` path and a network interface's share. The holder is taken to have what is there now.
_SAYS_NOTHING = re.compile(r"path /|[^ ]+/net(bw|rdma)- ")


class _Unit(stored.Stored, kw_only=True):
    name: str
    ids: tuple[str, ...]
    numa_node: stored.Int64 | None
    hardware: list[str]
    offered: list[str] | None = None  # what a pod could have got; None for all
    within: list[str] = []
    place: str  # NAME@PLACE, if it could have a twin
    gone_since: stored.Int64 | None


class _Resource(stored.Stored):
    rule: str
    units: list[_Unit]
    through_dra: bool = False
    moving: bool = False


class _FormerGrant(stored.Stored):
    unit: UnitKey
    ids: tuple[str, ...]
    hardware: str
    alongside: frozenset[UnitKey]
    within: list[str] = []


class _Memory(stored.Stored):
    resources: dict[str, _Resource]
    vacated: list[_FormerGrant]


def upgraded(data: bytes) -> stored.StoredMemory:
    """Every grant starts out withdrawn. Those whose unit is unchanged are renewed at once."""
    old = msgspec.json.decode(data, type=_Memory)
    places = dict(_places(old))
    grants: dict[tuple[UnitKey, tuple[str, ...]], stored.StoredGrant] = {}

    def add(
        unit: UnitKey, ids: tuple[str, ...], keys: list[str], within: list[str]
    ) -> stored.StoredGrant:
        terms = Terms(has_shares=len(ids) > 1 or unit[1].endswith(" (former shares)"))
        grant = grants.setdefault(
            (unit, ids), stored.StoredGrant(unit=unit, ids=ids, parts=[], terms=terms)
        )
        for identity in _stand_ins(keys, places.get(unit, "")):
            grant.parts.append(
                stored.StoredPart(identity=identity, within=frozenset(_stand_ins(within, "")))
            )
        return grant

    for each in old.vacated:
        add(each.unit, each.ids, [each.hardware], each.within).alongside = each.alongside
    withdrawn, grants, resources = list(grants.values()), {}, {}
    for name, resource in old.resources.items():
        for unit in (each for each in resource.units if each.gone_since is None):
            keys = unit.hardware if unit.offered is None else unit.offered
            add((name, unit.name), unit.ids, keys, unit.within)
        resources[name] = stored.StoredResource(
            rule=resource.rule,
            units=[_upgraded_unit(unit, places[name, unit.name]) for unit in resource.units],
            through_dra=resource.through_dra,
            moving=resource.moving,
        )
    with_parts = [each for each in (*withdrawn, *grants.values()) if each.parts]
    try:
        return stored.StoredMemory(resources=resources, withdrawn=with_parts)
    except ValueError as error:
        raise msgspec.ValidationError(error) from error


def _places(old: _Memory) -> Iterator[tuple[UnitKey, str]]:
    for name, resource in old.resources.items():
        for unit in resource.units:
            has_twin = any(
                u.hardware == unit.hardware and u.place != unit.place for u in resource.units
            )
            yield (name, unit.name), _EXACTLY * has_twin + unit.place.rpartition("@")[2]


def _upgraded_unit(unit: _Unit, place: str) -> stored.StoredUnit:
    return stored.StoredUnit(
        name=unit.name,
        ids=unit.ids,
        numa_node=unit.numa_node,
        gone_since=unit.gone_since,
        identities=frozenset(_stand_ins(unit.hardware, place)),
        pairing=frozenset(key for key in unit.hardware if re.match(r"\w{4}:\w{4}@", key)),
    )


def _stand_ins(keys: list[str], place: str) -> list[Identity]:
    return [
        Identity(key.replace("gpu:", "gpu ", 1))
        if key.startswith("gpu:")
        else Identity(key, _STAND_IN + place)
        for key in keys
        if not _SAYS_NOTHING.match(key)
    ]


def migrated(
    memory: Memory,
    devices: Mapping[str, Device],
    candidates: Mapping[str, Sequence[Candidate]],
    holders: Holders | None,
) -> Memory:
    """With identities for the stand-ins whose device is present."""
    if not memory.has_stand_ins:
        return memory
    finder, before, memory = _Finder(devices.values()), _stand_ins_in(memory), memory.draft()

    def found(resource: str, ids: Sequence[str], old: Footprint) -> Footprint:
        # Where several devices had one key, the kubelet's stored answer knows best.
        answers = holders.reached.get(resource, {}) if holders else {}
        given = [each for held, each in answers.items() if not held.isdisjoint(ids)]
        matched = [each.unit.footprint for each in candidates.get(resource, ())]
        return Footprint(tuple(finder.migrated(part, given, matched) for part in old.parts))

    memory.withdrawn = [
        replace(each, footprint=found(each.unit[0], each.ids, each.footprint))
        for each in memory.withdrawn
    ]
    for resource, known in list(memory.resources.items()):
        for name, record in known.units.items():
            if any(map(_is_stand_in, (unit := record.unit).footprint.own)):
                unit = replace(unit, footprint=found(resource, unit.ids, unit.footprint))
                memory.edit(resource).units[name] = replace(record, unit=unit)
    memory.has_stand_ins = bool(after := _stand_ins_in(memory))
    if after != before:
        memory.last.candidates = dict.fromkeys(memory.last.candidates)  # Any may be known now.
    return memory


def _is_stand_in(identity: Identity) -> bool:
    return identity.place.startswith(_STAND_IN)


def _stand_ins_in(memory: Memory) -> list[Identity]:
    units = (record.unit for known in memory.resources.values() for record in known.units.values())
    footprints = [each.footprint for each in memory.withdrawn] + [each.footprint for each in units]
    identities = (each for f in footprints for each in (*f.by_identity, *f.by_whole))
    return list(filter(_is_stand_in, identities))


class _Finder:
    def __init__(self, devices: Iterable[Device]) -> None:
        self._by_key: dict[str, dict[str, Device]] = {}  # then by syspath
        for device in devices:
            relative: Device | None = device
            while relative:
                for key in _former_keys(relative):
                    known = self._by_key.setdefault(key, {})
                    if relative is device or relative.syspath not in known:
                        known[relative.syspath] = relative
                relative = relative.whole

    def migrated(self, part: Part, given: list[Footprint], matched: list[Footprint]) -> Part:
        if not _is_stand_in(part.identity):
            return part
        if device := self._device(part.identity, given, matched):
            return footprint([Member(device)]).parts[0]
        if not part.identity.is_lasting:  # A node that sysfs does not know, or a directory.
            return Part(Identity(part.identity.name), node=part.identity.name)
        wholes = {each: self._device(each, [], []) for each in part.within}
        within = (identity_of(whole) if whole else each for each, whole in wholes.items())
        return part._replace(within=frozenset(within))

    def _device(
        self, stand_in: Identity, given: list[Footprint], matched: list[Footprint]
    ) -> Device | None:
        key, rank = stand_in.name, 1
        if key not in self._by_key and (numbered := re.fullmatch(r"(.*) (\d{1,4})", key)):
            key, rank = numbered[1], int(numbered[2])  # It was the one with the ID NAME-2.
        found = sorted(
            self._by_key.get(key, {}).values(), key=lambda d: in_natural_order(d.syspath)
        )
        place = stand_in.place.removeprefix(_STAND_IN)
        in_place = [
            each
            for each in found
            if place.lstrip(_EXACTLY) in (coarse_port(each.syspath), each.name)
        ]
        found = in_place if place.startswith(_EXACTLY) else in_place or found
        if len(answered := [d for d in found if any(each.has(d) for each in given)]) == 1:
            return answered[0]
        found = [d for d in found if any(each.has(d) for each in matched)] or found
        return found[rank - 1] if 0 < rank <= len(found) else None


def _former_keys(device: Device) -> Iterator[str]:
    """All that some rule of 0.1.0 could have stored for it."""
    port = coarse_port(device.syspath)
    if device.subsystem in ("pci", "mdev"):
        yield f"{device.subsystem} {device.name}"
    if device.devtype == "usb_device":
        yield f"{device.usb}@{port}"
    kind = kind_of(device)
    if device.subsystem in ("scsi_tape", "nvme-subsystem"):
        kind = "nvme" if "nvme" in device.subsystem else re.sub(r"\d+$", "", device.name)
    # An i2c chip passed for a USB device, so nothing above it counted.
    serial = "" if re.search(r"-usb-0\d+$", port) else device.serial or device.wwid
    if serial or port:
        yield "-".join(filter(None, (kind, serial or port, device.function)))
    if uuid := device.partition_uuid:
        yield f"{uuid} {serial}".strip()
    yield device.node or device.syspath
