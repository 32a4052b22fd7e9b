"""What configs ask of a PCI function. Each needs `functions.RELATIVES`."""

from collections.abc import Callable, Iterator, Sequence

from discovery.hardware.devices import Device
from discovery.hardware.functions import is_of_class, own_driver
from discovery.rules.conditions import Condition

Values = Callable[[Device], Sequence[str]]


def one_of(
    key: str, wanted: Sequence[str], values: Values, *, exact: bool = False
) -> list[Condition]:
    """None if nothing is wanted, as the other plugins take an empty list for any value."""
    fold = str if exact else str.lower
    accepted = set(map(fold, wanted))
    condition = Condition(key, ", ".join(wanted), values, lambda value: fold(value) in accepted)
    return [condition] if wanted else []


def of_class(pci_class: str) -> Condition:
    def found(device: Device) -> list[str]:
        is_it = is_of_class(card_of(device), pci_class)
        return [pci_class if is_it else card_of(device).attributes.get("class", "")]

    return Condition("class", pci_class, found, pci_class.__eq__)


def by_maker_and_driver(
    keys: Sequence[str], vendors: list[str], devices: list[str], drivers: list[str]
) -> Iterator[Condition]:
    """`keys` are what the config calls the three."""
    yield from one_of(keys[0], vendors, lambda device: device.pci.split(":")[:1])
    yield from one_of(keys[1], devices, lambda device: device.pci.split(":")[1:])
    yield from one_of(keys[2], drivers, lambda device: [own_driver(card_of(device))], exact=True)


def card_of(device: Device) -> Device:
    """A subfunction is known by the PCI function that it is a part of."""
    return device.pf if device.subsystem == "auxiliary" and device.pf else device
