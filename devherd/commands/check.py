"""`devherd check`: validate a config and show what this node would offer."""

import argparse
import json
from typing import Any

from chassis.memory import Budget
from chassis.settings import Settings
from chassis.text import counted
from devherd.comparison import Comparison, compare_with_kubelet
from devherd.descriptions import describe_resource
from devherd.preview import preview
from devherd.setup import read_setup
from devherd.terminal import BOLD, GREEN, RED, YELLOW, Styled, print_line, print_table
from discovery.publishing import resource_message


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    setup = read_setup(vars(arguments))
    settings = setup.settings
    found = preview(setup.loaded.config, settings)
    resources = [
        describe_resource(resource_message(name, listing), listing.rule.label)
        for name, listing in found.listings.items()
    ]
    warnings = [str(warning) for warning in (*setup.loaded.warnings, *found.notices)]
    awaited = any(r.needs.gpus for r in (*found.findings.undecided, *found.findings.idle_rules))
    has_dra = bool(found.rules.dra_driver)
    plugins = sum(not listing.rule.through_dra for listing in found.listings.values())
    to_fit = max(plugins + awaited, not has_dra)
    budget = Budget(None, settings.is_shared, helpers=int(found.rules.needs.gpus), dra=has_dra)
    compared = compare_with_kubelet(found.listings, settings) if arguments.against_kubelet else []
    if arguments.json:
        memory = budget.needed_mib(to_fit)
        result: dict[str, object] = {
            "resources": resources,
            "warnings": warnings,
            "memory_mib": memory,
        }
        if found.rules.left_to_virt_handler:
            result["left_to_virt_handler"] = found.rules.left_to_virt_handler
        if arguments.against_kubelet:
            result["against_kubelet"] = [vars(each) for each in compared]
        print(json.dumps(result, indent=2))
    else:
        offers = counted(len(resources), "resource")
        print_line(f"The config is valid. This node would offer {offers}.")
        if found.rules.why_this_domain:
            print_line(f"The domain is {found.rules.domain}: {found.rules.why_this_domain}.")
        for name in found.rules.left_to_virt_handler:
            print_line(f"virt-handler serves {name}: externalResourceProvider is not true.")
        if has_dra:
            driver = found.rules.dra_driver
            print_line(f"The DRA driver is {driver}; `devherd device-classes` prints its classes.")
        print_line(f"Memory: {budget.advice(to_fit)}.")
        if arguments.against_kubelet:
            _print_comparison(compared)
        else:
            _print_resources(resources)
        print(end="\n" if warnings else "")
        for warning in warnings:
            print_line(f"warning: {warning}", YELLOW)
    return 1 if any(each.differences for each in compared) else 0


def _print_resources(resources: list[dict[str, Any]]) -> None:
    for resource in resources:
        print()
        summary = f"{resource['healthy']} of {resource['total']} healthy"
        summary = summary if resource["units"] else "nothing matches"
        summary += ", through DRA" if resource["api"] == "dra" else ""
        print_line(f"{resource['name']}: {summary}", BOLD)
        if resource["units"]:
            rows = [_row(unit) for unit in resource["units"]]
            print_table(("ID", "HEALTH", "HOST PATH", "IN THE CONTAINER"), rows, indent=2)


def _print_comparison(compared: list[Comparison]) -> None:
    print()
    verdicts = {True: Styled("differs", RED), False: Styled("the same", GREEN)}
    rows = [
        [c.resource, str(c.kubelets), str(c.ours), verdicts[bool(c.differences)]] for c in compared
    ]
    print_table(("RESOURCE", "KUBELET NOW", "DEVHERD", "VERDICT"), rows)
    for each in compared:
        for difference in each.differences:
            print_line(f"{each.resource}: {difference}", RED)


def _row(unit: dict[str, Any]) -> list[str]:
    first, *others = unit["ids"] or ["-"]
    paths = unit["nodes"] + unit["mounts"]
    return [
        f"{first} (+{len(others)})" if others else first,
        Styled("Healthy", GREEN)
        if unit["healthy"]
        else Styled(f"Unhealthy: {unit['reason']}", RED),
        " ".join(path["host_path"] for path in paths) or "-",
        " ".join(path["container_path"] for path in paths) or "-",
    ]
