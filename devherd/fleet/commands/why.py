"""`kubectl devherd why POD`. Exits 1 if it finds a cause."""

import argparse
from collections import defaultdict

from chassis.text import some_of
from devherd.commands.views import terminal
from devherd.commands.views.terminal import print_json, print_line
from devherd.fleet.asking import INCOMPLETE, tell
from devherd.fleet.diagnosis.case import Case, Verdict
from devherd.fleet.diagnosis.demands import title_of
from devherd.fleet.diagnosis.verdict import judge, open_nodes
from devherd.fleet.evidence import Evidence
from devherd.fleet.kubectl import Kubectl, Object

_MOST_NAMED = 5


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    evidence = Evidence(kubectl, arguments)
    case, survey = evidence.case, evidence.survey
    verdict = judge(case)
    if verdict.is_wanting:
        verdict.notes[:0] = evidence.nearest_misses(verdict)
    described = _described(case, verdict)
    described |= {"unanswered": survey.described_silence(), "unread": evidence.gaps}
    if arguments.output == "json":
        print_json(described)
    else:
        most_named = len(case.nodes) if arguments.output else _MOST_NAMED
        _print(described, most_named, are_chosen=bool(arguments.node or arguments.selector))
    for gap in evidence.gaps:
        tell(gap)
    is_complete = survey.conclude() == 0 and not evidence.gaps
    return 1 if verdict.is_wanting else 0 if is_complete else INCOMPLETE


def _described(case: Case, verdict: Verdict) -> Object:
    pod = case.pod
    is_placing = verdict.is_about_devherd and not pod["spec"].get("nodeName")
    candidates = open_nodes(case, verdict) if is_placing and not verdict.causes else []
    return {
        "pod": title_of(pod),
        "phase": pod["status"].get("phase"),
        "node": pod["spec"].get("nodeName"),
        "asks": verdict.asks,
        "found_cause": verdict.is_wanting,
        "causes": verdict.causes,
        "nodes": [
            {
                "node": name,
                "answered": name not in case.silent,
                "shortages": list(dict.fromkeys(verdict.shortages[name])),
                "exclusions": verdict.exclusions[name],
            }
            for name in (case.nodes if is_placing else ())
        ],
        "open_nodes": [each for each in candidates if each not in case.silent],
        "notes": verdict.notes,
    }


def _print(described: Object, most_named: int, *, are_chosen: bool) -> None:
    where = f" on {described['node']}" if described["node"] else ""
    asks = " and ".join(described["asks"]) or "no device"
    heading = f"{described['pod']} is {described['phase']}{where}, and asks for {asks}."
    print_line(heading, terminal.BOLD)
    for cause in described["causes"]:
        print_line(f"cause: {cause}", terminal.RED)
    if not described["found_cause"]:
        is_partial = bool(described["unanswered"] or described["unread"])
        doubt = ", but could not see everything" * is_partial
        print_line(f"devherd finds nothing that keeps it from a device{doubt}.")
    elif not described["causes"]:
        print_line(f"No {'chosen ' * are_chosen}node can take it:", terminal.RED)
    groups = defaultdict(list)
    supplied = "has its other devices" if described["causes"] else "has the devices"
    # First come the nodes that are nearest to taking the pod.
    for node in sorted(described["nodes"], key=lambda n: (bool(n["shortages"]), n["exclusions"])):
        groups[_lines(node, supplied)].append(node["node"])
    for lines, names in groups.items():
        print()
        print_line(some_of(names, most_named), terminal.BOLD, indent=2)
        for line in lines:
            print_line(line, indent=4)
    if described["notes"]:
        print()
    for note in described["notes"]:
        print_line(f"note: {note}", terminal.YELLOW)


def _lines(node: Object, supplied: str) -> tuple[str, ...]:
    if not node["answered"]:
        return (*node["exclusions"], *node["shortages"], "did not answer")
    if node["shortages"]:
        return (*node["exclusions"], *node["shortages"])
    return tuple(f"{supplied}, but {each}" for each in node["exclusions"]) or (supplied,)
