"""Why a node has too few units of a resource to give."""

from collections.abc import Callable

from chassis.text import some_of
from devherd.fleet.answers import Resource
from devherd.fleet.diagnosis.case import Case, Verdict, idle_rules


def absence(
    case: Case, verdict: Verdict, node: str, subject: str, is_wanted: Callable[[str], bool]
) -> str | None:
    """Why the node has no unit at all of the wanted resources. None if that is not known."""
    if node in case.silent:
        return None
    if node not in case.statuses:
        return "no devherd runs on the node"
    for rule, applies in idle_rules(case, node, is_wanted):
        if not applies:
            return f"{subject}: {rule.rule} is not in force here: {rule.reason}"
        verdict.unmatched[rule.resource or subject].append(node)
        return f"{subject}: no device matches {rule.rule}"
    for resource in (each for each in case.resources_on(node) if is_wanted(each.name)):
        verdict.unmatched[resource.name].append(node)
        return f"{subject}: no device matches its rule"
    return f"{subject} is not in devherd's config here"


def out_of_sync(resources: list[Resource]) -> list[str]:
    return [f"{each.name} is not in sync: {each.reason}" for each in resources if not each.in_sync]


def free_ids(resources: list[Resource]) -> int:
    """At most. A node names the pods that hold a unit, and not how many shares each has."""
    units = (unit for each in resources for unit in each.units if unit.healthy)
    # Pods can share a DRA claim, so claims are counted where the node gives them.
    return sum(max(len(unit.ids) - len(unit.holders or unit.users), 0) for unit in units)


def shortage(
    subject: str, resources: list[Resource], wanted: int, free: int, others: list[str]
) -> str:
    """`others` hold some by the cluster's account, though the node may not know of them yet."""
    units = [unit for each in resources for unit in each.units]
    holders = sorted({pod for unit in units for pod in unit.users}.union(others))
    details = [f"held by {some_of(holders)}"] if holders else []
    unhealthy = [f"{unit.title} is Unhealthy: {unit.reason}" for unit in units if not unit.healthy]
    details += [some_of(unhealthy)] if unhealthy else []
    total = sum(len(unit.ids) for unit in units)
    return "; ".join([f"{subject}: {max(free, 0)} of {total} free, {wanted} wanted", *details])
