"""`devherd check`: validate a config and show what this node would offer."""

import argparse
from typing import Any

from chassis.names import Api
from chassis.settings import Settings
from chassis.text import counted
from devherd.commands.views import terminal
from devherd.commands.views.comparison import Comparison, compare_with_kubelet
from devherd.commands.views.resources import summary_of
from devherd.commands.views.terminal import Styled, print_json, print_line, print_table
from discovery.config.setup import read_setup
from discovery.output.bus import resource_message
from discovery.output.descriptions import describe_resource
from discovery.output.notices import of_hardware
from discovery.output.preview import preview
from discovery.output.unmatched import all_near_misses, rules_matching_nothing


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    setup = read_setup(vars(arguments))
    settings = setup.settings
    pipeline, _, has_udevd, _ = seen = preview(setup.loaded.config, settings)
    rules, listings = pipeline.rules, dict(sorted(pipeline.decision.listings.items()))
    resources = [
        describe_resource(resource_message(name, listing), listing.rule.label)
        for name, listing in listings.items()
    ]
    warnings = list(map(str, (*setup.loaded.warnings, *sorted(of_hardware(pipeline, has_udevd)))))
    warnings += map(str, all_near_misses(seen, settings))
    notes = list(map(str, sorted(rules.findings.review.notes)))
    notes += (f"{each.rule.label}: {each.reason}" for each in rules.set_aside)
    unmatched = rules_matching_nothing(rules.findings)
    budget, to_fit = pipeline.sizing()
    compared = compare_with_kubelet(listings, settings) if arguments.against_kubelet else []
    if arguments.json:
        memory = budget.needed_mib(to_fit)
        result: dict[str, object] = {
            "resources": resources,
            "warnings": warnings,
            "notes": notes,
            "rules_matching_nothing": [{"rule": r.label, "resource": r.title} for r in unmatched],
            "memory_mib": memory,
        }
        if rules.reserved:
            result["left_to_virt_handler"] = rules.reserved
        if arguments.against_kubelet:
            result["against_kubelet"] = [vars(each) for each in compared]
        print_json(result)
    else:
        offers = counted(len(resources), "resource")
        print_line(f"The config is valid. This node would offer {offers}.")
        if chosen := rules.chosen_domain:
            print_line(f"The domain is {chosen[0]}: {chosen[1]}.")
        for name in rules.reserved:
            print_line(f"virt-handler serves {name}: externalResourceProvider is not true.")
        if driver := rules.dra_driver:
            print_line(f"The DRA driver is {driver}; `devherd device-classes` prints its classes.")
        if rules.families(Api.VOLUME):
            print_line("`devherd storage-classes` prints the classes of its volumes.")
        print_line(f"Memory: {budget.advice(to_fit)}.")
        if arguments.against_kubelet:
            _print_comparison(compared)
        else:
            _print_resources(resources)
        print(end="\n" if warnings or notes or unmatched else "")
        for note in notes:
            print_line(f"note: {note}", terminal.DIM)
        for rule in unmatched:
            print_line(f"matches nothing: {rule.label}", terminal.YELLOW)
        for warning in warnings:
            print_line(f"warning: {warning}", terminal.YELLOW)
    is_flawed = arguments.strict and (warnings or unmatched)
    return 1 if is_flawed or any(each.differences for each in compared) else 0


def _print_resources(resources: list[dict[str, Any]]) -> None:
    for resource in resources:
        print()
        print_line(summary_of(resource), terminal.BOLD)
        if resource["units"]:
            rows = [_row(unit) for unit in resource["units"]]
            print_table(("ID", "HEALTH", "HOST PATH", "IN THE CONTAINER"), rows, indent=2)


def _print_comparison(compared: list[Comparison]) -> None:
    print()
    verdicts = {True: Styled("differs", terminal.RED), False: Styled("the same", terminal.GREEN)}
    rows = [
        [c.resource, str(c.kubelets), str(c.ours), verdicts[bool(c.differences)]] for c in compared
    ]
    print_table(("RESOURCE", "KUBELET NOW", "DEVHERD", "VERDICT"), rows)
    for each in compared:
        for difference in each.differences:
            print_line(f"{each.resource}: {difference}", terminal.RED)


def _row(unit: dict[str, Any]) -> list[str]:
    first, *others = unit["ids"] or ["-"]
    paths = unit["nodes"] + unit["mounts"]
    if volume := unit["volume"]:
        paths = [{"host_path": volume["path"], "container_path": "the pod's devicePath"}]
    return [
        f"{first} (+{len(others)})" if others else first,
        Styled("Healthy", terminal.GREEN)
        if unit["healthy"]
        else Styled(f"Unhealthy: {unit['reason']}", terminal.RED),
        " ".join(path["host_path"] for path in paths) or "-",
        " ".join(path["container_path"] for path in paths) or "-",
    ]
