"""sriov-network-device-plugin's `resourceList`."""

from chassis.settings import Settings
from discovery.config.document import Value, value_of, with_value
from discovery.config.problems import Position
from discovery.kinds.kind import ONE_PER_ENTRY, Kind

_KEY = "resourceList"


def _with_flags(document: Value, settings: Settings | None) -> Value:
    if not (settings and settings.resource_prefix and value_of(document, _KEY)):
        return document
    prefix = Value(settings.resource_prefix, Position("--resource-prefix"))
    return with_value(document, "resourcePrefix", prefix)


KIND = Kind(
    keys={_KEY: ONE_PER_ENTRY},
    section=f"{__name__}.config:SriovConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
    needs_domain=False,
    adapt=_with_flags,
)
