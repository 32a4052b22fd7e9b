"""generic-device-plugin's `devices`."""

import os
from dataclasses import replace

from chassis.settings import Settings
from discovery.config.document import Value, entries_of, parse, value_of, with_value
from discovery.config.problems import Position
from discovery.config.source import ConfigText
from discovery.kinds.kind import ONE_PER_ENTRY, Kind


def _with_flags(document: Value, settings: Settings | None) -> Value:
    """It takes --device flags and $DOMAIN, and the flag's name as a key in its file."""
    flags = settings.device if settings else ()
    if not document.is_mapping and not (flags and document.data is None):
        return document
    entries = [
        replace(entry, key="devices") if entry.key.lower() == "device" else entry
        for entry in entries_of(document)
    ]
    document = replace(document, data=entries, is_mapping=True)
    if devices := [parse(ConfigText(f"--device #{n}", flag)) for n, flag in enumerate(flags, 1)]:
        document = with_value(document, "devices", Value(devices, Position("--device")))
    if settings and (domain := os.environ.get("DOMAIN")) and value_of(document, "devices"):
        document = with_value(document, "domain", Value(domain, Position("$DOMAIN")))
    return document


KIND = Kind(
    keys={"devices": ONE_PER_ENTRY},
    section=f"{__name__}.config:GenericConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
    needs_domain=False,
    adapt=_with_flags,
)
