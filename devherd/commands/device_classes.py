"""`devherd device-classes`: a DeviceClass for each of a config's DRA resources.

It looks at no device, so it gives the same anywhere.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from chassis.errors import UserError
from chassis.names import Api, class_name
from chassis.settings import Settings
from discovery.config.setup import read_setup
from discovery.rules.ruleset import RuleSet
from plugins.dra import API_GROUP, EXTENDED_NAME_ANNOTATION
from plugins.dra.devices import attribute_text


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    config = read_setup(vars(arguments)).loaded.config
    rules = RuleSet.of(config)
    if not rules.dra_driver:
        raise UserError("the config offers nothing through DRA; add 'api: dra' to a resource")
    classes = list(device_classes(rules, config.extended_resources, arguments.api_version))
    print(yaml.safe_dump_all(classes, sort_keys=False, width=1000), end="")
    return 0


def device_classes(
    rules: RuleSet, listed: Sequence[str], api_version: str
) -> Iterator[dict[str, Any]]:
    """One for each family, and one for each of the `listed` names that devices give."""
    driver, ours = json.dumps(rules.dra_driver), [r for r in rules.rules if r.policy.api is Api.DRA]
    selected_by = dict.fromkeys(rules.families(Api.DRA), "family")
    for name in listed:
        if not any(rule.covers(name) for rule in ours):
            raise UserError(f"extendedResources has {name}, which no entry with 'api: dra' gives")
        selected_by.setdefault(name, "resource")
    for name, attribute in selected_by.items():
        test = f"device.attributes[{driver}].{attribute} == {json.dumps(attribute_text(name))}"
        metadata: dict[str, Any] = {"name": class_name(name)}
        spec: dict[str, Any] = {
            "selectors": [{"cel": {"expression": f"device.driver == {driver} && {test}"}}]
        }
        # The field came with v1, and kubectl refuses one that the API server does not know.
        if "*" not in name and api_version == "v1":
            metadata["annotations"] = {EXTENDED_NAME_ANNOTATION: name}
            spec["extendedResourceName"] = name
        kind = {"apiVersion": f"{API_GROUP}/{api_version}", "kind": "DeviceClass"}
        yield {**kind, "metadata": metadata, "spec": spec}
