"""`devherd status`: each resource's health, and whether the kubelet knows."""

import argparse
import contextlib
import importlib
import json
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from typing import Any, NoReturn

from chassis.names import DISCOVERY, Api, is_of_a_resource
from chassis.process.reports import VolumeReport
from chassis.requests import NoAnswer, ask_discovery
from chassis.settings import RuntimeDirectory, Settings
from chassis.text import counted, some_of
from devherd.commands.room import has_room
from devherd.commands.views.terminal import (
    BOLD,
    DIM,
    GREEN,
    RED,
    YELLOW,
    Styled,
    print_json,
    print_line,
    print_table,
)
from devherd.keeper.status import ResourceStatus, Status, collect_status
from devherd.keeper.supervisord import NotRunning

_WITHOUT_SERVICE = "devherd.commands.without_service"
_WATCH_EVERY = 0.5
_DISCOVERY_PATIENCE = 5.0  # It gives the kubelet 4 s.
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    if arguments.watch:
        _watch(settings, as_json=arguments.json)
    status = collect_status(settings.runtime_dir)
    described = describe(status, settings.runtime_dir)
    if arguments.json:
        print_json(described)
    else:
        _print(described)
    return 0 if described["ready"] or (arguments.started and status.serves_http) else 1


def _watch(settings: Settings, *, as_json: bool) -> NoReturn:
    """Redraws a terminal. Anywhere else, each change is appended."""
    shown = None
    while True:
        try:
            described = describe(collect_status(settings.runtime_dir), settings.runtime_dir)
        except NotRunning as absence:
            described = {"ready": False, "problems": [str(absence)]}
        if (state := (described, shutil.get_terminal_size())) != shown:
            shown = state
            if as_json:
                print(json.dumps(described))
            else:
                print(_CLEAR_SCREEN if sys.stdout.isatty() else "", end="")
                print_line(f"As of {time.strftime('%H:%M:%S')}", DIM)
                _print(described)
            sys.stdout.flush()
        time.sleep(_WATCH_EVERY)


def describe(status: Status, runtime: RuntimeDirectory) -> dict[str, Any]:
    believed = _believed_by_kubelet(status, runtime)
    volumes = {each["name"]: each for each in status.volumes}
    resources = [_described(each, believed, volumes) for each in status.resources]
    differing = [
        f"{each['name']}: {each['reason']}"
        for each, reported in zip(resources, status.resources, strict=True)
        if each["reason"] and not reported.out_of_sync
    ]
    return {
        "node": status.discovery["node"] if status.discovery else None,
        "ready": status.ready and not differing,
        "problems": status.problems + differing,
        "warnings": status.warnings,
        "events": status.discovery["events"] if status.discovery else None,
        "resources": resources,
        "volumes": status.volumes,
        "dra": _described_driver(status),
        "rules_matching_nothing": [
            {"rule": rule, "resource": resource}
            for rule, resource in (
                status.discovery["idle_rules"].items() if status.discovery else ()
            )
        ],
        "rules_for_other_nodes": status.discovery["set_aside"] if status.discovery else [],
        "processes": [
            {"name": each.name, "pid": each.pid, "restarts": each.restarts}
            for each in status.processes
        ],
    }


def _described_driver(status: Status) -> dict[str, Any] | None:
    if status.driver is None or status.discovery is None:
        return None
    return {
        "driver": status.discovery["dra_driver"] or None,
        "api_version": status.driver["api_version"] or None,
        "publishes": status.driver["publishes"],
        "claims": status.driver["claims"],
    }


def _believed_by_kubelet(status: Status, runtime: RuntimeDirectory) -> Mapping[str, Any] | None:
    """By resource, the IDs that the kubelet takes to be healthy."""
    if (discovery := status.discovery) is None:
        return None
    answer: dict[str, Mapping[str, Any] | None] = {}
    with contextlib.suppress(NoAnswer):
        if not any(each.trouble for each in status.processes if each.name == DISCOVERY):
            answer = ask_discovery(runtime, "believed", patience=_DISCOVERY_PATIENCE)
    if not answer and (_WITHOUT_SERVICE in sys.modules or has_room()):
        paths = discovery["pod_resources_socket"], discovery["plugin_directory"]
        answer = importlib.import_module(_WITHOUT_SERVICE).believed(*paths)
    return answer.get("healthy")


