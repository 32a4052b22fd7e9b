"""KubeVirt's `permittedHostDevices`."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Guarded, Offered
from discovery.config.values import ResourceName, UsbId


def _pci_id(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", text.lower()):
        raise ValueError("write vendor:device as `lspci -nn` shows it, such as 10de:1eb8")
    return text.lower()


class HostDevice(BorrowedSection, Guarded):
    resource_name: ResourceName = Field(alias="resourceName")
    external: bool = Field(False, alias="externalResourceProvider")


class PciHostDevice(HostDevice):
    selector: Annotated[str, AfterValidator(_pci_id)] = Field(alias="pciVendorSelector")


class MediatedDevice(HostDevice):
    selector: str = Field(alias="mdevNameSelector")


class UsbSelector(BorrowedSection):
    vendor: UsbId
    product: UsbId


class UsbHostDevice(HostDevice):
    selectors: list[UsbSelector] = Field(min_length=1)


class PermittedHostDevices(BorrowedSection, Offered):
    pci: list[PciHostDevice] = Field([], alias="pciHostDevices")
    mediated: list[MediatedDevice] = Field([], alias="mediatedDevices")
    usb: list[UsbHostDevice] = []

    def for_resource(self, entries: Sequence[HostDevice]) -> Offered:
        """These keys, with what the entries of one resource override."""
        given = [
            each.model_dump(include={*Guarded.model_fields}, exclude_unset=True) for each in entries
        ]
        return self.model_copy(update={key: value for each in given for key, value in each.items()})


class KubeVirtConfig(Config):
    host_devices: PermittedHostDevices | None = Field(None, alias="permittedHostDevices")
