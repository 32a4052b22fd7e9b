"""sriov-network-device-plugin's `resourceList`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from discovery.config.pci_values import LinkType, PciAddress, PciId, PfAddress, PfName
from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Linked, Section
from discovery.config.values import DomainOrEmpty, Name, as_list

_FOR_ANY = {"vendors", "devices", "drivers", "pci_addresses"}
_FOR_NETWORKS = {*_FOR_ANY, "pf_names", "root_devices", "link_types", "is_rdma", "need_vhost_net"}
# The other plugin ignores the rest, and so offers more than was asked for.
_HONOURED = {
    "netDevice": {*_FOR_NETWORKS, "acpi_indexes", "p_keys", "vdpa_type"},
    "accelerator": _FOR_ANY,
    "auxNetDevice": {*_FOR_NETWORKS, "aux_types"},
}


def _p_key(text: str) -> str:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,4}", text):
        raise ValueError("write a partition key in hex, such as 0x8001")
    return f"0x{int(text, 16):04x}"


class Selectors(Section):
    """A device must have one of the values of each key that is given."""

    vendors: list[PciId] = []
    devices: list[PciId] = []
    drivers: list[str] = []
    pci_addresses: list[PciAddress] = Field([], alias="pciAddresses")
    acpi_indexes: list[str] = Field([], alias="acpiIndexes")
    pf_names: list[PfName] = Field([], alias="pfNames")
    root_devices: list[PfAddress] = Field([], alias="rootDevices")
    link_types: list[LinkType] = Field([], alias="linkTypes")
    ddp_profiles: list[str] = Field([], alias="ddpProfiles")
    p_keys: list[Annotated[str, AfterValidator(_p_key)]] = Field([], alias="pKeys")
    aux_types: list[Literal["sf"]] = Field([], alias="auxTypes")
    is_rdma: bool = Field(False, alias="isRdma")
    need_vhost_net: bool = Field(False, alias="needVhostNet")
    vdpa_type: Literal["vhost", "virtio", ""] = Field("", alias="vdpaType")

    @field_validator("ddp_profiles")
    @classmethod
    def _no_profiles(cls, profiles: list[str]) -> list[str]:
        if profiles:
            raise ValueError(
                "devherd cannot read DDP profiles; name those cards in pfNames or rootDevices"
            )
        return profiles

    @model_validator(mode="after")
    def _rdma_or_vdpa(self) -> Self:
        if self.is_rdma and self.vdpa_type:
            raise ValueError("a device is used through RDMA or vDPA; remove isRdma or vdpaType")
        return self


class SriovResource(BorrowedSection, Linked):
    resource_name: Name = Field(alias="resourceName")
    resource_prefix: DomainOrEmpty = Field("", alias="resourcePrefix")
    device_type: Annotated[
        Literal["netDevice", "accelerator", "auxNetDevice"],
        BeforeValidator(lambda text: text or "netDevice"),
    ] = Field("netDevice", alias="deviceType")
    exclude_topology: bool = Field(False, alias="excludeTopology")
    selectors: Annotated[
        list[Selectors],
        BeforeValidator(as_list, json_schema_input_type=Selectors | list[Selectors]),
    ] = Field(min_length=1)
    additional_info: dict[str, dict[str, str]] | None = Field(None, alias="additionalInfo")
    # The SR-IOV operator writes one of these into every entry, with no value.
    selector_obj: Any = Field(None, alias="SelectorObj")
    selector_objs: Any = Field(None, alias="SelectorObjs")

    @model_validator(mode="after")
    def _honours_every_selector(self) -> Self:
        for each in self.selectors:
            given = {key for key, value in vars(each).items() if value}
            if unfit := sorted(given - _HONOURED[self.device_type]):
                names = ", ".join(Selectors.model_fields[key].alias or key for key in unfit)
                raise ValueError(
                    f"deviceType {self.device_type} cannot select by {names}; remove it"
                )
            if self.device_type == "auxNetDevice" and not each.aux_types:
                raise ValueError('each selector of an auxNetDevice needs "auxTypes": ["sf"]')
        return self


class SriovConfig(Config):
    resource_list: list[SriovResource] = Field([], alias="resourceList")
    resource_prefix: DomainOrEmpty = Field(
        "", alias="resourcePrefix", description="For resourceList. By default, intel.com."
    )
