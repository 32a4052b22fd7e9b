"""`devherd device-classes`: a DeviceClass for each of a config's DRA resources.

It looks at no device, so it gives the same anywhere.
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import yaml

from chassis.errors import UserError
from chassis.names import dns_name
from chassis.settings import Settings
from discovery.config.setup import read_setup
from discovery.rules.ruleset import RuleSet
from plugins.dra import API_GROUP
from plugins.dra.devices import attribute_text

_MOST_NAME = 253


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    rules = RuleSet.of(read_setup(vars(arguments)).loaded.config)
    if not rules.dra_driver:
        raise UserError("the config offers nothing through DRA; add 'api: dra' to a resource")
    classes = device_classes(rules, arguments.api_version)
    print(yaml.safe_dump_all(classes, sort_keys=False, width=1000), end="")
    return 0


def device_classes(rules: RuleSet, api_version: str) -> Iterator[dict[str, Any]]:
    driver = json.dumps(rules.dra_driver)
    families = (
        family for rule in rules.rules if rule.policy.through_dra for family in rule.families
    )
    for family in dict.fromkeys(families):
        test = f"device.attributes[{driver}].family == {json.dumps(attribute_text(family))}"
        yield {
            "apiVersion": f"{API_GROUP}/{api_version}",
            "kind": "DeviceClass",
            "metadata": {"name": class_name(family)},
            "spec": {
                "selectors": [{"cel": {"expression": f"device.driver == {driver} && {test}"}}]
            },
        }


def class_name(family: str) -> str:
    """example.com/zigbee gives zigbee.example.com, and example.com/part-* part-any."""
    domain, _, name = family.replace("*", "any").partition("/")
    return dns_name(f"{name}.{domain}", _MOST_NAME)
