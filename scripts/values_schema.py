"""Prints the chart's values.schema.json, which holds the config's own schema."""

import json
from typing import Any

from chassis.settings import ISOLATIONS, LOG_LEVELS
from devherd.commands.schema import config_schema
from plugins.dra import API_VERSIONS

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_SWITCH: Schema = {"type": "boolean"}
_MAPPING: Schema = {"type": ["object", "null"]}
_LABELS: Schema = {**_MAPPING, "additionalProperties": _TEXT}
_OBJECTS: Schema = {"type": ["array", "null"], "items": {"type": "object"}}
_PATH: Schema = {"type": "string", "pattern": '^/[^"\\\\]*$'}


def _section(**properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _text_only(node: Any) -> Any:
    """Helm has turned 0403 into 259 before devherd could read it as text."""
    if isinstance(node, dict):
        return {key: _text_only(value) for key, value in node.items() if key != "description"}
    if node == ["string", "number", "boolean"]:
        return "string"
    return [_text_only(each) for each in node] if isinstance(node, list) else node


def values_schema() -> Schema:
    config = _text_only(config_schema())
    dialect, definitions = config.pop("$schema"), config.pop("$defs")
    values = _section(
        config=config,
        configText=_TEXT,
        checkConfig=_SWITCH,
        image=_section(
            repository={"type": "string", "minLength": 1},
            tag=_TEXT,
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
        ),
        imagePullSecrets=_OBJECTS,
        isolation={"enum": ["", *ISOLATIONS]},
        logLevel={"enum": ["", *LOG_LEVELS]},
        http=_section(
            port={"type": "integer", "minimum": 0, "maximum": 65535}, listenOnAllAddresses=_SWITCH
        ),
        kubelet=_section(root=_PATH, pluginDirectory=_PATH),
        stateRoot=_PATH,
        cluster=_section(enabled=_SWITCH, admissionPolicy=_SWITCH, evictions=_SWITCH),
        volumes=_section(storageClasses=_SWITCH),
        dra=_section(
            enabled=_SWITCH,
            cdiDirectory=_PATH,
            admissionPolicy=_SWITCH,
            deviceClasses=_SWITCH,
            apiVersion={"enum": ["", *API_VERSIONS]},
        ),
        gpus=_section(
            enabled=_SWITCH,
            runtimeClassName=_TEXT,
            libraryDirectory={"type": "string", "pattern": "^(/|$)"},
        ),
        podMonitor=_section(
            enabled=_SWITCH,
            interval={"type": "string", "pattern": "^([0-9]+(ms|s|m|h))+$"},
            labels=_LABELS,
        ),
        alertRules=_section(enabled=_SWITCH, labels=_LABELS),
        resources=_MAPPING,
        priorityClassName=_TEXT,
        tolerations=_OBJECTS,
        nodeSelector=_LABELS,
        affinity=_MAPPING,
        maxUnavailable={"type": ["integer", "string"], "minimum": 1, "pattern": "^[1-9][0-9]*%$"},
        podAnnotations=_LABELS,
        podLabels=_LABELS,
        securityContext=_MAPPING,
        extraVolumes=_OBJECTS,
        extraVolumeMounts=_OBJECTS,
        extraEnv=_OBJECTS,
        **{"global": _MAPPING},  # Helm adds it to a subchart's values.
    )
    return {"$schema": dialect, **values, "$defs": definitions}


if __name__ == "__main__":
    print(json.dumps(values_schema(), indent=1))
