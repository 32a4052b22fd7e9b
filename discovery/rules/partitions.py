"""udev-manager's `partitions`, a resource for each GPT label, and its `batchPartitions`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from discovery.config.udev_manager import BatchPartitions
from discovery.model import Device, Hardware, Node, Notice, Unit
from discovery.patterns import Pattern
from discovery.rules import identity
from discovery.rules.base import Candidate, Finding, Needs, PerDevice, Rule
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
    return Unit(
        name=label,
        ids=(label,),
        numa_node=device.numa_node,
        nodes=(Node(identity.host_path(device), path, "rw"),),
        env={prefix + key: value for key, value in values.items()},
        own_nodes={device.node: device.node_inode},
        hardware=frozenset({identity.hardware_key(device)}),
        within=identity.enclosing_keys(device),
        syspaths=frozenset({device.syspath}),
    )


class PartitionsRule(Rule):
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
        matched = sorted(self._members.over(hardware), key=lambda member: member.name)
        uses = Counter(member.name for member in matched)
        members = []
        for member in matched:
            detail = f"'{member.name}' ({', '.join(member.own_nodes)})"
            # The label becomes part of a path and of variables' names.
            if not re.fullmatch(r"(?!\.\.?$)[^/=]+", member.name) or not member.name.isprintable():
                yield Notice("a partition is left out for its label", detail, self.title)
            elif uses[member.name] > 1:
                yield Notice("a partition is left out as another has its label", detail, self.title)
            else:
                members.append(member)
        unit = Unit(
            name=self._entry.name,
            ids=tuple(str(seat) for seat in range(self._entry.count)),
            problem="" if members else "no partition matches",
            nodes=tuple(node for member in members for node in member.nodes),
            env={name: value for member in members for name, value in member.env.items()},
            own_nodes={node: inode for each in matched for node, inode in each.own_nodes.items()},
            hardware=frozenset().union(*(member.hardware for member in members)),
            within=frozenset().union(*(member.within for member in members)),
            syspaths=frozenset().union(*(member.syspaths for member in matched)),
        )
        yield Candidate(self.title, self, unit)

    def _member(self, device: Device) -> Unit | None:
        full_label = partition_label(device)
        if not full_label or (match := self._matcher.search(full_label)) is None:
            return None
        return partition_unit(device, self._domain, match[1 if self._matcher.group_count else 0])
