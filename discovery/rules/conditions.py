"""What a rule asks of a device, in a form that can also say why a device fell short."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device
from discovery.hardware.globs import parse_glob
from discovery.rules.values import value_of


@dataclass(frozen=True)
class Condition:
    key: str
    wanted: str  # as the config has it
    values: Callable[[Device], Sequence[str]]
    accepts: Callable[[str], object]
    is_partial: bool = False  # `wanted` may match anywhere in a value

    def holds(self, device: Device) -> bool:
        return any(map(self.accepts, self.values(device)))


# All of its conditions must hold.
Selector = tuple[Condition, ...]


def selects(selector: Selector, device: Device) -> bool:
    return all(condition.holds(device) for condition in selector)


def is_wanted(
    device: Device, selectors: Sequence[Selector], exclusions: Sequence[Selector]
) -> bool:
    return any(selects(each, device) for each in selectors) and not any(
        selects(each, device) for each in exclusions
    )


def attributes_in(selectors: Sequence[Selector]) -> frozenset[tuple[str, str]]:
    """As `Needs` has them."""
    keys = (condition.key.partition(".") for selector in selectors for condition in selector)
    return frozenset(("", name) for family, _, name in keys if family == "attributes")


def value_is(key: str, pattern: str) -> Condition:
    """A value that the device lacks counts as empty."""
    compiled = Pattern(f"(?i){pattern}" if key in ("usb", "pci") else pattern)
    return Condition(key, pattern, lambda device: [value_of(device, key)], compiled.matches_whole)


def value_contains(key: str, matcher: Pattern) -> Condition:
    """As udev-manager matches."""
    return Condition(
        key, matcher.text, lambda device: [value_of(device, key)], matcher.search, is_partial=True
    )


def path_is(glob: str) -> Condition:
    components = parse_glob(glob)

    def accepts(path: str) -> bool:
        names = os.path.normpath(path).split("/")[1:]
        return len(names) == len(components) and all(
            component.matches(name) for component, name in zip(components, names, strict=True)
        )

    return Condition("path", glob, lambda device: [device.node, *device.links], accepts)
