"""PCI functions and their subfunctions, with the devices that their drivers have made."""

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

_PORT = "./phys_port_name"
_BOND_STATE = "./master/bonding/mii_status"
PORT_STATES = "ports/*/state"  # of an RDMA adapter
_ATTRIBUTES = {
    "pci": ("class",),
    "auxiliary": (),
    "net": ("operstate", "type", _PORT, _BOND_STATE),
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
        owner = syspath
        while owner and owner not in below:
            owner = owner.rpartition("/")[0]
        if owner and owner != syspath:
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


def own_driver(device: Device) -> str:
    """An unbound function has none, though its bridge has."""
    return device.properties.get("DRIVER", "")


def is_of_class(function: Device, pci_class: str) -> bool:
    return function.attributes.get("class", "").startswith(pci_class)


def below(function: Device, subsystem: str) -> list[Device]:
    return [each for each in function.below if each.subsystem == subsystem]


def interfaces_of(function: Device | None) -> list[Device]:
    """Those in our namespace, without the representors that a PF has in switchdev mode."""
    ports = (each for each in _own_interfaces(function) if not _is_representor(each))
    return sorted(ports, key=lambda e: (not _UPLINK.fullmatch(e.attributes.get(_PORT, "")), e.name))


def _own_interfaces(function: Device | None) -> list[Device]:
    """Not that of a virtio device on it, which no CNI plugin finds by the function's address."""
    found = below(function, "net") if function else []
    return [e for e in found if function and e.syspath == f"{function.syspath}/net/{e.name}"]


def _is_representor(interface: Device) -> bool:
    return bool(_REPRESENTOR.fullmatch(interface.attributes.get(_PORT, "")))


def pf_names(device: Device) -> list[str]:
    """Its PF's interface, if that has one, and its PF's address."""
    names = [each.name for each in interfaces_of(device.pf)[:1]]
    return [*names, device.pf_address] if device.pf_address else []


def link_types(function: Device) -> list[str]:
    """One, or none if unknown. A VF's interface may be in a pod, and its PF's is of that type."""
    interfaces = interfaces_of(function) or interfaces_of(function.pf)
    return [_LINK_TYPES.get(each.attributes.get("type", ""), "other") for each in interfaces[:1]]


def has_active_port(adapter: Device) -> bool:
    return any("ACTIVE" in v for name, v in adapter.attributes.items() if name.endswith("/state"))


def link_witnesses(pf: Device | None) -> list[Device]:
    """What tells of its link. InfiniBand works while its IP interface is down, or absent."""
    adapters = below(pf, "infiniband") if pf and link_types(pf) != ["ether"] else []
    return adapters or interfaces_of(pf)


def link_problem(pf: Device) -> str:
    if not (witnesses := link_witnesses(pf)):
        return ""
    first = witnesses[0]
    if first.subsystem == "infiniband":
        return "" if any(map(has_active_port, witnesses)) else f"no port of {first.name} is active"
    states = [each.attributes.get("operstate") or "unknown" for each in witnesses]
    # In switchdev mode, VFs use whichever port of their PF's bond is up.
    is_switchdev = any(map(_is_representor, _own_interfaces(pf)))
    is_bonded = is_switchdev and first.attributes.get(_BOND_STATE) == "up"
    is_up = is_bonded or any(state in LIVE_LINK_STATES for state in states)
    return "" if is_up else f"the link of its PF {first.name} is {states[0]}"
