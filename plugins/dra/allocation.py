"""What the API server says that a claim has been given."""

import re
from dataclasses import replace
from typing import NamedTuple

from chassis.state.claims import PreparedClaim
from plugins.cluster.client import Object
from plugins.dra.api import Api
from plugins.hand_over import Refusal

_POD_CLAIM = "resource.kubernetes.io/pod-claim-name"
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class Allocation(NamedTuple):
    results: list[Object]  # those of our driver
    pods: tuple[str, ...]  # UIDs
    has_parameters: bool  # for our driver, in the claim or in its class
    pod_claim: str

    def is_that_of(self, known: PreparedClaim) -> bool:
        allocated = {(request_of(result), result["device"]) for result in self.results}
        return allocated == {(device.request, device.name) for device in known.devices}

    def completed(self, known: PreparedClaim) -> PreparedClaim:
        """With what its metadata files need. `is_that_of(known)` must hold."""
        chosen = {request_of(each): each["request"].partition("/")[2] for each in self.results}
        devices = (replace(each, subrequest=chosen[each.request]) for each in known.devices)
        return replace(known, devices=tuple(devices), pod_claim=self.pod_claim)


def request_of(result: Object) -> str:
    """A container names a request, never one of its alternatives."""
    return str(result["request"]).partition("/")[0]


async def fetch_allocation(
    api: Api, driver: str, namespace: str, name: str, uid: str
) -> Allocation:
    """Raises Refusal or ApiFailure."""
    found = await api.claim(driver, namespace, name)
    if found is None or found["metadata"]["uid"] != uid:
        raise Refusal(f"claim {namespace}/{name} was deleted or replaced; recreate the pod")
    if not (allocation := (found.get("status") or {}).get("allocation")):
        raise Refusal(f"claim {namespace}/{name} is not allocated; recreate the pod")
    devices = allocation.get("devices") or {}
    results = [each for each in devices.get("results") or () if each["driver"] == driver]
    opaque = (each.get("opaque") or {} for each in devices.get("config") or ())
    has_parameters = any(each.get("driver") == driver for each in opaque)
    pods = (each["uid"] for each in found["status"].get("reservedFor") or ())
    return Allocation(results, tuple(pods), has_parameters, _pod_claim_of(found))


def _pod_claim_of(claim: Object) -> str:
    """It becomes part of a mount's path, and whoever makes a claim can write anything there."""
    name = (claim["metadata"].get("annotations") or {}).get(_POD_CLAIM, "")
    return name if _DNS_LABEL.fullmatch(name) else ""
