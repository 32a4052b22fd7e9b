"""The files of GKE's and NVIDIA's plugins, each put in the terms of the `gpus` section."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from discovery.config.binding import Location
from discovery.config.reading import NamedFile
from discovery.config.section import BorrowedSection
from discovery.config.values import AbsolutePath
from discovery.kinds.nvidia import values

# The IDs of more would not fit in one device list.
_MOST_REPLICAS = 50_000
_Clients = Annotated[int, Field(ge=0, le=_MOST_REPLICAS)]
_EmptyIsAbsent = BeforeValidator(lambda value: None if value == "" else value)


def _not_mps(value: object) -> object:
    return values.refuse_mps() if str(value).lower() == "mps" else value


class _GkeSharing(BorrowedSection):
    strategy: Annotated[Literal["time-sharing", ""], BeforeValidator(_not_mps)] = Field(
        "", alias="GPUSharingStrategy"
    )
    clients: _Clients = Field(0, alias="MaxSharedClientsPerGPU")

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.strategy) != bool(self.clients):
            raise ValueError("give both GPUSharingStrategy and MaxSharedClientsPerGPU, or neither")
        return self


class GkeFile(BorrowedSection):
    partition_size: Annotated[values.MigProfile | None, _EmptyIsAbsent] = Field(
        None, alias="GPUPartitionSize"
    )
    sharing: _GkeSharing | None = Field(None, alias="GPUSharingConfig")
    time_shared_clients: _Clients = Field(0, alias="MaxTimeSharedClientsPerGPU")
    critical_xids: list[values.Xid] = Field([], alias="HealthCriticalXid")

    def as_gpus(self) -> dict[str, Any]:
        return {
            "hand_over": "gke",
            "mig": "single" if self.partition_size else "none",
            "mig_profile": self.partition_size,
            # The deprecated key wins, as it does at GKE.
            "shares": self.time_shared_clients or (self.sharing and self.sharing.clients) or None,
            "ignored_xids": [
                xid for xid in values.APPLICATION_XIDS if xid not in self.critical_xids
            ],
        }


class _Replicated(BorrowedSection):
    name: values.GpuResource
    replicas: int = Field(ge=2, le=_MOST_REPLICAS)
    devices: Any = "all"


class _TimeSlicing(BorrowedSection):
    resources: list[_Replicated] = []
    rename: bool = Field(False, alias="renameByDefault")
    one_each: bool = Field(False, alias="failRequestsGreaterThanOne")

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        names = [each.name for each in self.resources]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"{twice} is listed twice; keep one")
        return self


class _Sharing(BorrowedSection):
    time_slicing: _TimeSlicing | None = Field(None, alias="timeSlicing")
    mps: values.NoMps = None


class _PluginFlags(BorrowedSection):
    pass_nodes: bool = Field(False, alias="passDeviceSpecs")
    list_as: values.Ways = Field(["envvar"], alias="deviceListStrategy")
    id_strategy: Literal["uuid", "index"] = Field("uuid", alias="deviceIDStrategy")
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
    mps_root: str = Field("", alias="mpsRoot")


class NvidiaFile(NamedFile):
    version: Literal["v1"] = "v1"
    flags: _Flags | None = None
    sharing: _Sharing | None = None

    def ignored(self) -> Iterator[tuple[Location, str]]:
        if self.flags and self.flags.mps_root:
            yield ("flags", "mpsRoot"), "it is ignored, as MPS is not supported"
        if self.flags and self.flags.plugin and self.flags.plugin.id_strategy == "index":
            why = "containers get UUIDs, as an index can lead to another GPU after a reboot"
            yield ("flags", "plugin", "deviceIDStrategy"), why
        slicing = self.sharing.time_slicing if self.sharing else None
        for index, each in enumerate(slicing.resources if slicing else ()):
            if each.devices != "all":
                why = "it is ignored, as in NVIDIA's plugin; all of the resource's GPUs are shared"
                yield ("sharing", "timeSlicing", "resources", index, "devices"), why

    def as_gpus(self) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if flags := self.flags:
            keys |= {"mig": flags.mig, "dev_root": flags.dev_root or flags.driver_root or "/"}
        if plugin := flags and flags.plugin:
            keys |= {
                "pass_nodes": plugin.pass_nodes,
                "list_as": plugin.list_as,
                "placement": "pack" if plugin.policy == "packed" else "spread",
            }
        if slicing := self.sharing and self.sharing.time_slicing:
            keys |= {
                "shares_of": {each.name: each.replicas for each in slicing.resources},
                "rename_shared": slicing.rename,
                "one_share_each": slicing.one_each,
            }
        return keys
