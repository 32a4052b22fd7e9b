"""devherd's own `resources`."""

from discovery.kinds.kind import ONE_PER_ENTRY, Kind

KIND = Kind(
    keys={"resources": ONE_PER_ENTRY},
    section=f"{__name__}.config:NativeConfig",
    rules=f"{__name__}.rules:rules",
)
