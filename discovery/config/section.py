"""The base of every mapping in a config."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from chassis.names import label_fault, name_fault
from discovery.config.values import AbsolutePath, AnyCase, DurationOrNever

Api = Annotated[Literal["device-plugin", "dra", "volume"], AnyCase]
OnReplug = Annotated[Literal["delete", "ignore"], AnyCase]


def _label_key(key: str) -> str:
    if fault := label_fault(key):
        raise ValueError(fault)
    return key


def _label_value(value: str) -> str:
    if value and name_fault(value):
        raise ValueError("write the label's whole value, which is no pattern and no list")
    return value


NodeSelector = dict[
    Annotated[str, AfterValidator(_label_key)], Annotated[str, AfterValidator(_label_value)]
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # The tools that we replace ignore unknown keys, so their users' files have some.
    tolerates_unknown_keys: ClassVar[bool] = False
    offers_when_empty: ClassVar[bool] = False  # `{}` is then not the same as no value.


class Guarded(Section):
    """A section that can lift the checks on what its units reach."""

    allow_host_use: bool | None = Field(
        None, alias="allowHostUse", description="Offer it even if the host is using it."
    )
    allow_overlap: bool = Field(
        False, alias="allowOverlap", description="Offer hardware that other entries offer too."
    )


class Offered(Guarded):
    """A section that gives resources."""

    api: Api | None = Field(None, description="How pods ask for it. By default, the top level's.")
    cdi: bool | None = Field(None, description="Hand devices over through CDI.")
    on_replug: OnReplug | None = Field(
        None, alias="onReplug", description="What becomes of a pod whose device has a new number."
    )
    evict_after: DurationOrNever | None = Field(
        None, alias="evictAfter", description="Evict a pod whose device has been gone this long."
    )
    node_selector: NodeSelector = Field(
        {}, alias="nodeSelector", description="Only on nodes that have all of these labels."
    )

    def why_no_volumes(self) -> str:
        """Why it cannot have `api: volume`; empty if it can."""
        return "its units are not single block devices"


class Linked(Offered):
    """A section whose units need a network link."""

    allow_link_down: bool = Field(
        False, alias="allowLinkDown", description="Stay Healthy while the link is down."
    )


class BorrowedSection(Section):
    """A section in another tool's dialect."""

    tolerates_unknown_keys = True


class ExtraMount(Section):
    path: AbsolutePath = Field(description="On the host.")
    container_path: AbsolutePath | None = Field(None, alias="containerPath")
    read_only: bool = Field(True, alias="readOnly")
