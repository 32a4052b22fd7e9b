"""The file in which a container reads the attributes of a request's devices. No I/O.

Its path and its content are Kubernetes' (KEP-5304). KubeVirt learns from it what to pass through.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chassis.names import MAX_NAME, dns_name
from chassis.settings import Settings
from chassis.state.claims import ClaimedDevice, PreparedClaim
from plugins.dra.devices import OfferedDevice, typed_attributes

_INSIDE = "/var/run/kubernetes.io/dra-device-attributes"
_GROUP = "metadata.resource.k8s.io"
_SUFFIX = "-metadata.json"


def prefix_of(driver: str, uid: str | None = None) -> str:
    """Of the files of a driver, or of one claim. The kubelet passes over a name with this dot."""
    return f".{driver}_" if uid is None else f".{driver}_{dns_name(uid, MAX_NAME)}_"


def is_metadata(path: Path) -> bool:
    return path.name.startswith(".") and path.name.endswith(_SUFFIX)


def host_path(claim: PreparedClaim, request: str, settings: Settings) -> Path:
    """Of the directories that we write to, only this one must have the same path on the host."""
    name = prefix_of(claim.driver, claim.uid) + dns_name(request, MAX_NAME) + _SUFFIX
    return settings.plugin_registry / name


def mount_of(claim: PreparedClaim, request: str, settings: Settings) -> dict[str, Any]:
    folder = f"resourceclaims/{claim.name}"
    if claim.pod_claim:
        folder = f"resourceclaimtemplates/{claim.pod_claim}"
    return {
        "hostPath": str(host_path(claim, request, settings)),
        "containerPath": f"{_INSIDE}/{folder}/{request}/{claim.driver}{_SUFFIX}",
        "options": ["bind", "ro", "nosuid", "nodev", "noexec"],
    }


def is_covered_by(read_only_path: str) -> bool:
    """Below a read-only mount the runtime cannot make a mount point, and starts no container."""
    places = Path(_INSIDE), Path(_INSIDE.removeprefix("/var"))  # In most images they are one.
    return any(place.is_relative_to(read_only_path) for place in places)


def content_of(
    claim: PreparedClaim, request: str, usable: Mapping[ClaimedDevice, OfferedDevice], pool: str
) -> bytes:
    """At generation 1. A device that is not usable has no attributes: they may be another's."""
    claimed = [device for device in claim.devices if device.request == request]
    devices = [
        {"driver": claim.driver, "pool": pool, "name": device.name}
        | ({"attributes": typed_attributes(usable[device])} if device in usable else {})
        for device in claimed
    ]
    names = {"name": claim.name, "namespace": claim.namespace, "uid": claim.uid}
    # A reader takes the first version that it knows. KubeVirt knows only the second, and finds no
    # request there that has the name of its subrequest in it.
    versions = {
        "v1beta1": "/".join(filter(None, (request, claimed[0].subrequest))),
        "v1alpha1": request,
    }
    objects = (
        {
            "apiVersion": f"{_GROUP}/{version}",
            "kind": "DeviceMetadata",
            "metadata": {**names, "generation": 1},
            **({"podClaimName": claim.pod_claim} if claim.pod_claim else {}),
            "requests": [{"name": name, "devices": devices}],
        }
        for version, name in versions.items()
    )
    return "".join(f"{json.dumps(each)}\n" for each in objects).encode()
