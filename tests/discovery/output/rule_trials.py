"""Prints a rule for every device of a test bed, and tries each there and on a later bed.

Run as a script under umockdev, since a `devherd` command for each would take minutes. It takes
pairs of beds as arguments, and prints one line of JSON for each pair.
"""

import json
import os
import sys
from pathlib import Path

from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory
from discovery.config.loading import load_config
from discovery.config.source import ConfigText
from discovery.hardware.records import RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.hardware.view import Needs
from discovery.output.device_lists import answer_devices
from discovery.output.node_view import EVERYTHING, NodeView, read_all_devices
from discovery.pipeline import Pipeline
from discovery.rules.ruleset import RuleSet

CONTEXT = open_context()


def printed_rules(bed):
    os.environ["UMOCKDEV_DIR"] = bed
    view = NodeView(read_all_devices(CONTEXT, Needs(), RecordOwners({})), {})
    names = [each.node or each.name for each in view.devices if each.subsystem != "pci"]
    return {name: answer_devices(view, name, None)["yaml"] for name in names}


def tried(bed, loaded):
    os.environ["UMOCKDEV_DIR"] = bed
    rules = {name: RuleSet.of(each.config, allow_host_use=True) for name, each in loaded.items()}
    scanner, needs = Scanner(UdevReader(CONTEXT, RecordOwners({})), Path(bed)), EVERYTHING
    for each in rules.values():
        needs |= each.needs
    scanner.adopt(needs)
    scanner.scan_once()
    results = {}
    for name, each in rules.items():
        pipeline = Pipeline(each, Memory(), forget_after=0)
        decision = pipeline.turn(scanner.hardware, None, Holders(asked_at=float("inf")), 0)
        units = [
            {
                "ids": list(unit.ids),
                "nodes": {os.path.realpath(n.host_path): n.container_path for n in unit.nodes},
            }
            for listing in decision.listings.values()
            for unit in listing.units
        ]
        warnings = [*loaded[name].warnings, *pipeline.notices]
        results[name] = {"units": units, "warnings": list(map(str, warnings))}
    return results


if __name__ == "__main__":
    for before, after in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        texts = printed_rules(before)
        configs = {name: load_config(ConfigText(name, text)) for name, text in texts.items()}
        print(json.dumps([texts, tried(before, configs), tried(after, configs)]))
