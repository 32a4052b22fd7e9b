"""k8s-rdma-shared-dev-plugin's `configList`."""

from typing import Self

from pydantic import Field, model_validator

from discovery.config.pci_values import LinkType, PciId
from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Linked, Section
from discovery.config.values import MAX_SHARES, DomainOrEmpty, Name


class AdapterSelectors(Section):
    """An adapter must have one of the values of each key that is given."""

    vendors: list[PciId] = []
    device_ids: list[PciId] = Field([], alias="deviceIDs")
    drivers: list[str] = []
    if_names: list[str] = Field([], alias="ifNames")
    link_types: list[LinkType] = Field([], alias="linkTypes")


class SharedAdapters(BorrowedSection, Linked):
    resource_name: Name = Field(alias="resourceName")
    resource_prefix: DomainOrEmpty = Field("", alias="resourcePrefix")
    rdma_hca_max: int = Field(0, alias="rdmaHcaMax", ge=0, le=MAX_SHARES)
    devices: list[str] = []  # the names of interfaces
    selectors: AdapterSelectors = AdapterSelectors.model_construct()

    @model_validator(mode="after")
    def _selects_in_one_way(self) -> Self:
        if bool(self.devices) == any(vars(self.selectors).values()):
            raise ValueError("name its adapters in either 'selectors' or 'devices'")
        return self


class RdmaSharedConfig(Config):
    config_list: list[SharedAdapters] = Field([], alias="configList")
    periodic_update_interval: int = Field(
        0, alias="periodicUpdateInterval", ge=0, description="Ignored: devherd follows events."
    )
