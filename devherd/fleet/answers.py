"""The JSON that a node answers with, as far as the plugin reads it.

A fleet can be in mid-upgrade, so every field that came after 0.1.0 has a default, and fields that
are not named here are kept only in `raw`.
"""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from devherd.fleet.asking import run_devherd
from devherd.fleet.instances import Instance
from devherd.fleet.kubectl import CannotAsk, Kubectl, Output

T = TypeVar("T")


class Volume(msgspec.Struct):
    name: str
    resource: str
    device: str
    phase: str
    claim: str | None = None
    pods: list[str] = []
    problem: str | None = None


class Unit(msgspec.Struct):
    name: str
    ids: list[str]
    healthy: bool
    reason: str | None = None
    holders: list[str] | None = None
    volume: Volume | None = None
    device: str | None = None
    label: str | None = None
    serial: str | None = None
    paths: list[str] | None = None
    pods: list[str] | None = None

    @property
    def title(self) -> str:
        return self.device or self.name

    @property
    def users(self) -> list[str]:
        """Pods. In their place, 0.1.0 can give a DRA claim's name."""
        return self.pods or (self.volume.pods if self.volume else self.holders) or []


class StaleHolder(msgspec.Struct):
    pod: str
    ids: list[str]
    condition: str
    message: str


class Resource(msgspec.Struct):
    name: str
    api: str
    healthy: int
    total: int
    in_sync: bool
    units: list[Unit]
    reason: str | None = None
    stale_holders: list[StaleHolder] = []


class IdleRule(msgspec.Struct):
    rule: str
    resource: str | None = None
    reason: str | None = None


class Status(msgspec.Struct):
    ready: bool
    resources: list[Resource]
    problems: list[str] = []
    warnings: list[str] = []
    volumes: list[Volume] = []
    rules_matching_nothing: list[IdleRule] = []
    rules_for_other_nodes: list[IdleRule] = []


class Device(msgspec.Struct):
    name: str
    resources: list[str]
    subsystem: str | None = None
    node: str | None = None
    driver: str | None = None
    usb: str | None = None
    pci: str | None = None
    serial: str | None = None
    port: str | None = None
    label: str | None = None
    syspath: str | None = None


class Devices(msgspec.Struct):
    devices: list[Device]


class Condition(msgspec.Struct):
    key: str
    wanted: str
    holds: bool
    found: str | None = None


class Miss(msgspec.Struct):
    device: dict[str, Any]
    conditions: list[Condition]
    reason: str | None = None


class Explanation(msgspec.Struct):
    misses: list[Miss]
    notes: list[str]


@dataclass(frozen=True)
class Answer(Generic[T]):
    read: T
    raw: Any


def ask_for(shape: type[T], kubectl: Kubectl, instance: Instance, *words: str) -> Answer[T]:
    return decoded(shape, run_devherd(kubectl, instance, *words, "--json"))


def ask_status(kubectl: Kubectl, instance: Instance) -> Answer[Status]:
    return ask_for(Status, kubectl, instance, "status")


def decoded(shape: type[T], output: Output) -> Answer[T]:
    if output.code and not output.stdout:
        raise CannotAsk(output.complaint.removeprefix("devherd: "))
    try:
        raw = json.loads(output.stdout)
        return Answer(msgspec.convert(raw, shape), raw)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise CannotAsk(f"cannot read its answer: {error}") from error
