"""From KubeVirt's `permittedHostDevices` to rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from chassis.names import Api
from discovery.hardware.devices import Device
from discovery.kinds.kubevirt.config import HostDevice, KubeVirtConfig, PermittedHostDevices
from discovery.kinds.kubevirt.usb_sets import usb_set_rule
from discovery.kinds.kubevirt.vfio import vfio_rule
from discovery.rules.conditions import Condition, Selector, value_is
from discovery.rules.context import Context
from discovery.rules.rule import Policy, Rule

Entry = TypeVar("Entry", bound=HostDevice)


def rules(config: KubeVirtConfig, context: Context) -> Iterator[Rule]:
    if permitted := config.host_devices:
        for rule in _rules(permitted, context, external=False):
            policy = context.policy(permitted)._replace(api=Api.DEVICE_PLUGIN)
            why = "virt-handler serves it"
            yield replace(rule, policy=policy, only_reserves=True, further_demands=why)
        yield from _rules(permitted, context, external=True)


def _rules(permitted: PermittedHostDevices, context: Context, *, external: bool) -> Iterator[Rule]:
    def policy(entries: Sequence[HostDevice]) -> Policy:
        return context.policy(permitted.for_resource(entries))

    for resource, cards in _by_resource(permitted.pci, external).items():
        selectors = [(value_is("subsystem", "pci"), value_is("pci", c.selector)) for c in cards]
        yield vfio_rule(f"pciHostDevices '{resource}'", resource, policy(cards), selectors)
    for resource, types in _by_resource(permitted.mediated, external).items():
        by_type = [_mediated(each.selector) for each in types]
        yield vfio_rule(f"mediatedDevices '{resource}'", resource, policy(types), by_type)
    for resource, sets in _by_resource(permitted.usb, external).items():
        is_device = value_is("devtype", "usb_device")
        shapes = [
            [(is_device, value_is("usb", f"{s.vendor}:{s.product}")) for s in each.selectors]
            for each in sets
        ]
        yield usb_set_rule(f"usb '{resource}'", resource, policy(sets), shapes)


def _by_resource(entries: Sequence[Entry], external: bool) -> dict[str, list[Entry]]:
    served: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.external == external:
            served.setdefault(entry.resource_name, []).append(entry)
    return served


def _mdev_type(device: Device) -> list[str]:
    return [device.attributes.get("mdev_type/name") or device.attributes.get("mdev_type", "")]


def _mediated(name: str) -> Selector:
    def accepts(found: str) -> bool:
        return found.replace(" ", "_") == name.replace(" ", "_")

    return value_is("subsystem", "mdev"), Condition("type", name, _mdev_type, accepts)
