"""Which network cards the host is using. A pod that got one would take its interface away."""

import os
import socket
from collections.abc import Iterator

from chassis.files import list_directory
from chassis.text import from_device
from discovery.hardware.host_use import HostUse
from discovery.hardware.routes import RouteWatch, default_route_interfaces
from discovery.hardware.sysfs import Ancestry, link_name, read_attribute

_NET = "/sys/class/net"
_PCI = "/sys/bus/pci/devices"
_LOWER = "lower_"
_UNSEEN = HostUse(
    "cannot tell whether the host uses this network card; give devherd the host's network",
    is_certain=True,
    is_presumed=True,
)


class NicUseReader:
    def __init__(self) -> None:
        self._watch = RouteWatch()
        self.uses = _read()  # by the syspath of the PCI function or subfunction

    def refresh(self, *, anyway: bool = False) -> bool:
        """True if `uses` has changed."""
        before = self.uses
        if self._watch.has_news() or anyway:
            self.uses = _read()
        return self.uses != before


def _read() -> dict[str, HostUse]:
    names = list_directory(_NET)
    if "lo" in names and not _is_the_hosts_network(names):
        cards = (f"{_PCI}/{name}" for name in list_directory(_PCI))
        return {os.path.realpath(each): _UNSEEN for each in cards if os.path.isdir(f"{each}/net")}
    reasons = {n: f"in {master}" for n in names if (master := link_name(f"{_NET}/{n}", "master"))}
    reasons |= dict.fromkeys(sorted(default_route_interfaces()), "for its default route")
    uses = {}
    for name, reason in reasons.items():
        for lower in _with_lower_interfaces(name):
            if function := _function_of(lower):
                uses[function] = HostUse(from_device(f"the host uses {lower} {reason}"), True)
    return uses


def _is_the_hosts_network(names: list[str]) -> bool:
    """A pod's own sysfs shows no card. With the host's mounted, it shows cards that we lack."""
    cards = [name for name in names if os.path.exists(f"{_NET}/{name}/device")]
    ours = {(name, str(index)) for index, name in socket.if_nameindex()}
    indexes = ((name, read_attribute(f"{_NET}/{name}", "ifindex")) for name in cards)
    return not ours.isdisjoint(indexes)


def _with_lower_interfaces(name: str) -> Iterator[str]:
    """Those that a VLAN, a bond or a bridge is built on."""
    yield name
    for entry in list_directory(f"{_NET}/{name}"):
        if entry.startswith(_LOWER):
            yield from _with_lower_interfaces(entry.removeprefix(_LOWER))


def _function_of(name: str) -> str:
    return Ancestry(os.path.realpath(f"{_NET}/{name}")).function_path()
