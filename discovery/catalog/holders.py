"""Which pods and claims hold which IDs."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field

from discovery.hardware.footprints import Footprint

# An Allocate that was answered just before a withdrawal shows at the kubelet a moment later.
ADMISSION_GRACE = 0.25

_ByResourceAndId = Mapping[str, Mapping[str, Set[str]]]


@dataclass(frozen=True)
class Holders:
    asked_at: float
    pods: _ByResourceAndId = field(default_factory=dict)  # through the device-plugin API
    # The IDs that the kubelet takes to be Healthy, by resource.
    on_offer: Mapping[str, Set[str]] = field(default_factory=dict)
    claims: _ByResourceAndId = field(default_factory=dict)  # through DRA
    uids: _ByResourceAndId = field(default_factory=dict)  # of the pods, through either API
    # By resource and IDs: what a claim's record names, or what the kubelet's stored answer led to
    # when we first saw it.
    reached: Mapping[str, Mapping[frozenset[str], Footprint]] = field(default_factory=dict)
    through_cdi: Set[str] = frozenset()  # resources of which some stored answer names our spec

    def of(self, resource: str, ids: Collection[str]) -> list[str]:
        return self.through(resource, ids, dra=False) + self.through(resource, ids, dra=True)

    def held_of(self, resource: str, ids: Collection[str]) -> list[str]:
        pods, claims = self.pods.get(resource, {}), self.claims.get(resource, {})
        return [each for each in ids if each in pods or each in claims] if pods or claims else []

    def owners_of(self, resource: str, ids: Collection[str]) -> frozenset[str]:
        """The same for a pod through either API: its UID, or its name until we know that."""
        uids, held = self.uids.get(resource, {}), self.held_of(resource, ids)
        return frozenset(
            pod for each in held for pod in uids.get(each) or self.of(resource, [each])
        )

    def through(self, resource: str, ids: Collection[str], *, dra: bool) -> list[str]:
        by_id = (self.claims if dra else self.pods).get(resource)
        if not by_id:
            return []
        return sorted({holder for device_id in ids for holder in by_id.get(device_id, ())})

    def is_later_than(self, withdrawn_at: float) -> bool:
        """Whether this reading has every holder of what was withdrawn at that time."""
        return self.asked_at >= withdrawn_at + ADMISSION_GRACE

    def show_free(self, resource: str, ids: Collection[str], withdrawn_at: float) -> bool:
        return self.is_later_than(withdrawn_at) and not self.of(resource, ids)
