"""k8s-rdma-shared-dev-plugin's `configList`."""

from discovery.kinds.kind import ONE_PER_ENTRY, Kind

KIND = Kind(
    keys={"configList": ONE_PER_ENTRY},
    section=f"{__name__}.config:RdmaSharedConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
    needs_domain=False,
)
