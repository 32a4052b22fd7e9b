"""The files of GKE's and NVIDIA's plugins, each put in the terms of the `gpus` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from discovery.config.section import BorrowedSection
from discovery.config.values import MAX_SHARES, AbsolutePath
from discovery.kinds.nvidia import values

_Clients = Annotated[int, Field(ge=0, le=MAX_SHARES)]
_EmptyIsAbsent = BeforeValidator(lambda value: None if value == "" else value)


def _not_mps(value: object) -> object:
    return values.refuse_mps() if str(value).lower() == "mps" else value


def _refuse_selection(value: Any) -> Any:
    if value != "all":
        raise ValueError("only all of a resource's devices can be shared; remove this key")
    return value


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
    replicas: int = Field(ge=2, le=MAX_SHARES)
    devices: Annotated[Any, AfterValidator(_refuse_selection)] = "all"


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
    # An index in a stored answer can lead to another GPU after a reboot.
    id_strategy: Literal["uuid"] = Field("uuid", alias="deviceIDStrategy")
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
    mps_root: values.NoMps = Field(None, alias="mpsRoot")


class NvidiaFile(BorrowedSection):
    version: Literal["v1"] = "v1"
    flags: _Flags | None = None
    sharing: _Sharing | None = None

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
