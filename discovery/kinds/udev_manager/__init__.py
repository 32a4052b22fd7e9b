"""udev-manager's lists."""

from discovery.kinds.kind import ONE_PER_ENTRY, Kind

KIND = Kind(
    keys={
        "partitions": None,
        "batchPartitions": ONE_PER_ENTRY,
        "networkBandwidth": None,
        "networkRdma": None,
        "numaAffinity": ONE_PER_ENTRY,
    },
    section=f"{__name__}.config:UdevManagerConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
)
