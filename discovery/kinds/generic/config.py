"""generic-device-plugin's `devices`."""

import os
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from chassis.settings import Given
from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Offered
from discovery.config.values import AnyCase, Count, Glob, Name, Padded, Permissions, Trimmed, UsbId


class PathSpec(BorrowedSection):
    path: Annotated[Glob, Trimmed]
    mount_path: Annotated[str, Trimmed] = Field("", alias="mountPath")
    type: Annotated[Literal["device", "mount", ""], AnyCase] = "device"
    permissions: Annotated[Permissions, BeforeValidator(lambda text: text or "mrw")] = "mrw"
    read_only: bool = Field(False, alias="readOnly")
    limit: Count = 1
    optional: bool = False


class UsbSpec(BorrowedSection):
    vendor: UsbId
    product: UsbId
    serial: Annotated[str, Padded] = ""


class Group(BorrowedSection):
    count: Count = 1
    paths: list[PathSpec] = []
    usb: list[UsbSpec] = []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.paths and self.usb:
            raise ValueError("a group has 'paths' or 'usb', not both; split it in two")
        return self


class GenericDevice(BorrowedSection, Offered):
    name: Annotated[Name, Trimmed]
    groups: list[Group] = []

    def why_no_volumes(self) -> str:
        if any(group.count > 1 for group in self.groups):
            return "its 'count' gives a disk to several pods"
        is_plain = (len(g.paths) == 1 and g.paths[0].type != "mount" for g in self.groups)
        return "" if all(is_plain) else super().why_no_volumes()


class GenericConfig(Config):
    devices: list[GenericDevice] = []

    def fallback_settings(self) -> Given:
        """It reads these from variables. Names so common count only in its dialect."""
        options = ("listen", "log_level", "plugin_directory") if self.devices else ()
        variables = {each: value for each in options if (value := os.environ.get(each.upper()))}
        return {**super().fallback_settings(), **variables}