def _described(
    resource: ResourceStatus,
    believed: Mapping[str, Any] | None,
    volumes: Mapping[str, VolumeReport],
) -> dict[str, Any]:
    ours, reason, kubelet = resource.healthy_ids, resource.out_of_sync, None
    if believed is not None and resource.api is Api.DEVICE_PLUGIN:
        theirs = set(believed.get(resource.name, ()))
        lacks, has_extra = sorted(ours - theirs), sorted(theirs - ours)
        kubelet = {"healthy": len(theirs), "missing": lacks, "extra": has_extra}
        differences = [f"lacks {some_of(lacks)}"] if lacks else []
        differences += [f"also has {some_of(has_extra)}"] if has_extra else []
        if differences and not reason:
            reason = f"the kubelet's list {' and '.join(differences)}"
    return {
        "name": resource.name,
        "api": resource.api,
        "healthy": len(ours),
        "total": resource.total,
        "in_sync": not reason,
        "reason": reason or None,
        "kubelet": kubelet,
        "process": resource.process.name,
        "pid": resource.process.pid,
        "restarts": resource.process.restarts,
        "holders": resource.holders,
        "pods": resource.pods,
        "stale_holders": resource.stale_holders,
        "units": [
            {
                "name": unit["name"],
                "ids": unit["ids"],
                "healthy": not unit["problem"],
                "reason": unit["problem"] or None,
                "holders": unit["holders"],
                "pods": unit["pods"],
                "device": unit["device"],
                "label": unit["label"] or None,
                "serial": unit["serial"] or None,
                "paths": unit["paths"],
                "volume": volumes.get(unit["volume"]),
            }
            for unit in resource.units
        ],
    }


def _print(described: dict[str, Any]) -> None:
    if (resources := described.get("resources")) is None:
        print_line(described["problems"][0], RED)
        return
    if described["node"]:
        print_line(f"Node {described['node']}", BOLD)
    if resources:
        headings = ("RESOURCE", "HEALTHY", "KUBELET", "IN SYNC", "PID", "RESTARTS", "HOLDERS")
        print_table(headings, [_row(each) for each in resources])
    elif not described["problems"]:
        print_line("No resources: no device matches a rule yet.")
    if volumes := described["volumes"]:
        print()
        print_table(("VOLUME", "DISK", "PHASE", "CLAIM", "PODS"), list(map(_volume_row, volumes)))
    print()
    for problem in described["problems"]:
        print_line(f"not in sync: {problem}", RED)
    for each in resources:
        for unit in each["units"]:
            if not unit["healthy"]:
                print_line(f"unhealthy: {each['name']} '{unit['name']}': {unit['reason']}", RED)
        for message in dict.fromkeys(holder["message"] for holder in each["stale_holders"]):
            print_line(f"stale: {each['name']}: {message}", RED)
    for each in (each for each in volumes if each["problem"]):
        print_line(f"missing: the disk of {each['name']}: {each['problem']}", RED)
    for idle in described["rules_matching_nothing"]:
        hint = f"devherd explain {shlex.quote(idle['resource'])}"
        print_line(f"matches nothing: {idle['rule']}; see `{hint}`", YELLOW)
    for each in described["rules_for_other_nodes"]:
        print_line(f"not on this node: {each['rule']}: {each['reason']}", DIM)
    for warning in described["warnings"]:
        print_line(f"warning: {warning}", YELLOW)
    if dra := described["dra"]:
        standby = "" if dra["publishes"] or not dra["driver"] else ", not publishing"
        facts = f"API {dra['api_version'] or 'unknown'}, {counted(dra['claims'], 'claim')} prepared"
        print_line(f"DRA driver {dra['driver'] or '(no longer configured)'}: {facts}{standby}", DIM)
    others = (each for each in described["processes"] if not is_of_a_resource(each["name"]))
    lives = (
        f"{p['name']}: pid {p['pid'] or '-'}, {counted(p['restarts'], 'restart')}" for p in others
    )
    print_line("; ".join(lives), DIM)


def _row(resource: dict[str, Any]) -> list[str]:
    healthy, total = resource["healthy"], resource["total"]
    unknown = {Api.DRA: "DRA", Api.VOLUME: "volumes"}.get(resource["api"], "?")
    return [
        resource["name"],
        Styled(f"{healthy}/{total}", "" if healthy == total > 0 else RED),
        str(resource["kubelet"]["healthy"]) if resource["kubelet"] else unknown,
        Styled("yes", GREEN) if resource["in_sync"] else Styled("no", RED),
        str(resource["pid"] or "-"),
        str(resource["restarts"]),
        some_of(_holders_of(resource)) or "-",
    ]


def _holders_of(resource: dict[str, Any]) -> list[str]:
    """Pods first. A claim says little, as one from a template has a made-up name."""
    return list(dict.fromkeys((*resource["pods"], *resource["holders"])))


def _volume_row(volume: VolumeReport) -> list[str]:
    disk = Styled(volume["device"], RED if volume["problem"] else "")
    claim, pods = volume["claim"] or "-", some_of(volume["pods"]) or "-"
    return [volume["name"], disk, volume["phase"], claim, pods]
