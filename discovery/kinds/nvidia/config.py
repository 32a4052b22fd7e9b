"""The `gpus` section."""

from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, ModelWrapValidatorHandler, ValidationInfo, model_validator

from discovery.config.reading import Reading
from discovery.config.schema import Config
from discovery.config.section import ExtraMount, Offered
from discovery.config.values import AbsolutePath, AnyCase, FilePath
from discovery.kinds.nvidia import values
from discovery.kinds.nvidia.files import GkeFile, NvidiaFile
from discovery.kinds.nvidia.readings import APPLICATION_XIDS

_NVIDIA_ONLY = (
    "list_as",
    "cdi_kind",
    "pass_nodes",
    "rename_shared",
    "id_strategy",
    "annotation_prefix",
)
_VariableName = Annotated[
    str, values.matching(r"[A-Za-z_]\w*", "a variable's name has letters, digits and _")
]
_CdiKind = Annotated[
    str, values.matching(r"[\w.-]+/[\w.-]+", "write vendor/class, as in nvidia.com/gpu")
]


class Gpus(Offered):
    offers_when_empty = True

    gke_config: FilePath | None = Field(
        None, alias="gkeConfig", description="GKE's gpu_config.json. Keys here override it."
    )
    nvidia_config: FilePath | None = Field(
        None, alias="nvidiaConfig", description="NVIDIA's plugin's file. Keys here override it."
    )
    hand_over: Annotated[Literal["nvidia", "gke"], AnyCase] = Field(
        "nvidia", alias="handOver", description="Through NVIDIA's runtime, or as nodes and mounts."
    )
    mig: values.MigStrategy = Field(
        "none", description="Under which names MIG devices are offered."
    )
    mig_profile: values.MigProfile | None = Field(
        None, alias="migProfile", description="With `mig: single`, offer only this profile."
    )
    shares: values.Shares | None = Field(
        None, description="How many containers may share a device."
    )
    shares_of: dict[values.GpuResource, values.Shares] = Field(
        {}, alias="sharesOf", description="The same, for single resources."
    )
    rename_shared: bool = Field(
        False, alias="renameShared", description="Add .shared to a shared resource's name."
    )
    one_share_each: bool | None = Field(
        None,
        alias="oneShareEach",
        description="Refuse requests above one share. The default for GKE, and for NVIDIA's MPS.",
    )
    placement: Annotated[Literal["spread", "pack"], AnyCase] = Field(
        "spread", description="Whether shares come from different devices first, or from one."
    )
    list_as: values.Ways = Field(
        ["envvar"], alias="listAs", description="How the runtime is told of the devices."
    )
    id_strategy: Annotated[Literal["uuid", "index"], AnyCase] = Field(
        "uuid", alias="identifyBy", description="What the runtime is told of each device."
    )
    cdi_kind: _CdiKind | None = Field(
        None, alias="cdiKind", description="By default, whichever of NVIDIA's two a spec has."
    )
    annotation_prefix: values.AnnotationPrefix = Field("cdi.k8s.io/", alias="cdiAnnotationPrefix")
    env: dict[_VariableName, str] = Field({}, description="Further variables for the container.")
    pass_nodes: bool = Field(
        False, alias="passNodes", description="Give the device nodes too, as GKE's way always does."
    )
    dev_root: AbsolutePath = Field("/", alias="devRoot", description="The folder that holds dev/.")
    mounts: list[ExtraMount] | None = Field(None, description="In place of GKE's driver mounts.")
    ignored_xids: list[values.Xid] = Field(
        list(APPLICATION_XIDS),
        alias="ignoredXids",
        description="Any other Xid is a fault.",
    )
    mps: bool = Field(False, description="Share through MPS, and not by taking turns.")
    mps_root: AbsolutePath | None = Field(
        None, alias="mpsRoot", description="The MPS daemon's folder on the host."
    )

    def shares_for(self, resource: str) -> int | None:
        return self.shares_of.get(resource, self.shares)

    @model_validator(mode="wrap")
    @classmethod
    def _with_named_file(
        cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        """Keys here override those of GKE's or NVIDIA's own file."""
        reading = cast(Reading, info.context)
        gke = reading.named_file(("gpus", "gkeConfig"), GkeFile, optional=True)
        file = reading.named_file(("gpus", "nvidiaConfig"), NvidiaFile) or gke
        from_file = file.as_gpus() if file else {}
        own = validate(given)
        if "shares" in own.model_fields_set:  # The file has them by resource, which would win.
            from_file.pop("shares_of", None)
        gpus = own.model_copy(
            update={k: from_file[k] for k in from_file.keys() - own.model_fields_set}
        )
        if contradiction := gpus._contradiction():
            reading.refuse(("gpus", contradiction[0]), contradiction[1])
        return gpus

    def _contradiction(self) -> tuple[str, str] | None:
        """A key that cannot hold beside the others, and what to do."""
        if self.gke_config and self.nvidia_config:
            return "nvidiaConfig", "gkeConfig is given too; keep one"
        if self.mig_profile and self.mig != "single":
            return "migProfile", "it needs 'mig: single'"
        has_own_mig_shares = "shares_of" in self.model_fields_set and not self.nvidia_config
        if (
            has_own_mig_shares
            and self.mig != "mixed"
            and self.shares_of.keys() - {values.WHOLE_GPU}
        ):
            return "sharesOf", f"without 'mig: mixed' there is only {values.WHOLE_GPU}"
        if self.mps and not self.shares_for(values.WHOLE_GPU):
            return "mps", f"say how many containers share each {values.WHOLE_GPU} in 'shares'"
        return self._unfit_for_gke() if self.hand_over == "gke" else self._unfit_for_nvidia()

    def _unfit_for_nvidia(self) -> tuple[str, str] | None:
        if self.mps and self.mig == "mixed":
            return "mig", "NVIDIA's MPS daemon does not work with 'mixed'; write 'none'"
        if self.mps and not 1 < (self.shares_for(values.WHOLE_GPU) or 0) <= values.MOST_MPS_CLIENTS:
            return "shares", f"MPS takes 2 to {values.MOST_MPS_CLIENTS} containers on a GPU"
        return None

    def _unfit_for_gke(self) -> tuple[str, str] | None:
        if self.mig == "mixed":
            return "mig", f"GKE's hand-over has only {values.WHOLE_GPU}; write 'mig: single'"
        for name in _NVIDIA_ONLY:
            field = type(self).model_fields[name]
            if getattr(self, name) != field.default:
                return field.alias or name, "it is for NVIDIA's hand-over, not GKE's; remove it"
        return None


class NvidiaConfig(Config):
    gpus: Gpus | None = Field(None, description="NVIDIA GPUs. `gpus: {}` offers each one whole.")
