"""Which functions an entry's selectors take."""

from collections.abc import Iterator, Sequence

from discovery.config.pci_values import is_among, parse_numbers
from discovery.hardware.devices import Device
from discovery.hardware.functions import NETWORK_CLASS, below, link_types, own_driver, pf_names
from discovery.kinds.sriov.config import Selectors
from discovery.rules.conditions import Condition, Selector, value_is
from discovery.rules.functions import has_user_space_driver, vdpa_types
from discovery.rules.pci_conditions import Values, by_maker_and_driver, card_of, of_class, one_of

ACPI_INDEX = "./acpi_index"
P_KEY = "ports/1/pkeys/0"
_ACCELERATOR_CLASS = "0x12"
# A pod's namespace takes along the interface, and perhaps the adapter, that these are read from.
_LEAVE_WITH_A_POD = ("linkTypes", "pKeys", "isRdma")


def selector_of(given: Selectors, device_type: str) -> Selector:
    def conditions() -> Iterator[Condition]:
        yield value_is("subsystem", "auxiliary" if device_type == "auxNetDevice" else "pci")
        yield of_class(_ACCELERATOR_CLASS if device_type == "accelerator" else NETWORK_CLASS)
        keys = "vendors", "devices", "drivers"
        yield from by_maker_and_driver(keys, given.vendors, given.devices, given.drivers)
        yield from one_of(
            "pciAddresses", given.pci_addresses, lambda device: [card_of(device).name]
        )
        yield from one_of("acpiIndexes", given.acpi_indexes, _acpi_index)
        yield from _of_pf("pfNames", given.pf_names, lambda device: pf_names(device)[:-1])
        yield from _of_pf("rootDevices", given.root_devices, lambda device: pf_names(device)[-1:])
        yield from one_of("linkTypes", given.link_types, link_types)
        yield from one_of("pKeys", given.p_keys, _p_key)
        yield from one_of("auxTypes", given.aux_types, lambda device: device.name.split(".")[1:2])
        yield from one_of("isRdma", ["true"] * given.is_rdma, _is_rdma)
        yield from one_of("vdpaType", [given.vdpa_type] * bool(given.vdpa_type), vdpa_types)
        yield Condition("driver", "any", lambda device: [own_driver(device)], bool)
        if device_type == "netDevice":  # A PF with VFs has to stay with the host.
            yield from one_of("VFs", ["none"], lambda d: ["some" if d.has_vfs else "none"])

    return tuple(conditions())


def may_be_in_a_pod(function: Device, selector: Selector) -> bool:
    """Whether it is selected, but for what can no longer be seen."""
    return not has_user_space_driver(function) and all(
        each.holds(function) or (each.key in _LEAVE_WITH_A_POD and not each.values(function))
        for each in selector
    )


def _of_pf(key: str, wanted: Sequence[str], names: Values) -> Iterator[Condition]:
    """Each is a PF, perhaps with some of its VFs: eth0#0,2-7."""
    parts = (each.lower().partition("#") for each in wanted)
    choices = [(pf, parse_numbers(numbers) if numbers else None) for pf, _, numbers in parts]

    def accepts(value: str) -> bool:
        name, _, number = value.lower().rpartition("#")
        return any(pf == name and (not vfs or is_among(number, vfs)) for pf, vfs in choices)

    if wanted:
        yield Condition(
            key, ", ".join(wanted), lambda d: [f"{n}#{d.vf}" for n in names(d)], accepts
        )


def _acpi_index(function: Device) -> list[str]:
    return [function.attributes[ACPI_INDEX]] if ACPI_INDEX in function.attributes else []


def _p_key(function: Device) -> list[str]:
    """RoCE has a table of keys too, which means nothing."""
    if _is_rdma(function) == ["false"] or link_types(function) == ["ether"]:
        return [""]
    return [each.attributes.get(P_KEY, "") for each in below(function, "infiniband")[:1]]


def _is_rdma(function: Device) -> list[str]:
    """Nodes with no adapter are arriving, or the adapter is in another namespace.

    The kernel removes the nodes too when it moves the adapter, and then makes them anew.
    """
    if below(function, "infiniband"):
        return ["true"]
    return [] if below(function, "infiniband_verbs") else ["false"]
