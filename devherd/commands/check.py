"""`devherd check`: validate a config and show what this node would offer."""

import argparse
import json
from dataclasses import replace
from typing import Any

from chassis.settings import Settings
from chassis.text import counted
from devherd.preview import preview
from devherd.terminal import BOLD, GREEN, RED, YELLOW, Styled, print_line, print_table
from discovery.catalog.catalog import Listing
from discovery.config.loading import load_config
from discovery.config.source import read_config
from discovery.model import Unit
from discovery.publishing import resource_message
from plugins.device.offer import Offer


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    text = read_config(settings.config)
    loaded = load_config(text)
    found = preview(loaded.config, settings)
    resources = [_described(name, listing) for name, listing in found.listings.items()]
    warnings = [str(warning) for warning in (*loaded.warnings, *found.notices)]
    if arguments.json:
        print(json.dumps({"resources": resources, "warnings": warnings}, indent=2))
        return 0
    print_line(
        f"{text.name} is valid. This node would offer {counted(len(resources), 'resource')}."
    )
    for resource in resources:
        print()
        summary = f"{resource['healthy']} of {resource['total']} healthy"
        print_line(
            f"{resource['name']}: {summary if resource['total'] else 'nothing matches'}", BOLD
        )
        if resource["units"]:
            rows = [_row(unit) for unit in resource["units"]]
            print_table(("ID", "HEALTH", "HOST PATH", "IN THE CONTAINER"), rows, indent=2)
    if warnings:
        print()
    for warning in warnings:
        print_line(f"warning: {warning}", YELLOW)
    return 0


def _described(name: str, listing: Listing) -> dict[str, Any]:
    units = listing.units
    return {
        "name": name,
        "rule": listing.rule.label,
        "healthy": sum(len(unit.ids) for unit in units if not unit.problem),
        "total": sum(len(unit.ids) for unit in units),
        "units": [described_unit(name, listing, unit) for unit in units],
    }


def described_unit(resource: str, listing: Listing, unit: Unit) -> dict[str, Any]:
    """With the answer that the plugin's own code gives for it."""
    alone = replace(listing, units=(replace(unit, problem=""),))
    answer = Offer(resource_message(resource, alone)).allocate(unit.ids[:1])
    return {
        "name": unit.name,
        "ids": list(unit.ids),
        "healthy": not unit.problem,
        "reason": unit.problem or None,
        "numa_node": unit.numa_node,
        "nodes": [
            {
                "host_path": d.host_path,
                "container_path": d.container_path,
                "permissions": d.permissions,
            }
            for d in answer.devices
        ],
        "mounts": [
            {"host_path": m.host_path, "container_path": m.container_path, "read_only": m.read_only}
            for m in answer.mounts
        ],
        "env": dict(sorted(answer.envs.items())),
    }


def _row(unit: dict[str, Any]) -> list[str]:
    first, *others = unit["ids"]
    paths = unit["nodes"] + unit["mounts"]
    return [
        f"{first} (+{len(others)})" if others else first,
        Styled("Healthy", GREEN)
        if unit["healthy"]
        else Styled(f"Unhealthy: {unit['reason']}", RED),
        " ".join(path["host_path"] for path in paths) or "-",
        " ".join(path["container_path"] for path in paths) or "-",
    ]
