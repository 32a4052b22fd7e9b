"""What a rule asks of a device, in a form that can also say why a device fell short."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from discovery.config.native import Match
from discovery.globs import parse_glob
from discovery.hardware.devices import Device
from discovery.patterns import Pattern
from discovery.rules.values import value_of

_PLAIN_KEYS = (
    "subsystem",
    "devtype",
    "usb",
    "pci",
    "driver",
    "name",
    "serial",
    "port",
    "transport",
)


@dataclass(frozen=True)
class Condition:
    key: str
    wanted: str  # as the config has it
    values: Callable[[Device], Sequence[str]]
    accepts: Callable[[str], object]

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
    return Condition(key, matcher.text, lambda device: [value_of(device, key)], matcher.search)


def path_is(glob: str) -> Condition:
    components = parse_glob(glob)

    def accepts(path: str) -> bool:
        names = os.path.normpath(path).split("/")[1:]
        return len(names) == len(components) and all(
            component.matches(name) for component, name in zip(components, names, strict=True)
        )

    return Condition("path", glob, lambda device: [device.node, *device.links], accepts)


def selector_of(match: Match) -> Selector:
    def conditions() -> Iterator[Condition]:
        for key in _PLAIN_KEYS:
            if (pattern := getattr(match, key)) is not None:
                yield value_is(key, pattern)
        if match.link is not None:
            accepts = Pattern(match.link).matches_whole
            yield Condition("link", match.link, lambda device: device.links, accepts)
        if match.path is not None:
            yield path_is(match.path)
        yield from (value_is(f"properties.{k}", v) for k, v in match.properties.items())
        yield from (value_is(f"attributes.{k}", v) for k, v in match.attributes.items())

    return tuple(conditions())
