"""udev-manager's `partitions`, a resource for each GPT label, and its `batchPartitions`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.identity import Identity, identity_of
from discovery.hardware.titles import partition_label
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.udev_manager.config import DIALECT, BatchPartitions, Partitions
from discovery.rules import ids
from discovery.rules.conditions import Selector, value_contains, value_is
from discovery.rules.context import Context
from discovery.rules.rule import Finding, Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Node, Notice, Unit

_NEEDS = Needs(frozenset({"block"}), frozenset({("block", "model")}), udevd=True)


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
    prefix = ids.variable_name(f"{domain}_PART_{label}_")
    host_path = ids.host_path(device)
    return Unit(
        name=label,
        ids=(label,),
        numa_node=device.numa_node,
        members=(Member(device, host_path),),
        nodes=(Node(host_path, path, "rw"),),
        env={prefix + key: value for key, value in values.items()},
    )


def partitions_rule(entry: Partitions, context: Context) -> Rule:
    matcher, domain = Pattern(entry.matcher), entry.domain or context.domain

    def evaluate(hardware: Hardware) -> Iterator[Proposal]:
        for device in hardware.devices.values():
            if (full_label := partition_label(device)) and (match := matcher.search(full_label)):
                label = match[1] if matcher.group_count else full_label
                unit = partition_unit(device, domain, label)
                unit = unit if context.numa_hints else replace(unit, numa_node=None)
                yield Proposal(f"{domain}/part-{label}", unit)

    return Rule(
        label=f"partitions '{entry.matcher}'",
        title=f"{domain}/part-{{label}}",
        policy=context.policy(entry),
        evaluate=evaluate,
        needs=_NEEDS,
        group_of=lambda device: device.syspath,
        could_give=lambda resource: resource.startswith(f"{domain}/part-"),
        dialect=DIALECT,
        selectors=_selectors(matcher),
    )


def batch_rule(entry: BatchPartitions, context: Context) -> Rule:
    """Each of `count` pods gets every partition that matches."""
    matcher, domain = Pattern(entry.matcher), entry.domain or context.domain
    resource = f"{domain}/batch-{entry.name}"

    def member_of(device: Device) -> tuple[Device, Unit] | None:
        if (full_label := partition_label(device)) and (match := matcher.search(full_label)):
            label = match[1] if matcher.group_count else match[0] or full_label
            return device, partition_unit(device, domain, label)
        return None

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        # Each partition with all the paths to it, the one with a lasting link first.
        paths: dict[Identity, list[tuple[Device, Unit]]] = {}
        for device, unit in sorted(
            filter(None, map(member_of, hardware.devices.values())), key=_order_in_batch
        ):
            paths.setdefault(identity_of(device), []).append((device, unit))
        uses = Counter(each[0][1].name for each in paths.values())
        members, reached = [], []
        for (device, member), *other_paths in paths.values():
            detail = f"'{member.name}' ({device.node})"
            # The label becomes part of a path and of variables' names.
            if not re.fullmatch(r"(?!\.\.?$)[^/=]+", member.name) or not member.name.isprintable():
                yield Notice("a partition is left out for its label", detail, resource)
            elif uses[member.name] > 1:
                yield Notice("a partition is left out as another has its label", detail, resource)
            else:
                members.append(member)
                reached += [*member.members, *(Member(each) for each, _ in other_paths)]
        unit = Unit(
            name=entry.name,
            ids=Shares("", range(entry.count)),
            problem="" if members else "no partition matches",
            nodes=tuple(node for member in members for node in member.nodes),
            env={name: value for member in members for name, value in member.env.items()},
            members=tuple(reached),
        )
        yield Proposal(resource, unit)

    return Rule(
        label=f"batchPartitions '{entry.name}'",
        title=resource,
        policy=context.policy(entry),
        evaluate=evaluate,
        needs=_NEEDS,
        wants=lambda device: matcher.search(partition_label(device)) is not None,
        dialect=DIALECT,
        selectors=_selectors(matcher),
    )


def _order_in_batch(member: tuple[Device, Unit]) -> tuple[str, bool]:
    device, unit = member
    return unit.name, unit.nodes[0].host_path == device.node
