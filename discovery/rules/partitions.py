"""udev-manager's `partitions`, a resource for each GPT label, and its `batchPartitions`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from discovery.config.udev_manager import BatchPartitions
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.identity import Identity, identity_of
from discovery.model import Hardware, Node, Notice, Unit
from discovery.patterns import Pattern
from discovery.rules import ids
from discovery.rules.base import UDEV_MANAGER, Candidate, Finding, Needs, PerDevice, Rule
from discovery.rules.conditions import Selector, value_contains, value_is
from discovery.rules.values import partition_label

_NEEDS = Needs(subsystems=frozenset({"block"}), attributes=frozenset({("block", "model")}))


def variable_name(text: str) -> str:
    return text.upper().replace(".", "_").replace("-", "_")


def _selectors(matcher: Pattern) -> list[Selector]:
    kind = value_is("subsystem", "block"), value_is("devtype", "partition")
    return [(*kind, value_contains("label", matcher))]


def partition_unit(device: Device, domain: str, label: str) -> Unit:
    path = f"/dev/allocated/{domain}/part/{label}"
    values = {
        "PATH": path,
        "DISK_ID": device.wwid,
        "DISK_MODEL": device.attributes.get("model", ""),
    }
    if serial := device.serial or device.properties.get("ID_SERIAL_SHORT"):
        values["DISK_SERIAL"] = serial
    prefix = variable_name(f"{domain}_PART_{label}_")
    host_path = ids.host_path(device)
    return Unit(
        name=label,
        ids=(label,),
        numa_node=device.numa_node,
        members=(Member(device, host_path),),
        nodes=(Node(host_path, path, "rw"),),
        env={prefix + key: value for key, value in values.items()},
    )


class PartitionsRule(Rule):
    dialect = UDEV_MANAGER
    needs = _NEEDS
    needs_udevd = True

    def __init__(self, matcher: str, domain: str, *, numa_hints: bool = True) -> None:
        self._numa_hints = numa_hints
        self.label = f"partitions '{matcher}'"
        self._matcher = Pattern(matcher)
        self._domain = domain
        self.title = f"{domain}/part-{{label}}"
        self.selectors = _selectors(self._matcher)

    def covers(self, resource: str) -> bool:
        return resource.startswith(f"{self._domain}/part-")

    def group_of(self, device: Device) -> str:
        return device.syspath

    def evaluate(self, hardware: Hardware) -> Iterable[Candidate]:
        return filter(None, map(self._candidate, hardware.devices.values()))

    def _candidate(self, device: Device) -> Candidate | None:
        full_label = partition_label(device)
        if not full_label or (match := self._matcher.search(full_label)) is None:
            return None
        label = match[1] if self._matcher.group_count else full_label
        unit = partition_unit(device, self._domain, label)
        if not self._numa_hints:
            unit = replace(unit, numa_node=None)
        return Candidate(f"{self._domain}/part-{label}", self, unit)


class BatchRule(Rule):
    """Each of `count` pods gets every partition that matches."""

    dialect = UDEV_MANAGER
    needs = _NEEDS
    needs_udevd = True

    def __init__(self, entry: BatchPartitions, domain: str) -> None:
        self.label = f"batchPartitions '{entry.name}'"
        self.fixed_resource = self.title = f"{domain}/batch-{entry.name}"
        self._entry = entry
        self._matcher = Pattern(entry.matcher)
        self._domain = domain
        self.selectors = _selectors(self._matcher)
        self._members = PerDevice(self._member)

    def wants(self, device: Device) -> bool:
        return self._matcher.search(partition_label(device)) is not None

    def evaluate(self, hardware: Hardware) -> Iterator[Finding]:
        # Each partition with all the paths to it, the one with a lasting link first.
        paths: dict[Identity, list[tuple[Device, Unit]]] = {}
        for device, unit in sorted(self._members.over(hardware), key=_order_in_batch):
            paths.setdefault(identity_of(device), []).append((device, unit))
        uses = Counter(each[0][1].name for each in paths.values())
        members, reached = [], []
        for (device, member), *other_paths in paths.values():
            detail = f"'{member.name}' ({device.node})"
            # The label becomes part of a path and of variables' names.
            if not re.fullmatch(r"(?!\.\.?$)[^/=]+", member.name) or not member.name.isprintable():
                yield Notice("a partition is left out for its label", detail, self.title)
            elif uses[member.name] > 1:
                yield Notice("a partition is left out as another has its label", detail, self.title)
            else:
                members.append(member)
                reached += [*member.members, *(Member(each) for each, _ in other_paths)]
        unit = Unit(
            name=self._entry.name,
            ids=tuple(str(seat) for seat in range(self._entry.count)),
            problem="" if members else "no partition matches",
            nodes=tuple(node for member in members for node in member.nodes),
            env={name: value for member in members for name, value in member.env.items()},
            members=tuple(reached),
        )
        yield Candidate(self.title, self, unit)

    def _member(self, device: Device) -> tuple[Device, Unit] | None:
        full_label = partition_label(device)
        if not full_label or (match := self._matcher.search(full_label)) is None:
            return None
        label = match[1 if self._matcher.group_count else 0]
        return device, partition_unit(device, self._domain, label)


def _order_in_batch(member: tuple[Device, Unit]) -> tuple[str, bool]:
    device, unit = member
    return unit.name, unit.nodes[0].host_path == device.node
