"""udev-manager's `networkBandwidth`, and what it has in common with `networkRdma`."""

from collections.abc import Iterator

from discovery.config.udev_manager import NetworkBandwidth
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.model import Hardware, Unit
from discovery.patterns import Pattern
from discovery.rules.attributes import attributes_of
from discovery.rules.base import UDEV_MANAGER, Candidate, Finding, Needs, Poll, Rule
from discovery.rules.conditions import value_contains, value_is

# Old kernels print an unknown speed as 2**32 - 1.
_NO_SUCH_SPEED = 10_000_000


def link_problem(interface: Device) -> str:
    state = interface.attributes.get("operstate") or "unknown"
    return "" if state == "up" else f"the link of {interface.name} is {state}"


class InterfaceRule(Rule):
    """Interfaces whose names give the same groups share a resource."""

    dialect = UDEV_MANAGER

    def __init__(self, key: str, matcher: str, prefix: str) -> None:
        self.label = f"{key} '{matcher}'"
        self._matcher = Pattern(matcher)
        self._prefix = prefix
        self.title = f"{prefix}{{name}}"
        self.selectors = [(value_is("subsystem", "net"), value_contains("name", self._matcher))]

    def covers(self, resource: str) -> bool:
        return resource.startswith(self._prefix)

    def wants(self, device: Device) -> bool:
        return device.subsystem != "net" or self._matcher.search(device.name) is not None

    def interfaces(self, hardware: Hardware) -> Iterator[tuple[str, Device]]:
        """Each that matches, with its resource."""
        for device in hardware.devices.values():
            if device.subsystem == "net" and (match := self._matcher.search(device.name)):
                yield self._prefix + ("_".join(match[1:]) if match[1:] else device.name), device

    def unit(self, interface: Device, shares: int, problem: str) -> Unit:
        return Unit(
            name=interface.name,
            ids=tuple(f"{interface.name}_{share}" for share in range(shares)),
            problem=problem,
            # A renamed interface has new IDs, but pods under the old ones still use it.
            members=(Member(interface, quota=self._prefix),),
            attributes=attributes_of([interface]),
        )


class BandwidthRule(InterfaceRule):
    guard_starts = False
    needs = Needs(
        subsystems=frozenset({"net"}),
        attributes=frozenset(("net", name) for name in ("operstate", "speed")),
    )

    def __init__(self, entry: NetworkBandwidth, domain: str) -> None:
        super().__init__("networkBandwidth", entry.matcher, f"{domain}/netbw-")
        self._per_share = entry.mbps_per_share

    def group_of(self, device: Device) -> str:
        return device.syspath

    def evaluate(self, hardware: Hardware) -> Iterator[Finding]:
        for resource, interface in self.interfaces(hardware):
            # Unreadable while the interface is down, and -1 on some cards without carrier.
            text = interface.attributes.get("speed", "")
            speed = int(text) if text.isdecimal() and int(text) < _NO_SUCH_SPEED else None
            shares = (speed or 0) // self._per_share
            problem = link_problem(interface)
            if not problem and speed is None:
                problem = f"{interface.name} does not tell its speed"
            elif not problem and not shares:
                problem = f"{speed} Mbit/s is less than one share"
            yield Poll(interface.syspath)
            yield Candidate(resource, self, self.unit(interface, shares, problem))
