"""udev-manager's `partitions`: a resource for each GPT label."""

import re
from collections.abc import Iterable

from chassis.text import from_device
from discovery.model import Device, Hardware, Node, Unit
from discovery.patterns import Pattern
from discovery.rules import identity
from discovery.rules.base import Candidate, Needs, PerDevice, Rule

_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
_NEEDS = Needs(subsystems=frozenset({"block"}), attributes=frozenset({"model"}))


def variable_name(text: str) -> str:
    return text.upper().replace(".", "_").replace("-", "_")


def partition_label(device: Device) -> str:
    """The kernel's PARTNAME is cut to 7 bits and misses a relabel, so udevd's comes first."""
    if device.devtype != "partition" or not device.node:
        return ""
    if escaped := device.properties.get("ID_PART_ENTRY_NAME"):
        return from_device(_ESCAPE.sub(lambda m: bytes([int(m[1], 16)]), escaped.encode()))
    # udevd has read the table and found no label, whatever the kernel remembers.
    return (
        "" if "ID_PART_ENTRY_UUID" in device.properties else device.properties.get("PARTNAME", "")
    )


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
    )


class PartitionsRule(Rule):
    needs = _NEEDS

    def __init__(self, matcher: str, domain: str) -> None:
        self.label = f"partitions '{matcher}'"
        self._matcher = Pattern(matcher)
        self._domain = domain
        self._candidates = PerDevice(self._candidate)

    def covers(self, resource: str) -> bool:
        return resource.startswith(f"{self._domain}/part-")

    def evaluate(self, hardware: Hardware) -> Iterable[Candidate]:
        return self._candidates.over(hardware)

    def _candidate(self, device: Device) -> Candidate | None:
        full_label = partition_label(device)
        if not full_label or (match := self._matcher.search(full_label)) is None:
            return None
        label = match[1] if self._matcher.group_count else full_label
        unit = partition_unit(device, self._domain, label)
        return Candidate(f"{self._domain}/part-{label}", self, unit)
