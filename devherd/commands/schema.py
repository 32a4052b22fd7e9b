"""`devherd schema`: the config's JSON Schema, from the models that check it."""

import argparse
import json
from typing import Any

from chassis.settings import Settings
from discovery.config.loading import config_model


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    print(json.dumps(config_schema(), indent=1))
    return 0


def config_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_as_people_write(config_model().model_json_schema()),
        "title": "devherd config",
        "patternProperties": {"^(x-|\\.)": {"description": "A place for YAML anchors."}},
    }


def _as_people_write(node: Any) -> Any:
    """We read 0403 as text and Mount as mount, where an editor's YAML would not."""
    if isinstance(node, list):
        return [_as_people_write(each) for each in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _as_people_write(value) for key, value in node.items() if key != "title"}
    if isinstance(schema.get("default"), float):  # A duration, which is written with its unit.
        schema["default"] = f"{schema['default']:g}s"
    elif "enum" in schema:
        spellings = (case(word) for word in schema["enum"] for case in (str, str.title, str.upper))
        schema["enum"] = list(dict.fromkeys(spellings))
    elif schema.get("type") == "string":
        schema["type"] = ["string", "number", "boolean"]
    return schema
