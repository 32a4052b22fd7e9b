"""A config's document with the command line's part put in, before it is validated.

It needs YAML alone, so it works under a memory limit that is too small for the rest.
"""

import os
from dataclasses import replace

from chassis.settings import Settings
from discovery.config.document import Entry, Value, entries_of, items_of, parse
from discovery.config.problems import Position
from discovery.config.source import ConfigText

# Each entry of these gives one resource.
FIXED_LISTS = ("resources", "devices", "batchPartitions", "numaAffinity")
# These give as many as the hardware has labels or interfaces for.
OPEN_LISTS = ("partitions", "networkBandwidth", "networkRdma")
HOST_DEVICES = "permittedHostDevices"
GPUS = "gpus"
RULE_LISTS = (*FIXED_LISTS, *OPEN_LISTS, HOST_DEVICES, GPUS)


def outline(text: ConfigText, settings: Settings | None = None) -> Value:
    document = _out_of_kubevirt_resource(parse(text))
    if document.data is None and settings and settings.device:
        document = Value([], document.position, is_mapping=True)
    if not document.is_mapping:
        return document
    # generic-device-plugin's file takes the flag's name too.
    entries = [
        replace(entry, key="devices") if entry.key.lower() == "device" else entry
        for entry in entries_of(document)
    ]
    if settings and settings.device:
        flags = enumerate(settings.device, start=1)
        devices = [parse(ConfigText(f"--device #{number}", flag)) for number, flag in flags]
        entries = _overridden(entries, "devices", Value(devices, Position("--device")))
    if settings and settings.domain:
        entries = _overridden(entries, "domain", Value(settings.domain, Position("--domain")))
    elif settings and os.environ.get("DOMAIN") and _has(entries, "devices"):
        entries = _overridden(entries, "domain", Value(os.environ["DOMAIN"], Position("$DOMAIN")))
    return replace(document, data=entries)


def _out_of_kubevirt_resource(document: Value) -> Value:
    """The whole resource will do, as `kubectl get` prints it."""
    if (kind := value_of(document, "kind")) is None or kind.data != "KubeVirt":
        return document
    nothing = Value(None, document.position)
    configuration = value_of(value_of(document, "spec") or nothing, "configuration") or nothing
    return replace(document, data=[e for e in entries_of(configuration) if e.key == HOST_DEVICES])


def value_of(document: Value, key: str) -> Value | None:
    entries = entries_of(document)
    return next((entry.value for entry in entries if entry.key.lower() == key.lower()), None)


def count_fixed_resources(document: Value) -> int:
    """Those that need a device plugin."""
    host_devices = value_of(document, HOST_DEVICES)
    served = {
        str(name.data)
        for kind in (entries_of(host_devices) if host_devices else ())
        for entry in items_of(kind.value)
        if (name := value_of(entry, "resourceName"))
        if (flag := value_of(entry, "externalResourceProvider"))
        and str(flag.data).lower() == "true"
    }
    entries = (e for key in FIXED_LISTS if (v := value_of(document, key)) for e in items_of(v))
    plugins = sum(not _asks_for_dra(entry, document) for entry in entries)
    return plugins + (0 if host_devices and _asks_for_dra(host_devices, document) else len(served))


def has_dra(document: Value) -> bool:
    values = (value for key in RULE_LISTS if (value := value_of(document, key)))
    entries = (
        entry for each in values for entry in ([each] if each.is_mapping else items_of(each))
    )
    return any(_asks_for_dra(entry, document) for entry in entries)


def _asks_for_dra(entry: Value, document: Value) -> bool:
    given = (api.data for each in (entry, document) if (api := value_of(each, "api")) and api.data)
    return str(next(given, "")).lower() == "dra"


def has_gpus(document: Value) -> bool:
    return (gpus := value_of(document, GPUS)) is not None and gpus.is_mapping


def count_entries(document: Value, lists: tuple[str, ...]) -> int:
    return sum(len(items_of(value)) for key in lists if (value := value_of(document, key)))


def _has(entries: list[Entry], key: str) -> bool:
    return any(entry.key.lower() == key for entry in entries)


def _overridden(entries: list[Entry], key: str, value: Value) -> list[Entry]:
    others = [entry for entry in entries if entry.key.lower() != key]
    return [Entry(key, value.position, value), *others]
