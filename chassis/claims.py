"""The ResourceClaims that are prepared on this node: the driver writes them, discovery reads them.

Two overlapping instances share the file, so a writer holds the lock and reads it afresh.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chassis.names import resource_fault

FILE_NAME = "claims.json"
LOCK_NAME = "claims.lock"
FORMAT = 1


class UnreadableClaims(Exception):
    pass


class CorruptClaims(UnreadableClaims):
    """No release will ever read it, unlike one of a later format or behind an I/O error."""


@dataclass(frozen=True)
class ClaimedDevice:
    request: str
    name: str  # as in the ResourceSlice
    resource: str
    id: str
    identities: tuple[str, ...] = ()  # what the ID led to then. It may lead to nothing else
    serial: str = ""  # all that a record without identities tells of that
    hardware: tuple[
        str, ...
    ] = ()  # Format 1 needs the key. Discovery migrates what 0.1.0 put here.
    admin: bool = False  # for monitoring, beside whoever has the device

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

    @property
    def owners(self) -> tuple[str, ...]:
        return self.pods or (self.uid,)

    @property
    def key(self) -> tuple[str, str]:
        return self.driver, self.uid

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"


Claims = Mapping[tuple[str, str], PreparedClaim]  # by key


def encode_claims(claims: Claims) -> bytes:
    stored = [asdict(claim) for _, claim in sorted(claims.items())]
    return json.dumps({"format": FORMAT, "claims": stored}).encode()


def read_claims(state_dir: Path) -> Claims | None:
    """None if there is no file."""
    path = state_dir / FILE_NAME
    try:
        stored = json.loads(path.read_bytes())
        if (found := int(stored["format"])) != FORMAT:
            raise UnreadableClaims(f"{path} has format {found}, and this release reads {FORMAT}")
        return {claim.key: claim for claim in map(_claim, stored["claims"])}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UnreadableClaims(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise CorruptClaims(f"{path} is corrupt ({type(error).__name__}: {error})") from error


def _claim(stored: Any) -> PreparedClaim:
    devices = tuple(
        ClaimedDevice(
            request=_text(each["request"]),
            name=_text(each["name"]),
            resource=_text(each["resource"]),
            id=_text(each["id"]),
            hardware=tuple(map(_text, each["hardware"])),
            identities=tuple(map(_text, each.get("identities", ()))),
            serial=_text(each.get("serial", "")),
            admin=bool(each["admin"]),
        )
        for each in stored["devices"]
    )
    if any(resource_fault(device.resource) for device in devices):
        raise ValueError("a resource name is invalid")
    driver, uid, namespace, name = (
        _text(stored[k]) for k in ("driver", "uid", "namespace", "name")
    )
    return PreparedClaim(
        driver, uid, namespace, name, devices, tuple(map(_text, stored.get("pods", ())))
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value.encode().decode()  # JSON can hold half a character, and protobuf cannot.
