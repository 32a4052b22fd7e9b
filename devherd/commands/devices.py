"""`devherd devices`: this node's devices, with what a rule can match."""

import argparse
import re
from typing import Any

from chassis.errors import UsageError
from chassis.settings import Settings
from devherd.commands.asking import ask
from devherd.commands.views.terminal import BOLD, DIM, print_json, print_line, print_table

# Dozens of these are on every machine, and nobody hands one to a pod by its attributes.
_CONSOLE = re.compile(r"tty\d+|vcs[au]?\d*")
_ACCESS = ("owner", "group", "mode")


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    if arguments.rule and not arguments.name:
        raise UsageError("--rule needs a device, as in `devherd devices /dev/ttyUSB0 --rule`")
    answer, _ = ask("devices", settings, vars(arguments), subsystem=arguments.subsystem)
    if arguments.json:
        shown = answer["config" if arguments.rule else "device"] if arguments.name else answer
        print_json(shown)
    elif arguments.rule:
        print(answer["yaml"])
    elif arguments.name:
        _show(answer["device"], answer["keys"])
    else:
        _list(answer["devices"], arguments.subsystem)
    return 0


def _list(devices: list[dict[str, Any]], subsystem: str | None) -> None:
    shown = [each for each in devices if subsystem or each["resources"] or not _is_clutter(each)]
    columns = {
        "DEVICE": [each["node"] or each["name"] for each in shown],
        "SUBSYSTEM": [each["subsystem"] for each in shown],
        "DRIVER": [each["driver"] for each in shown],
        "USB": [each["usb"] for each in shown],
        "PCI": [each["pci"] for each in shown],
        **{key.upper(): [each[key] for each in shown] for key in ("serial", "port", "label")},
        **{key.upper(): [_access(each)[key] for each in shown] for key in _ACCESS},
        "RESOURCE": [" ".join(each["resources"]) or "-" for each in shown],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(
        list(filled), [[cell or "-" for cell in row] for row in zip(*filled.values(), strict=True)]
    )
    hidden = " Consoles and PCI functions need --subsystem." * (len(shown) < len(devices))
    print_line(f"`devherd devices DEVICE` shows all that can be matched.{hidden}", DIM)


def _access(device: dict[str, Any]) -> dict[str, str]:
    """The number comes first, as that is what a pod's securityContext takes."""
    if not device.get("mode"):
        return dict.fromkeys(_ACCESS, "")
    numbers = {"owner": device["uid"], "group": device["gid"]}
    named = {key: f"{n}({device[key]})" if device[key] else str(n) for key, n in numbers.items()}
    return {**named, "mode": device["mode"]}


def _is_clutter(device: dict[str, Any]) -> bool:
    return device["subsystem"] == "pci" or bool(_CONSOLE.fullmatch(device["name"]))


def _show(described: dict[str, Any], keys: list[str]) -> None:
    offered = " ".join(described["resources"]) or "in no resource"
    print_line(f"{described['node'] or described['name']}: {offered}", BOLD)
    rows = [[key, described[key]] for key in keys if described[key]]
    rows += [["link", link] for link in described["links"]]
    for family in ("properties", "attributes"):
        rows += [[f"{family}.{key}", value] for key, value in described[family].items()]
    if described.get("mode"):
        print_line(", ".join(f"{k} {v}" for k, v in _access(described).items()), indent=2)
    print_table(("KEY", "VALUE"), rows, indent=2)
