"""The values that the `gpus` section has in common with GKE's and NVIDIA's files."""

import re
from typing import Annotated, Literal, NoReturn

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from discovery.config.values import AnyCase, as_list

DOMAIN = "nvidia.com"
WHOLE_GPU = f"{DOMAIN}/gpu"
MIG_PREFIX = f"{DOMAIN}/mig-"
# These tell of a program's mistake, not of the GPU's health.
APPLICATION_XIDS = (13, 31, 43, 45, 68, 109)

_PROFILE = r"(\d+c\.)?\d+g\.\d+gb[a-z.+-]{0,16}"


def refuse_mps(_: object = None) -> NoReturn:
    raise ValueError("MPS is not supported; remove it, or use time-sharing")


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _in_domain(name: str) -> str:
    return name if "/" in name else f"{DOMAIN}/{name}"


NoMps = SkipJsonSchema[Annotated[None, BeforeValidator(refuse_mps)]]
Xid = Annotated[int, Field(ge=0, le=9999)]
MigStrategy = Annotated[Literal["none", "single", "mixed"], AnyCase]
MigProfile = Annotated[str, matching(_PROFILE, "write a MIG profile, such as 1g.5gb")]
GpuResource = Annotated[
    str,
    AfterValidator(_in_domain),
    matching(
        rf"{re.escape(WHOLE_GPU)}|{re.escape(MIG_PREFIX)}(?!.*\+){_PROFILE}",
        f"name {WHOLE_GPU}, or a MIG resource such as {MIG_PREFIX}1g.5gb",
    ),
]
_Way = Literal["envvar", "volume-mounts", "cdi-cri"]
Ways = Annotated[
    list[_Way],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=_Way | list[_Way]),
]
