"""Which pods hold which IDs."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

# An Allocate that was answered just before a withdrawal shows at the kubelet a moment later.
ADMISSION_GRACE = 0.25


@dataclass(frozen=True)
class Holders:
    asked_at: float
    pods: Mapping[str, Mapping[str, Set[str]]] = field(default_factory=dict)  # by resource and ID
    # The IDs that the kubelet takes to be Healthy, by resource.
    on_offer: Mapping[str, Set[str]] = field(default_factory=dict)

    def of(self, resource: str, ids: Iterable[str]) -> list[str]:
        by_id = self.pods.get(resource)
        if not by_id:
            return []
        return sorted({pod for device_id in ids for pod in by_id.get(device_id, ())})

    def show_free(self, resource: str, ids: Iterable[str], withdrawn_at: float) -> bool:
        """Whether this reading proves that nobody holds IDs that were withdrawn at that time."""
        return self.asked_at >= withdrawn_at + ADMISSION_GRACE and not self.of(resource, ids)
