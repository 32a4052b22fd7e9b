"""The little that we keep of a pod. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, NamedTuple, Self

from plugins.cluster.client import Object


class Container(NamedTuple):
    name: str
    started_at: float  # Unix time, cut to the second; 0 if it has never run
    is_running: bool
    has_finished: bool  # for good, as an init container does


@dataclass(frozen=True)
class Subject:
    """What an Event can be about, beside the Node."""

    kind: ClassVar[str]
    namespace: str
    name: str
    uid: str

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"


class VolumeClaim(Subject):
    kind = "PersistentVolumeClaim"


@dataclass(frozen=True)
class Pod(Subject):
    kind = "Pod"
    created_at: float = 0.0  # Unix time
    has_controller: bool = False  # which would make another
    is_static: bool = False  # The object only mirrors it, and has another UID.
    is_deleted: bool = False
    has_ended: bool = False
    admission_error: str = ""
    containers: tuple[Container, ...] = ()
    claims: tuple[str, ...] = ()  # names
    volume_claims: tuple[str, ...] = ()  # namespace/name
    # A claim's name, with the path of a read-only volume in a container that has the claim.
    read_only_paths: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, found: Object) -> Self:
        metadata, spec, status = found["metadata"], found.get("spec", {}), found.get("status", {})
        is_static = "kubernetes.io/config.mirror" in (metadata.get("annotations") or ())
        is_owned = any(each.get("controller") for each in metadata.get("ownerReferences") or ())
        is_rejected = (status.get("phase"), status.get("reason")) == _REJECTED
        claims = (
            *(spec.get("resourceClaims") or ()),
            *(status.get("resourceClaimStatuses") or ()),
            status.get("extendedResourceClaimStatus") or {},
        )
        return cls(
            metadata["namespace"],
            metadata["name"],
            metadata["uid"],
            _unix_time(metadata.get("creationTimestamp")),
            has_controller=is_owned and not is_static,
            is_static=is_static,
            is_deleted="deletionTimestamp" in metadata,
            has_ended=status.get("phase") in ("Succeeded", "Failed"),
            admission_error=status.get("message", "") if is_rejected else "",
            containers=(
                *(_container(c, is_init=True) for c in status.get("initContainerStatuses") or ()),
                *(_container(c, is_init=False) for c in status.get("containerStatuses") or ()),
            ),
            claims=tuple(filter(None, (each.get("resourceClaimName") for each in claims))),
            volume_claims=tuple(_volume_claims(metadata, spec)),
            read_only_paths=tuple(_read_only_paths(spec, status)),
        )

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def is_live(self) -> bool:
        return not (self.is_deleted or self.has_ended)


_REJECTED = "Failed", "UnexpectedAdmissionError"
_ALWAYS_READ_ONLY = ("configMap", "secret", "downwardAPI", "projected", "image")


def _volume_claims(metadata: Object, spec: Object) -> Iterator[str]:
    for volume in spec.get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            yield f"{metadata['namespace']}/{claim['claimName']}"
        elif "ephemeral" in volume:
            yield f"{metadata['namespace']}/{metadata['name']}-{volume['name']}"


def _read_only_paths(spec: Object, status: Object) -> Iterator[tuple[str, str]]:
    read_only = {each["name"] for each in spec.get("volumes") or () if _is_read_only(each)}
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        for claim in filter(None, _claims_of(container, spec, status)):
            for mount in container.get("volumeMounts") or ():
                if mount.get("readOnly") or mount["name"] in read_only:
                    yield claim, mount["mountPath"]


def _is_read_only(volume: Object) -> bool:
    sources = ((kind, each) for kind, each in volume.items() if isinstance(each, dict))
    return any(kind in _ALWAYS_READ_ONLY or each.get("readOnly") for kind, each in sources)


def _claims_of(container: Object, spec: Object, status: Object) -> Iterator[str | None]:
    named = {each["name"] for each in (container.get("resources") or {}).get("claims") or ()}
    for each in (*(spec.get("resourceClaims") or ()), *(status.get("resourceClaimStatuses") or ())):
        if each.get("name") in named:
            yield each.get("resourceClaimName")
    extended = status.get("extendedResourceClaimStatus") or {}
    for each in extended.get("requestMappings") or ():
        if each["containerName"] == container["name"]:
            yield extended.get("resourceClaimName")


def _container(status: Object, *, is_init: bool) -> Container:
    state, last = status.get("state") or {}, status.get("lastState") or {}
    run = state.get("running") or state.get("terminated") or last.get("terminated") or {}
    is_done = is_init and (state.get("terminated") or {}).get("exitCode") == 0
    return Container(status["name"], _unix_time(run.get("startedAt")), "running" in state, is_done)


def _unix_time(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0
