"""The files of GKE's and NVIDIA's plugins, each put in the terms of the `gpus` section."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from discovery.config.binding import Location
from discovery.config.reading import NamedFile
from discovery.config.section import BorrowedSection
from discovery.config.values import AbsolutePath
from discovery.kinds.nvidia import values
from discovery.kinds.nvidia.readings import APPLICATION_XIDS

_Clients = Annotated[int, Field(ge=0, le=values.MOST_SHARES)]
_EmptyIsAbsent = BeforeValidator(lambda value: None if value == "" else value)


class _GkeSharing(BorrowedSection):
    strategy: Literal["time-sharing", "mps", ""] = Field("", alias="GPUSharingStrategy")
    clients: _Clients = Field(0, alias="MaxSharedClientsPerGPU")


class GkeFile(BorrowedSection):
    partition_size: Annotated[values.MigProfile | None, _EmptyIsAbsent] = Field(
        None, alias="GPUPartitionSize"
    )
    time_shared_clients: _Clients = Field(0, alias="MaxTimeSharedClientsPerGPU")
    sharing: _GkeSharing | None = Field(None, alias="GPUSharingConfig")
    critical_xids: list[values.Xid] = Field([], alias="HealthCriticalXid")

    @field_validator("sharing")
    @classmethod
    def _both_or_neither(cls, sharing: _GkeSharing, info: ValidationInfo) -> _GkeSharing:
        is_in_force = not info.data.get("time_shared_clients")
        if is_in_force and bool(sharing.strategy) != bool(sharing.clients):
            raise ValueError("give both GPUSharingStrategy and MaxSharedClientsPerGPU, or neither")
        return sharing

    def as_gpus(self) -> dict[str, Any]:
        is_mps = self.sharing is not None and self.sharing.strategy == "mps"
        return {
            "hand_over": "gke",
            "mps": is_mps and not self.time_shared_clients,
            "mig": "single" if self.partition_size else "none",
            "mig_profile": self.partition_size,
            # The deprecated key wins, as it does at GKE.
            "shares": self.time_shared_clients or (self.sharing and self.sharing.clients) or None,
            "ignored_xids": [xid for xid in APPLICATION_XIDS if xid not in self.critical_xids],
        }


class _Replicated(BorrowedSection):
    name: Annotated[str, AfterValidator(values.in_domain)]
    replicas: int = Field(ge=2, le=values.MOST_SHARES)
    devices: Any = "all"
    rename: str = ""


class _Replication(BorrowedSection):
    resources: list[_Replicated] = []
    rename: bool = Field(False, alias="renameByDefault")
    one_each: bool | None = Field(None, alias="failRequestsGreaterThanOne")

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        names = [each.name for each in self.resources]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"{twice} is listed twice; keep one")
        return self


class _Sharing(BorrowedSection):
    time_slicing: _Replication | None = Field(None, alias="timeSlicing")
    mps: _Replication | None = None


class _PluginFlags(BorrowedSection):
    pass_nodes: bool = Field(False, alias="passDeviceSpecs")
    list_as: values.Ways = Field(["envvar"], alias="deviceListStrategy")
    id_strategy: Literal["uuid", "index"] = Field("uuid", alias="deviceIDStrategy")
    annotation_prefix: values.AnnotationPrefix = Field("cdi.k8s.io/", alias="cdiAnnotationPrefix")
    policy: Literal["distributed", "packed"] = Field(
        "distributed", alias="sharedDevicesAllocationPolicy"
    )


class _Flags(BorrowedSection):
    mig: values.MigStrategy = Field("none", alias="migStrategy")
    fail_on_init_error: bool = Field(True, alias="failOnInitError")  # We wait, either way.
    driver_root: Annotated[AbsolutePath | None, _EmptyIsAbsent] = Field(
        None, alias="nvidiaDriverRoot"
    )
    dev_root: Annotated[AbsolutePath | None, _EmptyIsAbsent] = Field(None, alias="nvidiaDevRoot")
    plugin: _PluginFlags | None = None
    mps_root: Annotated[AbsolutePath | None, _EmptyIsAbsent] = Field(None, alias="mpsRoot")
    gds: bool = Field(False, alias="gdsEnabled")
    mofed: bool = Field(False, alias="mofedEnabled")
    gdrcopy: bool = Field(False, alias="gdrcopyEnabled")


class NvidiaFile(NamedFile):
    version: Literal["v1"] = "v1"
    flags: _Flags | None = None
    sharing: _Sharing | None = None

    def ignored(self) -> Iterator[tuple[Location, str]]:
        key, replication = self._replication()
        if key == "mps" and self.sharing and self.sharing.time_slicing:
            yield ("sharing", "timeSlicing"), "it is ignored, as in NVIDIA's plugin; MPS is used"
        for index, each in enumerate(replication.resources if replication else ()):
            place, start = (
                ("sharing", key, "resources", index),
                "it is ignored, as in NVIDIA's plugin",
            )
            if not re.fullmatch(values.RESOURCE, each.name):
                yield (
                    (*place, "name"),
                    f"no GPU has this name; write {values.WHOLE_GPU} or a MIG one",
                )
            if each.devices != "all":
                yield (*place, "devices"), f"{start}; all of the resource's GPUs are shared"
            if each.rename:
                yield (*place, "rename"), f"{start}; only renameByDefault changes a name"

    def _replication(self) -> tuple[str, _Replication | None]:
        if self.sharing and self.sharing.mps and self.sharing.mps.resources:
            return "mps", self.sharing.mps
        return "timeSlicing", self.sharing.time_slicing if self.sharing else None

    def as_gpus(self) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if flags := self.flags:
            keys |= {"mig": flags.mig, "dev_root": flags.dev_root or flags.driver_root or "/"}
            features = {"GDS": flags.gds, "MOFED": flags.mofed, "GDRCOPY": flags.gdrcopy}
            keys["env"] = {f"NVIDIA_{name}": "enabled" for name, on in features.items() if on}
            keys["mps_root"] = flags.mps_root
        if plugin := flags and flags.plugin:
            keys |= {
                "pass_nodes": plugin.pass_nodes,
                "list_as": plugin.list_as,
                "id_strategy": plugin.id_strategy,
                "annotation_prefix": plugin.annotation_prefix,
                "placement": "pack" if plugin.policy == "packed" else "spread",
            }
        key, replication = self._replication()
        if replication:
            keys |= {
                "mps": key == "mps",
                "shares_of": {each.name: each.replicas for each in replication.resources},
                "rename_shared": replication.rename,
                "one_share_each": replication.one_each,
            }
        return keys
