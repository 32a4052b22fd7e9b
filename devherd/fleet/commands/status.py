"""`kubectl devherd status`: a row for each devherd, and then whatever is wrong."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

from chassis.text import some_of
from devherd.commands.views import terminal
from devherd.commands.views.terminal import Styled, print_json, print_line, print_table
from devherd.fleet.answers import Status, ask_status
from devherd.fleet.asking import ask_all
from devherd.fleet.instances import Fleet, Instance, running_fleet
from devherd.fleet.kubectl import Kubectl

_HEADINGS = ("NODE", "RELEASE", "VERSION", "IN SYNC", "RESOURCES", "HEALTHY", "PODS")
_MOST_NAMED = 5


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    fleet = running_fleet(kubectl, arguments)
    survey = ask_all(fleet.instances, lambda each: ask_status(kubectl, each), arguments.parallel)
    statuses = {instance: answer.read for instance, answer in survey.answers.items()}
    if arguments.output == "json":
        print_json(
            {
                "items": [{**i.described(), "answer": a.raw} for i, a in survey.answers.items()],
                "unanswered": survey.described_silence(),
                "nodes_without_devherd": fleet.nodes_without_devherd,
            }
        )
    else:
        _print(fleet, statuses, len(fleet.nodes) if arguments.output else _MOST_NAMED)
    return survey.conclude(0 if all(each.ready for each in statuses.values()) else 1)


def _print(fleet: Fleet, statuses: dict[Instance, Status], most_named: int) -> None:
    print_table(_HEADINGS, [_row(each, statuses.get(each)) for each in fleet.instances])
    remarks = defaultdict(list)
    for instance, status in statuses.items():
        for remark in dict.fromkeys(_remarks(status)):
            remarks[remark].append(instance.title)
    if absent := fleet.nodes_without_devherd:
        remarks[terminal.DIM, "no devherd"] = absent
    if remarks:
        print()
    for colour, text in sorted(remarks, key=lambda remark: remark[0] != terminal.RED):
        print_line(f"{some_of(remarks[colour, text], most_named)}: {text}", colour)


def _row(instance: Instance, status: Status | None) -> list[str]:
    start = [instance.node, f"{instance.namespace}/{instance.release}", instance.version or "-"]
    if status is None:
        return [*start, Styled("unknown", terminal.YELLOW), "-", "-", "-"]
    units = [unit for each in status.resources for unit in each.units]
    healthy = sum(unit.healthy for unit in units)
    return [
        *start,
        Styled("yes", terminal.GREEN) if status.ready else Styled("no", terminal.RED),
        str(len(status.resources)),
        Styled(f"{healthy}/{len(units)}", terminal.RED if healthy < len(units) else ""),
        str(len({pod for unit in units for pod in unit.users})),
    ]


def _remarks(status: Status) -> Iterator[tuple[str, str]]:
    faults = [f"not in sync: {each}" for each in status.problems]
    for each in status.resources:
        unhealthy = (unit for unit in each.units if not unit.healthy)
        faults += [f"unhealthy: {each.name} '{unit.title}': {unit.reason}" for unit in unhealthy]
        faults += [f"stale: {each.name}: {holder.message}" for holder in each.stale_holders]
    faults += [f"missing: the disk of {v.name}: {v.problem}" for v in status.volumes if v.problem]
    doubts = [f"matches nothing: {each.rule}" for each in status.rules_matching_nothing]
    doubts += [f"warning: {each}" for each in status.warnings]
    yield from ((terminal.RED, text) for text in faults)
    yield from ((terminal.YELLOW, text) for text in doubts)
