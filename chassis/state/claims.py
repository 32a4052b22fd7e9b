"""The ResourceClaims that are prepared on this node: the driver writes them, discovery reads them.

Two overlapping instances share the file, so a writer holds the lock and reads it afresh.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from chassis.names import resource_fault
from chassis.state.file import StateFile, UnusableState

FILE_NAME = "claims.json"


@dataclass(frozen=True)
class ClaimedDevice:
    request: str
    name: str  # as in the ResourceSlice
    resource: str
    id: str
    identities: tuple[str, ...] = ()  # what the ID led to then. It may lead to nothing else
    serial: str = ""  # all that a record without identities tells of that
    hardware: tuple[str, ...] = ()  # 0.1.0 had this in place of identities, and needs the key
    admin: bool = False  # for monitoring, beside whoever has the device
    subrequest: str = ""  # which of the request's alternatives it met

    def __post_init__(self) -> None:
        if resource_fault(self.resource):
            raise ValueError("a resource name is invalid")

    @property
    def title(self) -> str:
        return f"device {self.id!r} of {self.resource}"


@dataclass(frozen=True)
class PreparedClaim:
    driver: str
    uid: str
    namespace: str
    name: str
    devices: tuple[ClaimedDevice, ...]
    pods: tuple[str, ...] = ()  # the UIDs of those that it was reserved for
    # What its pod calls it, if it came from a template. None if an earlier release wrote this.
    pod_claim: str | None = None
    has_read_only_run: bool = False  # in one of its containers, so no metadata file can be mounted

    @property
    def owners(self) -> tuple[str, ...]:
        return self.pods or (self.uid,)

    @property
    def ids(self) -> dict[str, tuple[str, ...]]:
        """By resource."""
        return {
            resource: tuple(sorted({each.id for each in self.devices if each.resource == resource}))
            for resource in sorted({each.resource for each in self.devices})
        }

    @property
    def key(self) -> tuple[str, str]:
        return self.driver, self.uid

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"


Claims = Mapping[tuple[str, str], PreparedClaim]  # by key


@dataclass(frozen=True)
class StoredClaims:
    claims: list[PreparedClaim]


def claims_file(state_dir: Path) -> StateFile[StoredClaims]:
    return StateFile(state_dir / FILE_NAME, StoredClaims, format=1)


def read_claims(state_dir: Path, *, or_copy: bool = True) -> Claims | None:
    """None if there is no file. Raises UnusableState."""
    file = claims_file(state_dir)
    try:
        stored = file.read() or (file.read_copy() if or_copy else None)
    except OSError as error:
        raise UnusableState(f"{state_dir / FILE_NAME}: {error.strerror}") from error
    return None if stored is None else {claim.key: claim for claim in stored.claims}
