"""The `gpus` section."""

import re
from typing import Annotated, Literal, NoReturn

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from discovery.config.native import ExtraMount
from discovery.config.section import Offered
from discovery.config.values import AbsolutePath, AnyCase, Shares

DOMAIN = "nvidia.com"
WHOLE_GPU = f"{DOMAIN}/gpu"
MIG_PREFIX = f"{DOMAIN}/mig-"
# These tell of a program's mistake, not of the GPU's health.
APPLICATION_XIDS = (13, 31, 43, 45, 68, 109)

_PROFILE = r"(\d+c\.)?\d+g\.\d+gb[a-z.+-]{0,16}"
_NVIDIA_ONLY = ("list_as", "cdi_kind", "pass_nodes", "rename_shared")


def refuse_mps(_: object = None) -> NoReturn:
    raise ValueError("MPS is not supported; remove it, or use time-sharing")


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _in_domain(name: str) -> str:
    return name if "/" in name else f"{DOMAIN}/{name}"


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


NoMps = SkipJsonSchema[Annotated[None, BeforeValidator(refuse_mps)]]
Xid = Annotated[int, Field(ge=0, le=9999)]
MigStrategy = Annotated[Literal["none", "single", "mixed"], AnyCase]
MigProfile = Annotated[str, _matching(_PROFILE, "write a MIG profile, such as 1g.5gb")]
GpuResource = Annotated[
    str,
    AfterValidator(_in_domain),
    _matching(
        rf"{re.escape(WHOLE_GPU)}|{re.escape(MIG_PREFIX)}(?!.*\+){_PROFILE}",
        f"name {WHOLE_GPU}, or a MIG resource such as {MIG_PREFIX}1g.5gb",
    ),
]
_Way = Literal["envvar", "volume-mounts", "cdi-cri"]
Ways = Annotated[
    list[_Way],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=_Way | list[_Way]),
]
_CdiKind = Annotated[str, _matching(r"[\w.-]+/[\w.-]+", "write vendor/class, as in nvidia.com/gpu")]


class Gpus(Offered):
    gke_config: AbsolutePath | None = Field(
        None, alias="gkeConfig", description="GKE's gpu_config.json. Keys here override it."
    )
    nvidia_config: AbsolutePath | None = Field(
        None, alias="nvidiaConfig", description="NVIDIA's plugin's file. Keys here override it."
    )
    hand_over: Annotated[Literal["nvidia", "gke"], AnyCase] = Field(
        "nvidia", alias="handOver", description="Through NVIDIA's runtime, or as nodes and mounts."
    )
    mig: MigStrategy = Field("none", description="Under which names MIG devices are offered.")
    mig_profile: MigProfile | None = Field(
        None, alias="migProfile", description="With `mig: single`, offer only this profile."
    )
    shares: Shares | None = Field(None, description="How many containers may time-share a device.")
    shares_of: dict[GpuResource, Shares] = Field(
        {}, alias="sharesOf", description="The same, for single resources."
    )
    rename_shared: bool = Field(
        False, alias="renameShared", description="Add .shared to a shared resource's name."
    )
    one_share_each: bool | None = Field(
        None, alias="oneShareEach", description="Refuse requests above one share. GKE's default."
    )
    placement: Annotated[Literal["spread", "pack"], AnyCase] = Field(
        "spread", description="Whether shares come from different devices first, or from one."
    )
    list_as: Ways = Field(
        ["envvar"], alias="listAs", description="How the runtime is told of the devices."
    )
    cdi_kind: _CdiKind = Field("k8s.device-plugin.nvidia.com/gpu", alias="cdiKind")
    pass_nodes: bool = Field(
        False, alias="passNodes", description="Give the device nodes too, as GKE's way always does."
    )
    dev_root: AbsolutePath = Field("/", alias="devRoot", description="The folder that holds dev/.")
    mounts: list[ExtraMount] | None = Field(None, description="In place of GKE's driver mounts.")
    ignored_xids: list[Xid] = Field(
        list(APPLICATION_XIDS), alias="ignoredXids", description="Any other Xid is a fault."
    )
    mps: NoMps = None

    def contradiction(self) -> tuple[str, str] | None:
        """A key that cannot hold beside the others, and what to do."""
        if self.gke_config and self.nvidia_config:
            return "nvidiaConfig", "gkeConfig is given too; keep one"
        if self.mig_profile and self.mig != "single":
            return "migProfile", "it needs 'mig: single'"
        has_own_mig_shares = "shares_of" in self.model_fields_set and not self.nvidia_config
        if has_own_mig_shares and self.mig != "mixed" and self.shares_of.keys() - {WHOLE_GPU}:
            return "sharesOf", f"without 'mig: mixed' there is only {WHOLE_GPU}"
        if self.hand_over != "gke":
            return None
        if self.mig == "mixed":
            return "mig", f"GKE's hand-over has only {WHOLE_GPU}; write 'mig: single'"
        for name in _NVIDIA_ONLY:
            field = type(self).model_fields[name]
            if getattr(self, name) != field.default:
                return field.alias or name, "it is for NVIDIA's hand-over, not GKE's; remove it"
        return None
