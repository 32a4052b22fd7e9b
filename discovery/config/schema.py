"""The top level of a config."""

from typing import Annotated, Literal

from pydantic import Field

from chassis.names import MAX_NAME, dns_name
from chassis.settings import Given
from discovery.config.section import Api, OnReplug, Section
from discovery.config.values import (
    AnyCase,
    Domain,
    DriverName,
    Duration,
    DurationOrNever,
    ListenAddress,
    ResourceName,
)

# Each may be a process.
MAX_RESOURCES = 256

LogLevel = Literal["debug", "info", "warning", "error", "none", "all", "warn"]


class Config(Section):
    """The keys that are no kind's own. A loaded config also has those of every kind."""

    domain: Domain | None = None
    reconcile_interval: Duration = 60.0
    forget_after: Duration = 3600.0
    isolation: Annotated[Literal["resource", "shared"], AnyCase] | None = None
    api: Api = Field("device-plugin", description="How pods ask, unless an entry has its own.")
    dra_driver: DriverName | None = Field(None, description="By default, devherd.DOMAIN.")
    allow_host_use: bool = Field(
        False, alias="allowHostUse", description="Offer what the host uses, in every entry."
    )
    cdi: bool = Field(False, description="The container runtime has CDI on: use it in every entry.")
    on_replug: OnReplug = Field(
        "delete", alias="onReplug", description="For the entries that do not have their own."
    )
    evict_after: DurationOrNever | None = Field(
        None, alias="evictAfter", description="For the entries that do not have their own."
    )
    extended_resources: list[ResourceName] = Field(
        [],
        alias="extendedResources",
        description="Names that devices give, for pods to ask DRA for in resources.limits.",
    )

    # From udev-manager and generic-device-plugin. They hold for every kind.
    disable_topology_hints: bool = False
    health_check_port: int = Field(0, ge=0, le=65535)
    listen: ListenAddress | None = None
    log_level: Annotated[LogLevel, AnyCase] | None = Field(None, alias="log-level")
    plugin_directory: str | None = Field(None, alias="plugin-directory")

    @property
    def given_keys(self) -> set[str]:
        return {type(self).model_fields[name].alias or name for name in self.model_fields_set}

    @property
    def driver_name(self) -> str:
        """From the text alone, as it has to be the same on every node."""
        return self.dra_driver or dns_name(f"devherd.{self.domain or 'local'}", MAX_NAME)

    def fallback_settings(self) -> Given:
        """For those that no flag or DEVHERD_ variable gives."""
        port = self.health_check_port
        return {
            "isolation": self.isolation,
            "listen": self.listen or (f":{port}" if port else None),
            "log_level": self.log_level,
            "plugin_directory": self.plugin_directory,
        }
