"""Showing each node's answer in its own words, whichever version of devherd it has."""

import argparse
from collections import defaultdict
from typing import Any

from chassis.errors import UsageError
from chassis.text import printable
from devherd.commands.views.terminal import BOLD, paint, print_json
from devherd.fleet.answers import decoded
from devherd.fleet.asking import ask_all, run_devherd
from devherd.fleet.instances import Instance, running_fleet
from devherd.fleet.kubectl import Kubectl, Output

_UNKNOWN_NAME = UsageError.exit_code


def relay(kubectl: Kubectl, arguments: argparse.Namespace, *words: str) -> int:
    """Returns the best exit code of any node: it is enough that one has the device."""
    as_json = arguments.output == "json"

    def ask(instance: Instance) -> tuple[Output, Any]:
        output = run_devherd(kubectl, instance, *words, *["--json"] * as_json)
        has_json = as_json and output.code != _UNKNOWN_NAME
        return output, decoded(object, output).raw if has_json else None

    survey = ask_all(running_fleet(kubectl, arguments).instances, ask, arguments.parallel)
    outputs = {instance: output for instance, (output, _) in survey.answers.items()}
    if as_json:
        items = [
            {**instance.described(), "answer": content, "error": _refusal(output) or None}
            for instance, (output, content) in survey.answers.items()
        ]
        print_json({"items": items, "unanswered": survey.described_silence()})
    else:
        _print_grouped(outputs)
    return survey.conclude(min((each.code for each in outputs.values()), default=0))


def _refusal(output: Output) -> str:
    return output.complaint.removeprefix("devherd: ") if output.code == _UNKNOWN_NAME else ""


def _print_grouped(outputs: dict[Instance, Output]) -> None:
    """Nodes that say the same share a heading. It is a comment, so that a rule stays YAML."""
    groups = defaultdict(list)
    for instance, output in sorted(outputs.items(), key=lambda each: each[1].code):
        groups[_refusal(output) or output.stdout.rstrip()].append(instance.title)
    for number, (text, titles) in enumerate(groups.items()):
        print("\n" * bool(number) + paint(printable(f"# {', '.join(titles)}"), BOLD))
        for line in text.split("\n"):
            print(printable(line))
