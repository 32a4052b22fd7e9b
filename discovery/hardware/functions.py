"""PCI functions and their subfunctions, with the devices that their drivers have made."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from discovery.hardware.devices import Device

NETWORK_CLASS = "0x02"
# Tunnels and some drivers never leave "unknown".
LIVE_LINK_STATES = ("up", "unknown")
_UPLINK = re.compile(r"p\d+")
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+.*")
# ARPHRD numbers, as Go's netlink library names them.
_LINK_TYPES = {"1": "ether", "32": "infiniband"}

_ATTRIBUTES = {
    "pci": ("class",),
    "auxiliary": (),
    "net": ("operstate", "type", "./phys_port_name"),
}
SUBSYSTEMS = frozenset(_ATTRIBUTES)
ATTRIBUTES = frozenset((kind, name) for kind, names in _ATTRIBUTES.items() for name in names)


def is_function(device: Device) -> bool:
    """Other auxiliary devices only split a driver into parts."""
    return device.subsystem == "pci" or (device.subsystem == "auxiliary" and bool(device.vf))


def related(devices: Mapping[str, Device]) -> dict[str, Device]:
    """The same devices, with `below`, `has_vfs` and `pf` filled in from one another."""
    below: dict[str, list[Device]] = {p: [] for p, each in devices.items() if is_function(each)}
    for syspath, device in sorted(devices.items()):
        owners = (path for path in _above(syspath) if path in below)
        if syspath not in below and (owner := next(owners, None)):
            below[owner].append(device)
    with_vfs = {devices[p].pf_address for p in below if devices[p].subsystem == "pci"}
    functions = {
        path: replace(devices[path], below=tuple(each), has_vfs=devices[path].name in with_vfs)
        for path, each in below.items()
    }
    by_address = {each.name: each for each in functions.values()}
    found = {**devices, **functions}
    for function in functions.values():
        if pf := by_address.get(function.pf_address):
            for each in (function, *function.below):
                found[each.syspath] = replace(each, pf=pf, pf_address=pf.name, vf=function.vf)
    return found


def _above(syspath: str) -> list[str]:
    parent = os.path.dirname(syspath)
    return [parent, *_above(parent)] if parent != syspath else []


def own_driver(device: Device) -> str:
    """An unbound function has none, though its bridge has."""
    return device.properties.get("DRIVER", "")


def is_of_class(function: Device, pci_class: str) -> bool:
    return function.attributes.get("class", "").startswith(pci_class)


def below(function: Device, subsystem: str) -> list[Device]:
    return [each for each in function.below if each.subsystem == subsystem]


def interfaces_of(function: Device | None) -> list[Device]:
    """Those in our namespace, without the representors that a PF has in switchdev mode."""

    def port_name(interface: Device) -> str:
        return interface.attributes.get("./phys_port_name", "")

    found = below(function, "net") if function else []
    ports = (each for each in found if not _REPRESENTOR.fullmatch(port_name(each)))
    return sorted(ports, key=lambda each: (not _UPLINK.fullmatch(port_name(each)), each.name))


def pf_names(device: Device) -> list[str]:
    """Its PF's interface, if that has one, and its PF's address."""
    names = [each.name for each in interfaces_of(device.pf)[:1]]
    return [*names, device.pf_address] if device.pf_address else []


def link_types(function: Device) -> list[str]:
    """One, or none if unknown. A VF's interface may be in a pod, and its PF's is of that type."""
    interfaces = interfaces_of(function) or interfaces_of(function.pf)
    return [_LINK_TYPES.get(each.attributes.get("type", ""), "other") for each in interfaces[:1]]


def pf_link_problem(function: Device) -> str:
    """A function's own interface is down until a pod gets it, so only a PF's link counts."""
    states = {
        i.name: i.attributes.get("operstate") or "unknown" for i in interfaces_of(function.pf)
    }
    if not states or any(state in LIVE_LINK_STATES for state in states.values()):
        return ""
    name, state = next(iter(states.items()))
    return f"the link of its PF {name} is {state}"
