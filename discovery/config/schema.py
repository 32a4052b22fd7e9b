"""The top level of a config."""

from typing import Annotated, Literal

from pydantic import Field

from chassis.names import MAX_NAME, dns_name
from discovery.config import udev_manager
from discovery.config.generic import GenericDevice
from discovery.config.gpus import Gpus
from discovery.config.kubevirt import PermittedHostDevices
from discovery.config.native import NativeResource
from discovery.config.section import Api, Section
from discovery.config.values import AnyCase, Domain, DriverName, Duration, ListenAddress

# Each may be a process.
MAX_RESOURCES = 256

# A file with none of these may have been written for another tool.
NATIVE_KEYS = ("resources", "gpus", "reconcile_interval", "forget_after", "dra_driver")

LogLevel = Literal["debug", "info", "warning", "error", "none", "all", "warn"]


class Config(Section):
    domain: Domain | None = None
    reconcile_interval: Duration = 60.0
    forget_after: Duration = 3600.0
    isolation: Annotated[Literal["resource", "shared"], AnyCase] | None = None
    api: Api = Field("device-plugin", description="How pods ask, unless an entry has its own.")
    dra_driver: DriverName | None = Field(None, description="By default, devherd.DOMAIN.")
    allow_host_use: bool = Field(
        False, alias="allowHostUse", description="Offer disks that the host uses, in every entry."
    )
    resources: list[NativeResource] = []
    gpus: Gpus | None = Field(None, description="NVIDIA GPUs. `gpus: {}` offers each one whole.")

    # udev-manager
    partitions: list[udev_manager.Partitions] = []
    batch_partitions: list[udev_manager.BatchPartitions] = Field([], alias="batchPartitions")
    network_bandwidth: list[udev_manager.NetworkBandwidth] = Field([], alias="networkBandwidth")
    network_rdma: list[udev_manager.NetworkRdma] = Field([], alias="networkRdma")
    numa_affinity: list[udev_manager.NumaAffinity] = Field([], alias="numaAffinity")
    disable_topology_hints: bool = False
    health_check_port: int = Field(0, ge=0, le=65535)

    # generic-device-plugin
    devices: list[GenericDevice] = []
    listen: ListenAddress | None = None
    log_level: Annotated[LogLevel, AnyCase] | None = Field(None, alias="log-level")
    plugin_directory: str | None = Field(None, alias="plugin-directory")

    # KubeVirt
    host_devices: PermittedHostDevices | None = Field(None, alias="permittedHostDevices")

    @property
    def driver_name(self) -> str:
        """From the text alone, as it has to be the same on every node."""
        return self.dra_driver or dns_name(f"devherd.{self.domain or 'local'}", MAX_NAME)
