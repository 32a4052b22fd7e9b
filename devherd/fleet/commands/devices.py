"""`kubectl devherd devices`: the nodes' devices, offered or not, with what a rule can match."""

import argparse
import re

import msgspec

from chassis.errors import UsageError
from devherd.commands.views.terminal import print_json, print_table
from devherd.fleet.answers import Answer, Device, Devices, ask_for
from devherd.fleet.asking import ask_all, tell
from devherd.fleet.instances import Instance, running_fleet
from devherd.fleet.kubectl import Kubectl
from devherd.fleet.relaying import relay

_CONSOLE = re.compile(r"tty\d+|vcs[au]?\d*")
_COLUMNS = ("subsystem", "driver", "usb", "pci", "serial", "port", "label")


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    if arguments.rule and not arguments.name:
        raise UsageError("--rule needs a device, as in `devices ttyUSB0 --rule --node NODE`")
    if arguments.name:
        return relay(kubectl, arguments, "devices", arguments.name, *["--rule"] * arguments.rule)
    words = ["devices", *[f"--subsystem={arguments.subsystem}"] * bool(arguments.subsystem)]
    survey = ask_all(
        running_fleet(kubectl, arguments).instances,
        lambda each: ask_for(Devices, kubectl, each, *words),
        arguments.parallel,
    )
    if arguments.output == "json":
        items = [{**i.described(), "answer": each.raw} for i, each in survey.answers.items()]
        print_json({"items": items, "unanswered": survey.described_silence()})
    elif survey.answers:
        _print(_merged(survey.answers), shows_all=bool(arguments.subsystem or arguments.output))
    return survey.conclude()


def _merged(answers: dict[Instance, Answer[Devices]]) -> list[tuple[str, Device]]:
    """Releases that share a node see the same devices, each with its own resources."""
    merged: dict[tuple[str, str], Device] = {}
    for instance, answer in answers.items():
        for device in answer.read.devices:
            key = instance.node, device.syspath or device.node or device.name
            earlier = merged[key].resources if key in merged else []
            merged[key] = msgspec.structs.replace(device, resources=earlier + device.resources)
    return [(node, device) for (node, _), device in merged.items()]


def _print(devices: list[tuple[str, Device]], *, shows_all: bool) -> None:
    shown = [(node, each) for node, each in devices if shows_all or not _is_clutter(each)]
    columns = [key for key in _COLUMNS if any(getattr(each, key) for _, each in shown)]
    rows = [
        [
            node,
            each.node or each.name,
            *(getattr(each, key) or "-" for key in columns),
            " ".join(each.resources) or "-",
        ]
        for node, each in shown
    ]
    print_table(["NODE", "DEVICE", *map(str.upper, columns), "RESOURCE"], rows)
    if len(shown) < len(devices):
        tell("Consoles and PCI functions need --subsystem or -o wide.")


def _is_clutter(device: Device) -> bool:
    is_commonplace = device.subsystem == "pci" or bool(_CONSOLE.fullmatch(device.name))
    return is_commonplace and not device.resources
