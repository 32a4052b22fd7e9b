"""udev-manager's `networkBandwidth`, and what it has in common with `networkRdma`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.udev_manager.config import DIALECT, NetworkBandwidth
from discovery.rules.attributes import attributes_of
from discovery.rules.conditions import value_contains, value_is
from discovery.rules.context import Context
from discovery.rules.rule import Finding, Policy, Poll, Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Unit

# Old kernels print an unknown speed as 2**32 - 1.
_NO_SUCH_SPEED = 10_000_000


def link_problem(interface: Device) -> str:
    state = interface.attributes.get("operstate") or "unknown"
    return "" if state == "up" else f"the link of {interface.name} is {state}"


class Interfaces:
    """Interfaces whose names give the same groups share a resource."""

    def __init__(self, matcher: str, prefix: str) -> None:
        self._matcher = Pattern(matcher)
        self._prefix = prefix

    def rule(
        self, label: str, policy: Policy, evaluate: Callable[[Hardware], Iterator[Finding]]
    ) -> Rule:
        matcher = self._matcher
        return Rule(
            label=label,
            title=f"{self._prefix}{{name}}",
            policy=policy,
            evaluate=evaluate,
            wants=lambda each: each.subsystem != "net" or matcher.search(each.name) is not None,
            could_give=lambda resource: resource.startswith(self._prefix),
            dialect=DIALECT,
            selectors=[(value_is("subsystem", "net"), value_contains("name", matcher))],
        )

    def matching(self, hardware: Hardware) -> Iterator[tuple[str, Device]]:
        """Each that matches, with its resource."""
        for device in hardware.devices.values():
            if device.subsystem == "net" and (match := self._matcher.search(device.name)):
                yield self._prefix + ("_".join(match[1:]) if match[1:] else device.name), device

    def unit(self, interface: Device, shares: int, problem: str) -> Unit:
        return Unit(
            name=interface.name,
            ids=Shares(f"{interface.name}_", range(shares)),
            problem=problem,
            # A renamed interface has new IDs, but pods under the old ones still use it.
            members=(Member(interface, quota=self._prefix),),
            attributes=attributes_of([interface]),
        )


def bandwidth_rule(entry: NetworkBandwidth, context: Context) -> Rule:
    interfaces = Interfaces(entry.matcher, f"{entry.domain or context.domain}/netbw-")

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        for resource, interface in interfaces.matching(hardware):
            # Unreadable while the interface is down, and -1 on some cards without carrier.
            text = interface.attributes.get("speed", "")
            speed = int(text) if text.isdecimal() and int(text) < _NO_SUCH_SPEED else None
            shares = (speed or 0) // entry.mbps_per_share
            problem = link_problem(interface)
            if not problem and speed is None:
                problem = f"{interface.name} does not tell its speed"
            elif not problem and not shares:
                problem = f"{speed} Mbit/s is less than one share"
            yield Poll(interface.syspath)
            yield Proposal(resource, interfaces.unit(interface, shares, problem))

    return replace(
        interfaces.rule(f"networkBandwidth '{entry.matcher}'", context.policy(entry), evaluate),
        needs=Needs(frozenset({"net"}), frozenset({("net", "operstate"), ("net", "speed")})),
        group_of=lambda device: device.syspath,
        guard_starts=False,
    )
