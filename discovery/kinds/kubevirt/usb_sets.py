"""USB devices passed through in sets, with one device for each selector."""

from collections.abc import Iterator, Sequence

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.kubevirt.vfio import kubevirt_variable
from discovery.rules import ids
from discovery.rules.conditions import Selector, attributes_in, selects
from discovery.rules.exclusions import Excluded, is_excluded
from discovery.rules.rule import Policy, Proposal, Rule
from discovery.rules.unit import Node, Unit


def usb_set_rule(
    label: str,
    resource: str,
    policy: Policy,
    shapes: Sequence[Sequence[Selector]],
    exclusions: Sequence[Selector] = (),
) -> Rule:
    """Each of `shapes` is the selectors of one sort of set."""

    def evaluate(hardware: Hardware) -> Iterator[Proposal]:
        excluded = Excluded(exclusions, hardware)
        free = [
            device
            for device in sorted(hardware.devices.values(), key=_key)
            if device.devtype == "usb_device" and device.node
            if not device.name.startswith("usb")  # A root hub.
            if _key(device) not in hardware.paired and not excluded.reached_by([Member(device)])
        ]
        # Pairing afresh after an unplug would break up the sets that are still whole.
        for former in [*hardware.pairings(resource), None]:
            for shape in shapes:
                while members := _set_of(
                    shape, [d for d in free if not former or _key(d) in former]
                ):
                    free = [device for device in free if device not in members]
                    yield Proposal(resource, _unit(resource, members))

    selectors = [selector for shape in shapes for selector in shape]
    return Rule(
        label=label,
        title=resource,
        policy=policy,
        evaluate=evaluate,
        needs=Needs(frozenset({"usb"}), attributes_in([*selectors, *exclusions])),
        wants=lambda device: device.subsystem == "usb" or is_excluded(device, exclusions),
        selectors=selectors,
        exclusions=exclusions,
        further_demands="another selector has no device left to make a set with it",
    )


def _key(device: Device) -> str:
    """By port, so that identical devices need no serial."""
    return f"{device.usb}@{device.port}"


def _set_of(shape: Sequence[Selector], devices: list[Device]) -> list[Device]:
    """A wide selector gives up its device if a narrow one has no other."""
    fitting = [[device for device in devices if selects(each, device)] for each in shape]
    chosen: dict[int, Device] = {}

    def place(index: int, tried: set[str]) -> bool:
        for device in sorted(fitting[index], key=lambda each: each in chosen.values()):
            if device.syspath not in tried:
                tried.add(device.syspath)
                taker = next((other for other, its in chosen.items() if its is device), None)
                if taker is None or place(taker, tried):
                    chosen[index] = device
                    return True
        return False

    is_whole = all(place(index, set()) for index in range(len(shape)))
    return [chosen[index] for index in range(len(shape))] if is_whole else []


def _unit(resource: str, members: list[Device]) -> Unit:
    name = ids.unit_name("_".join(map(_key, members)))
    addresses = (":".join(str(int(part)) for part in d.node.split("/")[-2:]) for d in members)
    return Unit(
        name=name,
        ids=(name,),
        members=tuple(Member(device, device.node) for device in members),
        nodes=tuple(Node(device.node, device.node, "mrw") for device in members),
        env={kubevirt_variable("USB_RESOURCE", resource): ",".join(addresses)},
        pairing=frozenset(map(_key, members)),
    )
