"""`kubectl devherd get [RESOURCE]`: a row for each unit that is offered, and who has it."""

import argparse
from collections.abc import Iterator

from chassis.errors import UsageError
from chassis.text import some_of, suggestion
from devherd.commands.views.terminal import GREEN, RED, Styled, print_json, print_table
from devherd.fleet.answers import Resource, Status, Unit, ask_status
from devherd.fleet.asking import ask_all, tell
from devherd.fleet.instances import Instance, running_fleet
from devherd.fleet.kubectl import Kubectl, Object

_HEADINGS = ("NODE", "RESOURCE", "DEVICE", "HEALTH", "POD")
_WIDE_HEADINGS = ("API", "SHARES", "LABEL", "SERIAL", "PATHS", "VOLUME", "RELEASE", "REASON")


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    instances = running_fleet(kubectl, arguments).instances
    survey = ask_all(instances, lambda each: ask_status(kubectl, each), arguments.parallel)
    statuses = {instance: answer.read for instance, answer in survey.answers.items()}
    items = [
        _described(instance, resource, unit)
        for instance, status in statuses.items()
        for resource in status.resources
        for unit in resource.units
        if arguments.name in (None, resource.name, resource.name.partition("/")[2])
    ]
    if arguments.name and not items and not survey.unanswered:
        _check_name(arguments.name, {name for each in statuses.values() for name in _names(each)})
    if arguments.output == "json":
        print_json({"items": items, "unanswered": survey.described_silence()})
    elif items and arguments.output == "wide":
        print_table(_HEADINGS + _WIDE_HEADINGS, [_wide_row(each) for each in items], wraps=False)
    elif items:
        print_table(_HEADINGS, [_row(each, some_of(each["pods"])) for each in items])
    elif statuses:
        tell("No devices are offered. `kubectl devherd status` names rules that match nothing.")
    return survey.conclude()


def _names(status: Status) -> Iterator[str]:
    yield from (each.name for each in status.resources)
    idle = status.rules_matching_nothing + status.rules_for_other_nodes
    yield from (each.resource for each in idle if each.resource)


def _check_name(name: str, known: set[str]) -> None:
    names = known | {each.partition("/")[2] for each in known}
    if name not in names:
        meant = suggestion(name, names)
        others = f"there are {some_of(sorted(known), 8) or 'none'}"
        advice = f"did you mean '{meant}'?" if meant else others
        raise UsageError(f"no resource is called '{name}'; {advice}")


def _described(instance: Instance, resource: Resource, unit: Unit) -> Object:
    stale = {each.pod for each in resource.stale_holders if set(each.ids) & set(unit.ids)}
    return {
        **instance.described(),
        "resource": resource.name,
        "api": resource.api,
        "unit": unit.name,
        "device": unit.title,
        "healthy": unit.healthy,
        "reason": unit.reason,
        "pods": unit.users,
        "stale_pods": sorted(stale),
        "shares": len(unit.ids),
        "label": unit.label,
        "serial": unit.serial,
        "paths": unit.paths,
        "volume": unit.volume and unit.volume.name,
    }


def _row(item: Object, pods: str) -> list[str]:
    health = Styled("Healthy", GREEN) if item["healthy"] else Styled("Unhealthy", RED)
    holders = Styled(f"{pods} (stale)", RED) if item["stale_pods"] else pods or "-"
    return [item["node"], item["resource"], item["device"], health, holders]


def _wide_row(item: Object) -> list[str]:
    more = (
        item["api"],
        str(item["shares"]),
        item["label"],
        item["serial"],
        ",".join(item["paths"] or ()),
        item["volume"],
        f"{item['namespace']}/{item['release']}",
        item["reason"],
    )
    return [*_row(item, ",".join(item["pods"])), *(cell or "-" for cell in more)]
