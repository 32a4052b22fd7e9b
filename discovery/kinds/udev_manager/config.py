"""udev-manager's lists."""

from typing import Annotated, Literal, Self, cast

from pydantic import Field, ValidationInfo, field_validator, model_validator

from discovery.config.patterns import Pattern
from discovery.config.reading import Reading
from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Offered
from discovery.config.values import MAX_SHARES, AnyCase, Count, DomainOrEmpty, Name, Regex

DIALECT = "udev-manager"


class _Entry(BorrowedSection, Offered):
    domain: DomainOrEmpty | None = None


class Partitions(_Entry):
    matcher: Regex = ""

    @field_validator("matcher")
    @classmethod
    def _one_group_at_most(cls, matcher: str) -> str:
        if Pattern(matcher).group_count > 1:
            raise ValueError("only the label may be a group; write the others as (?:...)")
        return matcher

    def why_no_volumes(self) -> str:
        return ""


class BatchPartitions(_Entry):
    name: Annotated[Name, Field(max_length=63 - len("batch-"))]
    matcher: Regex = ""
    count: Count = 1


class NetworkBandwidth(_Entry):
    matcher: Regex = ""
    mbps_per_share: int = Field(alias="mbpsPerShare", ge=1)


class NetworkRdma(_Entry):
    matcher: Regex = ""
    resource_count: int = Field(0, alias="resourceCount", ge=0, le=MAX_SHARES)
    device_type: Annotated[Literal["pf", "vf", ""], AnyCase] = Field("", alias="deviceType")


class NumaAffinity(_Entry):
    name: Annotated[Name, Field(max_length=63 - len("numa-"))]
    numa_node: int = Field(0, alias="numaNode", ge=0, le=1023)
    count: Count = 1


class UdevManagerConfig(Config):
    partitions: list[Partitions] = []
    batch_partitions: list[BatchPartitions] = Field([], alias="batchPartitions")
    network_bandwidth: list[NetworkBandwidth] = Field([], alias="networkBandwidth")
    network_rdma: list[NetworkRdma] = Field([], alias="networkRdma")
    numa_affinity: list[NumaAffinity] = Field([], alias="numaAffinity")

    @model_validator(mode="after")
    def _warn_of_renamed_networks(self, info: ValidationInfo) -> Self:
        lists = {"networkBandwidth": self.network_bandwidth, "networkRdma": self.network_rdma}
        advice = f"udev-manager ignores this key; remove it to keep the names under {self.domain}"
        for key, entries in lists.items():
            for index, entry in enumerate(cast(list[_Entry], entries)):
                if self.domain and entry.domain and entry.domain != self.domain:
                    cast(Reading, info.context).warn((key, index, "domain"), advice)
        return self
