"""Our own `resources`. The descriptions here are what an editor shows."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from chassis.names import name_fault
from discovery.config.pci_values import VfNumbers
from discovery.config.schema import Config
from discovery.config.section import ExtraMount, Linked, Offered, Section
from discovery.config.values import (
    MAX_SHARES,
    AbsolutePath,
    AnyCase,
    DomainOrEmpty,
    Glob,
    Padded,
    Permissions,
    Regex,
    Shares,
    as_list,
    path_fault,
)
from discovery.kinds.native.renumbering import RENUMBERED
from discovery.kinds.native.templates import parse_template


def _attribute_name(name: str) -> str:
    if not re.fullmatch(r"[\w:.+-]+(/[\w:.+-]+)*", name) or ".." in name.split("/"):
        raise ValueError("name a file in the device's sysfs directory, such as queue/rotational")
    return name


def _ids(pattern: str) -> str:
    if re.fullmatch(r"(0x)?[0-9a-fA-F]+", pattern):
        raise ValueError(f"write vendor:product, such as '{pattern}:.*' for all of one vendor")
    pattern = re.sub(r"\b0[xX]", "", pattern)
    return re.sub(r"(?i)(?<![^:|])[0-9a-f]{1,3}(?![^:|])", lambda id: id[0].zfill(4), pattern)


def _unpadded(pattern: str) -> str:
    """Serials are read without their padding. A space after a backslash has to stay."""
    return re.sub(r"^\s+|(?<!\\)\s+$", "", pattern)


def _template(fault_of: Any = lambda text: None) -> AfterValidator:
    def check(text: str) -> str:
        template = parse_template(text)
        for key in template.fields:
            if key == RENUMBERED and fault_of is not path_fault:
                raise ValueError(f"only containerPath takes {{{RENUMBERED}}}")
            if key.startswith("attributes."):
                _attribute_name(key.removeprefix("attributes."))
        if fault := fault_of(template.filled(lambda key: "X")):
            raise ValueError(fault)
        return text

    return AfterValidator(check)


def _variable_fault(name: str) -> str | None:
    is_valid = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
    return None if is_valid else "a variable's name has letters, digits and _, and no digit first"


def _value_fault(value: str) -> str | None:
    return "a variable cannot hold a NUL" if "\0" in value else None


AttributeName = Annotated[str, AfterValidator(_attribute_name)]
Ids = Annotated[Regex, AfterValidator(_ids)]


class Match(Section):
    """All that is given must hold. Patterns are RE2, and match the whole value."""

    subsystem: Regex | None = Field(None, description="Such as tty, block, net, drm or usb.")
    devtype: Regex | None = Field(None, description="Such as disk, partition or usb_device.")
    driver: Regex | None = Field(None, description="Its own, or its nearest ancestor's.")
    name: Regex | None = Field(None, description="The kernel's name, such as ttyUSB0.")
    link: Regex | None = Field(None, description="Any link that udev made for it.")
    path: Glob | None = Field(None, description="A glob, not RE2: a node, a link or a directory.")
    usb: Ids | None = Field(None, description="vendor:product of the nearest USB device.")
    pci: Ids | None = Field(None, description="vendor:product of the nearest PCI function.")
    serial: Annotated[Regex, Padded, AfterValidator(_unpadded)] | None = Field(
        None, description="The hardware's serial number."
    )
    port: Regex | None = Field(None, description="Where it is plugged in; see `devherd devices`.")
    transport: Regex | None = Field(None, description="Of a disk: local, iscsi, cloud and so on.")
    label: Regex | None = Field(None, description="The partition's, or else the file system's.")
    wwid: Regex | None = Field(None, description="A disk's or a drive's world-wide ID.")
    volume: Regex | None = Field(None, description="The ID of an LVM, md or Ceph volume.")
    function: Regex | None = Field(None, description="Which part of its hardware, such as if1.")
    sibling: Regex | None = Field(None, description="Which of one function's nodes of a kind.")
    pf: Regex | None = Field(None, description="Of a VF: its PF's interface or PCI address.")
    vf: VfNumbers | None = Field(None, description="Not RE2: the numbers of VFs, such as 0,2-7.")
    properties: dict[str, Regex] = Field({}, description="udev properties.")
    attributes: dict[AttributeName, Regex] = Field(
        {}, description="sysfs attributes, each from the nearest directory that has it."
    )

    @property
    def names_nodes(self) -> bool:
        return bool(self.subsystem or self.name or self.path or self.link)

    @property
    def names_vfs(self) -> bool:
        return self.pf is not None or self.vf is not None

    @property
    def means_functions(self) -> bool:
        """A VF alone means all of it, as its interface leaves with the pod that gets it."""
        return self.names_vfs and (self.subsystem == "pci" or not self.names_nodes)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value in (None, {}) for value in vars(self).values()):
            raise ValueError("this would match every device; give a key such as subsystem or usb")
        return self


Matches = Annotated[
    list[Match], BeforeValidator(as_list, json_schema_input_type=Match | list[Match])
]


class ExtraNode(Section):
    path: AbsolutePath
    container_path: AbsolutePath | None = Field(None, alias="containerPath")
    permissions: Permissions | None = Field(None, description="By default, the resource's.")
    optional: bool = Field(False, description="If it is missing, leave it out and stay Healthy.")


def _as_node(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


UnitKind = Annotated[Literal["node", "hardware", "pci-function", "iommu-group", "usb-set"], AnyCase]
_NOT_FOR_FUNCTIONS = {"shares", "placement", "container_path", "permissions"}
_FOR_ANY_UNIT = {"name", "domain", "match", "exclude", "unit", "expect", *Offered.model_fields}


class NativeResource(Linked):
    name: Annotated[str, _template(name_fault)] = Field(
        description="Pods ask for DOMAIN/name. With a value such as {serial}, one for each."
    )
    domain: DomainOrEmpty | None = None
    match: Matches = Field(min_length=1, description="One match, or a list of which any will do.")
    exclude: Matches = Field([], description="Devices to leave out, written like `match`.")
    unit: UnitKind | None = Field(
        None, description="One node, all matching nodes of one device, or a kind of passthrough."
    )
    shares: Shares = Field(1, description="How many containers may have one unit at a time.")
    placement: Annotated[Literal["spread", "pack"], AnyCase] = Field(
        "spread", description="Whether shares come from different units first, or from one."
    )
    container_path: Annotated[str, _template(path_fault)] | None = Field(
        None, alias="containerPath", description="A trailing / appends the node's name."
    )
    permissions: Permissions = Field("rw", description="Of r (read), w (write) and m (mknod).")
    env: dict[
        Annotated[str, _template(_variable_fault)], Annotated[str, _template(_value_fault)]
    ] = Field({}, description="Variables for the container.")
    extra_nodes: list[
        Annotated[ExtraNode, BeforeValidator(_as_node, json_schema_input_type=str | ExtraNode)]
    ] = Field([], alias="extraNodes", description="Nodes that come with every unit.")
    mounts: list[ExtraMount] = Field([], description="Files or folders that come with every unit.")
    healthy_when: dict[AttributeName, Regex] = Field(
        {}, alias="healthyWhen", description="sysfs attributes, and what they must be."
    )
    expect: int = Field(0, ge=0, le=MAX_SHARES, description="Warn if fewer units are present.")

    @property
    def is_passthrough(self) -> bool:
        return self.unit in ("iommu-group", "usb-set")

    @property
    def is_of_functions(self) -> bool:
        is_meant = self.unit is None and any(each.means_functions for each in self.match)
        return is_meant or self.unit == "pci-function"

    def why_no_volumes(self) -> str:
        if self.shares > 1:
            return "its 'shares' give a disk to several pods"
        has_more = self.is_passthrough or self.is_of_functions or self.extra_nodes or self.mounts
        return super().why_no_volumes() if has_more else ""

    @model_validator(mode="after")
    def _fits_its_unit(self) -> Self:
        if self.is_of_functions:
            self._refuse(self.model_fields_set & _NOT_FOR_FUNCTIONS, "a PCI function")
            if any(m.path or m.link or m.subsystem not in (None, "pci") for m in self.match):
                raise ValueError("it matches both PCI functions and nodes; split it in two")
        if not self.is_passthrough:
            return self
        self._refuse(self.model_fields_set - _FOR_ANY_UNIT, f"'unit: {self.unit}'")
        if parse_template(self.name).fields:
            raise ValueError(f"'unit: {self.unit}' takes a name without values in it")
        return self

    def _refuse(self, keys: set[str], unit: str) -> None:
        if unfit := sorted(type(self).model_fields[key].alias or key for key in keys):
            raise ValueError(f"{unit} settles what a pod gets; remove {', '.join(unfit)}")


class NativeConfig(Config):
    resources: list[NativeResource] = []
