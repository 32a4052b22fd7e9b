"""PersistentVolumes as the API server has them: the little that we keep, and ours. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from chassis.state.volumes import MOVED_TO, Volume, path_of
from plugins.cluster.client import Object
from protos.bus_pb2 import WantedVolume

PATH = "/api/v1/persistentvolumes"
# The scheduler and the kubelet ignore a volume's matchFields, so it cannot name its Node.
HOSTNAME = "kubernetes.io/hostname"
_MANAGED_BY = "app.kubernetes.io/managed-by"
_OUR_PREFIX = "devherd/"
_ONCE_BOUND = "pv.kubernetes.io/bound-by-controller"
# The API server writes 1000 as "1k", and a number without a suffix stays decimal.
_QUANTITY = re.compile(r"(\d+)([kMGTPE]?)")


@dataclass(frozen=True)
class SeenVolume:
    """One whose path may lead to a disk."""

    volume: Volume
    version: str
    is_deleted: bool
    instance: str  # that has made it
    storage_class: str
    size: int
    labels: Mapping[str, str]  # our own
    terms: list[Object] | None  # of its node affinity; None for any node

    @classmethod
    def of(cls, found: Object) -> Self | None:
        metadata, spec = found["metadata"], found.get("spec") or {}
        path = (spec.get("local") or spec.get("hostPath") or {}).get("path", "")
        if not path or ("hostPath" in spec and not path.startswith("/dev/")):
            return None
        labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
        claim = spec.get("claimRef") or {}
        identity = notes.get("devherd/identity") if labels.get(_MANAGED_BY) == "devherd" else None
        volume = Volume(
            metadata["name"],
            path,
            metadata["uid"],
            identity=(identity, notes.get("devherd/place", "")) if identity else None,
            udev_link=notes.get("devherd/udev-link", "") if identity else "",
            moved_to=notes.get(MOVED_TO, "") if identity else "",
            resource=notes.get("devherd/resource", ""),
            device=notes.get("devherd/device", ""),
            phase=(found.get("status") or {}).get("phase", "Pending"),
            claim=f"{claim.get('namespace')}/{claim.get('name')}" if claim else "",
            claim_uid=claim.get("uid", ""),
            was_bound=bool(claim) or _ONCE_BOUND in notes,
        )
        return cls(
            volume,
            metadata["resourceVersion"],
            "deletionTimestamp" in metadata,
            notes.get("devherd/instance", ""),
            spec.get("storageClassName", ""),
            _bytes_in((spec.get("capacity") or {}).get("storage", "")),
            {key: value for key, value in labels.items() if key.startswith(_OUR_PREFIX)},
            ((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms"),
        )

    def is_on(self, node: str, labels: Mapping[str, str]) -> bool:
        def holds(term: Object) -> bool:
            subjects = {"matchExpressions": labels, "matchFields": {"metadata.name": node}}
            return all(
                _holds(each, values)
                for key, values in subjects.items()
                for each in term.get(key, ())
            )

        return self.terms is None or any(map(holds, self.terms))

    @property
    def node(self) -> str:
        """Of one that devherd has made."""
        expressions = (
            each for term in self.terms or () for each in term.get("matchExpressions", ())
        )
        return next((value for each in expressions for value in each.get("values", ())), "unknown")

    def is_as(self, wanted: WantedVolume) -> bool:
        return (
            self.volume.udev_link in wanted.links
            and self.volume.identity == (wanted.identity, wanted.place)
            and (self.volume.resource, self.storage_class)
            == (wanted.resource, wanted.storage_class)
            and self.size == wanted.size
            and all(self.labels.get(key) == value for key, value in wanted.labels.items())
        )


def _holds(requirement: Object, values: Mapping[str, str]) -> bool:
    value, wanted = values.get(requirement["key"]), requirement.get("values") or ()
    match requirement["operator"]:
        case "In":
            return value in wanted
        case "NotIn":
            return value not in wanted
        case "DoesNotExist":
            return value is None
    return value is not None  # For Gt and Lt this errs toward keeping a disk from pods.


def _bytes_in(quantity: str) -> int:
    found = _QUANTITY.fullmatch(quantity)
    return int(found[1]) * int(1000 ** " kMGTPE".index(found[2] or " ")) if found else 0


def reservation(wanted: WantedVolume) -> Volume:
    return Volume(
        wanted.name,
        path_of(wanted.name),
        identity=(wanted.identity, wanted.place),
        udev_link=wanted.links[0],
        resource=wanted.resource,
        device=wanted.device,
        is_ours=True,
    )


def manifest(wanted: WantedVolume, hostname: str, instance: str) -> Object:
    here = {"key": HOSTNAME, "operator": "In", "values": [hostname]}
    notes = {key: getattr(wanted, key) for key in ("resource", "identity", "place", "device")}
    notes |= {"instance": instance, "udev-link": wanted.links[0]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {
            "name": wanted.name,
            "labels": {_MANAGED_BY: "devherd", HOSTNAME: hostname, **wanted.labels},
            "annotations": {_OUR_PREFIX + key: value for key, value in notes.items() if value},
        },
        "spec": {
            "storageClassName": wanted.storage_class,
            "volumeMode": "Block",
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "capacity": {"storage": str(wanted.size)},
            "local": {"path": path_of(wanted.name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        },
    }
