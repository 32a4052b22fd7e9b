"""Writes the chart's values.schema.json, which holds the config's own schema, into a folder."""

import json
import sys
from pathlib import Path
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
_PATH_OR_EMPTY: Schema = {"type": "string", "pattern": '^(/[^"\\\\]*)?$'}
_OF_A_MANIFEST = ("apiVersion", "kind", "metadata", "spec", "data", "status")


def _section(**properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _text_only(node: Any) -> Any:
    """Helm has turned 0403 into 259 before devherd could read it as text."""
    if isinstance(node, dict):
        return {key: _text_only(value) for key, value in node.items() if key != "description"}
    if node == ["string", "number", "boolean"]:
        return "string"
    return [_text_only(each) for each in node] if isinstance(node, list) else node


def values_schema() -> tuple[Schema, list[str]]:
    """With the keys of a config that it lets through, for the templates to explain."""
    config = _text_only(config_schema())
    dialect, definitions = config.pop("$schema"), config.pop("$defs")
    values = _section(
        config={**config, "type": ["object", "string", "null"]},
        configText=_TEXT,
        existingConfigMap=_TEXT,
        existingConfigMapKey=_TEXT,
        fullnameOverride={"type": "string", "pattern": "^([a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?)?$"},
        commonLabels=_LABELS,
        checkConfig=_SWITCH,
        image=_section(
            repository={"type": "string", "minLength": 1},
            tag=_TEXT,
            digest={"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"},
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
            monitorMig=_SWITCH,
            mpsDirectory=_PATH_OR_EMPTY,
            cdiSpecDirectory=_PATH_OR_EMPTY,
        ),
        podMonitor=_section(
            enabled=_SWITCH,
            interval={"type": "string", "pattern": "^([0-9]+(ms|s|m|h))+$"},
            labels=_LABELS,
        ),
        alertRules=_section(enabled=_SWITCH, labels=_LABELS),
        dashboard=_section(enabled=_SWITCH, labels=_LABELS, namespace=_TEXT),
        nodeFeatureDiscovery=_section(enabled=_SWITCH, directory=_PATH),
        resources={"type": ["object", "array", "null"]},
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
    top, gpus = values["properties"], values["properties"]["gpus"]["properties"]
    of_top = {*config["properties"], "device", *_OF_A_MANIFEST} - top.keys()
    of_gpus = definitions["Gpus"]["properties"].keys() - gpus.keys()
    top |= {key: {} for key in sorted(of_top)}
    gpus |= {key: {} for key in sorted(of_gpus)}
    keys = [*sorted(of_top), *(f"gpus.{key}" for key in sorted(of_gpus))]
    return {"$schema": dialect, **values, "$defs": definitions}, keys


if __name__ == "__main__":
    schema, config_keys = values_schema()
    Path(sys.argv[1], "values.schema.json").write_text(json.dumps(schema, indent=1) + "\n")
    Path(sys.argv[1], "config-keys.txt").write_text("".join(f"{key}\n" for key in config_keys))
