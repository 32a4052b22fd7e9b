"""USB devices passed through in sets, with one device for each selector."""

from collections.abc import Iterable, Iterator, Sequence

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.model import Hardware, Node, Unit
from discovery.rules import ids
from discovery.rules.base import Candidate, Needs, Rule
from discovery.rules.conditions import Selector, attributes_in, is_wanted
from discovery.rules.exclusions import Excluded, is_excluded
from discovery.rules.vfio import kubevirt_variable


def _key(device: Device) -> str:
    """By port, so that identical devices need no serial."""
    return f"{device.usb}@{device.port}"


class UsbSetRule(Rule):
    further_demands = "another selector has no device left to make a set with it"

    def __init__(
        self,
        label: str,
        resource: str,
        kinds: Sequence[Sequence[Selector]],
        exclusions: Sequence[Selector] = (),
        *,
        former_sets: Iterable[frozenset[str]],
        earlier: Sequence["UsbSetRule"],
    ) -> None:
        """Each of `kinds` is the selectors of one kind of set."""
        self.label = label
        self.fixed_resource = self.title = resource
        self.selectors = [selector for kind in kinds for selector in kind]
        self.exclusions = exclusions
        attributes = attributes_in([*self.selectors, *exclusions])
        self.needs = Needs(subsystems=frozenset({"usb"}), attributes=attributes)
        self.taken: set[str] = set()
        self._kinds = kinds
        self._earlier = tuple(earlier)
        # Pairing afresh after an unplug would break up the sets that are still whole.
        self._sets = list(former_sets)

    def wants(self, device: Device) -> bool:
        return device.subsystem == "usb" or is_excluded(device, self.exclusions)

    def evaluate(self, hardware: Hardware) -> Iterator[Candidate]:
        taken = {syspath for rule in self._earlier for syspath in rule.taken}
        excluded = Excluded(self.exclusions, hardware)
        free = [
            device
            for device in sorted(hardware.devices.values(), key=_key)
            if device.devtype == "usb_device" and device.node and device.syspath not in taken
            if not device.name.startswith("usb")  # A root hub.
            if not excluded.reached_by([Member(device)])
        ]
        units = []
        for former in [*self._sets, None]:
            for kind in self._kinds:
                while members := self._set_of(
                    kind, [d for d in free if not former or _key(d) in former]
                ):
                    free = [device for device in free if device not in members]
                    units.append(self._unit(members))
        formed = [unit.pairing for unit in units]
        self._sets = formed + [
            each for each in self._sets if each.isdisjoint(frozenset().union(*formed))
        ]
        self.taken = {m.device.syspath for unit in units for m in unit.members if m.device}
        return (Candidate(self.title, self, unit) for unit in units)

    def _set_of(self, kind: Sequence[Selector], devices: list[Device]) -> list[Device]:
        """A wide selector gives up its device if a narrow one has no other."""
        fitting = [[d for d in devices if is_wanted(d, [each], self.exclusions)] for each in kind]
        chosen: dict[int, Device] = {}

        def place(index: int, tried: set[str]) -> bool:
            for device in sorted(fitting[index], key=lambda each: each in chosen.values()):
                if device.syspath not in tried:
                    tried.add(device.syspath)
                    holder = next((other for other, its in chosen.items() if its is device), None)
                    if holder is None or place(holder, tried):
                        chosen[index] = device
                        return True
            return False

        is_whole = all(place(index, set()) for index in range(len(kind)))
        return [chosen[index] for index in range(len(kind))] if is_whole else []

    def _unit(self, members: list[Device]) -> Unit:
        name = ids.unit_name("_".join(map(_key, members)))
        addresses = (":".join(str(int(part)) for part in d.node.split("/")[-2:]) for d in members)
        return Unit(
            name=name,
            ids=(name,),
            members=tuple(Member(device, device.node) for device in members),
            nodes=tuple(Node(device.node, device.node, "mrw") for device in members),
            env={kubevirt_variable("USB_RESOURCE", self.title): ",".join(addresses)},
            pairing=frozenset(map(_key, members)),
        )
