"""From KubeVirt's `permittedHostDevices`, and our own rules of the same kinds, to rules."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from discovery.config.kubevirt import HostDevice, PermittedHostDevices
from discovery.config.native import NativeResource
from discovery.config.section import Offered
from discovery.hardware.devices import Device
from discovery.rules.base import Rule
from discovery.rules.conditions import Condition, Selector, selector_of, value_is
from discovery.rules.history import History
from discovery.rules.selection import needs_to_exclude
from discovery.rules.usb_sets import UsbSetRule
from discovery.rules.vfio import VfioRule

Entry = TypeVar("Entry", bound=HostDevice)


def left_to_virt_handler(permitted: PermittedHostDevices) -> list[str]:
    entries: list[HostDevice] = [*permitted.pci, *permitted.mediated, *permitted.usb]
    return sorted({entry.resource_name for entry in entries if not entry.external})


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


class PassthroughRules:
    def __init__(self, history: History) -> None:
        self._history = history
        self._usb_rules: list[UsbSetRule] = []

    def of_kubevirt(self, permitted: PermittedHostDevices) -> Iterator[tuple[Offered, Rule]]:
        for _, rule in self._of_entries(permitted, external=False):
            rule.only_reserves, rule.fixed_resource = True, None
            rule.further_demands = "virt-handler serves it"
            yield permitted, rule
        for entries, rule in self._of_entries(permitted, external=True):
            yield permitted.for_resource(entries), rule

    def _of_entries(
        self, permitted: PermittedHostDevices, *, external: bool
    ) -> Iterator[tuple[Sequence[HostDevice], Rule]]:
        for resource, cards in _by_resource(permitted.pci, external).items():
            selectors = [(value_is("subsystem", "pci"), value_is("pci", c.selector)) for c in cards]
            yield cards, VfioRule(f"pciHostDevices '{resource}'", resource, selectors)
        for resource, types in _by_resource(permitted.mediated, external).items():
            by_type = [_mediated(each.selector) for each in types]
            yield types, VfioRule(f"mediatedDevices '{resource}'", resource, by_type)
        for resource, sets in _by_resource(permitted.usb, external).items():
            is_device = value_is("devtype", "usb_device")
            kinds = [
                [(is_device, value_is("usb", f"{s.vendor}:{s.product}")) for s in each.selectors]
                for each in sets
            ]
            yield sets, self._usb_rule(f"usb '{resource}'", resource, kinds, [])

    def of_native(self, entry: NativeResource, domain: str, *, numa_hints: bool) -> Rule:
        label, resource = f"resources '{entry.name}'", f"{domain}/{entry.name}"
        selectors, exclusions = (
            list(map(selector_of, each)) for each in (entry.match, entry.exclude)
        )
        rule: Rule
        if entry.unit == "iommu-group":
            rule = VfioRule(label, resource, selectors, exclusions, numa_hints=numa_hints)
        else:
            rule = self._usb_rule(label, resource, [selectors], exclusions)
            rule.needs |= needs_to_exclude(entry.exclude)
        rule.expected_units = entry.expect
        return rule

    def _usb_rule(
        self,
        label: str,
        resource: str,
        kinds: Sequence[Sequence[Selector]],
        exclusions: Sequence[Selector],
    ) -> UsbSetRule:
        rule = UsbSetRule(
            label,
            resource,
            kinds,
            exclusions,
            former_sets=self._history.remembered.get(resource, ()),
            earlier=self._usb_rules,
        )
        self._usb_rules.append(rule)
        return rule
