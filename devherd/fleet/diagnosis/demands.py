"""What a pod asks for: limits, DRA claims and PersistentVolumeClaims."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from devherd.fleet.kubectl import Object

_QUANTITY = re.compile(r"(\d*\.?\d+(?:[eE][+-]?\d+)?)(?:(m)|([kKMGTPE])(i?))?")


def amount(quantity: str | int) -> int:
    """Of a quantity that the API server has accepted. It writes 1000 as "1k"."""
    if not (found := _QUANTITY.fullmatch(str(quantity))):
        return 0
    power = "KMGTPE".index(found[3].upper()) + 1 if found[3] else -1 if found[2] else 0
    return int(Decimal(found[1]) * Decimal(1024 if found[4] else 1000) ** power)


def is_extended(resource: str) -> bool:
    domain, slash, _ = resource.partition("/")
    return bool(slash) and not domain.endswith("kubernetes.io")


def title_of(found: Object) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"


def limits_of(pod: Object) -> Counter[str]:
    """As the scheduler adds them up: an init container hands its devices on, a sidecar does not."""
    running, peak = Counter[str](), Counter[str]()
    for container in pod["spec"].get("initContainers") or ():
        peak |= running + _limits(container)
        if container.get("restartPolicy") == "Always":
            running += _limits(container)
    return peak | sum(map(_limits, pod["spec"]["containers"]), running)


def _limits(container: Object) -> Counter[str]:
    limits = (container.get("resources") or {}).get("limits") or {}
    return Counter({name: amount(count) for name, count in limits.items() if is_extended(name)})


def claim_names(pod: Object) -> Iterator[tuple[Object, str | None]]:
    """Each entry of `resourceClaims`, and its claim's name once a template has given it one."""
    statuses = pod["status"].get("resourceClaimStatuses") or ()
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    for entry in pod["spec"].get("resourceClaims") or ():
        yield entry, entry.get("resourceClaimName") or made.get(entry["name"])


def volume_claim_names(pod: Object) -> Iterator[str]:
    for volume in pod["spec"].get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            yield claim["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"


@dataclass(frozen=True)
class Request:
    """For devices of one class, in a ResourceClaim."""

    name: str  # as an allocation has it
    device_class: str
    count: int
    selectors: tuple[str, ...]


def requests_of(claim: Object) -> Iterator[list[Request]]:
    """For each request, the alternatives of which one is enough."""
    for request in claim["spec"].get("devices", {}).get("requests") or ():
        name = request["name"]
        if alternatives := request.get("firstAvailable"):
            yield [_request(f"{name}/{each['name']}", each) for each in alternatives]
        else:
            yield [_request(name, request.get("exactly", request))]  # v1beta1 has no `exactly`.


def _request(name: str, fields: Object) -> Request:
    selectors = (each["cel"]["expression"] for each in fields.get("selectors") or ())
    return Request(name, fields["deviceClassName"], fields.get("count") or 1, tuple(selectors))
