"""`devherd explain NAME`. Exits 0 if a pod could get it now, else 1."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from chassis.settings import Settings
from chassis.text import counted
from devherd.commands.asking import ask
from devherd.commands.views import terminal
from devherd.commands.views.resources import summary_of
from devherd.commands.views.terminal import Styled, print_json, print_line, print_table


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    explained, is_live = ask("explain", settings, vars(arguments))
    explained = {"subject": explained["subject"], "live": is_live, **explained}
    if arguments.json:
        print_json(explained)
    else:
        _print(explained)
    return 0 if explained["offered"] else 1


def _print(explained: dict[str, Any]) -> None:
    if not explained["resources"]:
        print_line(f"{explained['subject']} is not offered.", terminal.BOLD)
    for resource in explained["resources"]:
        print_line(f"{summary_of(resource)} (rule: {resource['rule']})", terminal.BOLD)
        for unit in resource["units"]:
            _print_unit(unit)
    for miss in explained["misses"]:
        _print_miss(miss)
    print()
    for note in explained["notes"]:
        print_line(f"note: {note}", terminal.YELLOW)
    source = "the running service" if explained["live"] else "the config, without the service"
    print_line(f"From {source}.", terminal.DIM)


def _print_unit(unit: dict[str, Any]) -> None:
    print()
    since = f" since {unit['since']}" if unit["since"] else ""
    health = f"Healthy{since}" if unit["healthy"] else f"Unhealthy{since}: {unit['reason']}"
    print_line(
        f"{unit['name']}: {health}", terminal.GREEN if unit["healthy"] else terminal.RED, indent=2
    )
    ids, holders = unit["ids"], unit["holders"]
    facts = [f"ID: {ids[0]}" + f", of {counted(len(ids), 'share')}" * (len(ids) > 1)] if ids else []
    facts.append(f"held by: {'unknown' if holders is None else ', '.join(holders) or 'nobody'}")
    if unit["numa_node"] is not None:
        facts.append(f"NUMA node: {unit['numa_node']}")
    facts += [
        f"node: {node['host_path']} at {node['container_path']} ({node['permissions']})"
        for node in unit["nodes"]
    ]
    for mount in unit["mounts"]:
        mode = "ro" if mount["read_only"] else "rw"
        facts.append(f"mount: {mount['host_path']} at {mount['container_path']} ({mode})")
    facts += [f"CDI device: {name}" for name in unit["cdi_devices"]]
    facts += [f"variable: {name}={value}" for name, value in unit["env"].items()]
    if dra := unit["dra"]:
        facts += [f"DRA device: {name}" for name in dra["devices"][:1]]
        facts += [
            f"attribute: {key}={json.dumps(value)}" for key, value in dra["attributes"].items()
        ]
        facts.append(f"capacity: size={dra['size']}")
    facts += _volume_facts(unit["volume"]) if unit["volume"] else ()
    for fact in facts:
        print_line(fact, indent=4)
    for each in unit["stale_holders"]:
        print_line(f"stale: {each['message']}", terminal.RED, indent=4)


def _volume_facts(volume: dict[str, Any]) -> Iterator[str]:
    """A volume that is yet to be made has no phase, and one whose disk has gone has no labels."""
    yield f"volume: {volume['name']} ({volume.get('phase', 'not made')}), at {volume['path']}"
    if volume.get("claim"):
        yield f"claim: {volume['claim']}"
    if volume.get("problem"):
        yield f"its disk: {volume['problem']}"
    if "labels" in volume:
        yield f"class: {volume['storage_class']}, size {volume['size']}"
        yield from (f"label: {key}={value}" for key, value in volume["labels"].items())


def _print_miss(miss: dict[str, Any]) -> None:
    print()
    device = miss["device"]
    name = device["node"] if device["syspath"] else next(iter(device["links"]), device["node"])
    if miss["reason"]:
        print_line(
            f"{name or device['name']} matches {miss['rule']}, but: {miss['reason']}", indent=2
        )
        return
    print_line(f"{name or device['name']} does not match {miss['rule']}:", indent=2)
    rows = [
        [
            each["key"],
            each["wanted"],
            each["found"] or "(none)",
            Styled("yes", terminal.GREEN) if each["holds"] else Styled("no", terminal.RED),
        ]
        for each in miss["conditions"]
    ]
    print_table(("KEY", "WANTED", "FOUND", "MATCH"), rows, indent=4)
