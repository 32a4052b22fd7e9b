"""The values that the `gpus` section has in common with GKE's and NVIDIA's files."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from discovery.config.values import AnyCase, as_list

DOMAIN = "nvidia.com"
WHOLE_GPU = f"{DOMAIN}/gpu"
MIG_PREFIX = f"{DOMAIN}/mig-"
MOST_MPS_CLIENTS = 48
# No more of even the shortest IDs fit in one device list. The catalog knows how many do.
MOST_SHARES = 150_000

_PROFILE = r"(\d+c\.)?\d+g\.\d+gb[a-z.+-]{0,16}"
RESOURCE = rf"{re.escape(WHOLE_GPU)}|{re.escape(MIG_PREFIX)}(?!.*\+){_PROFILE}"


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def in_domain(name: str) -> str:
    return name if "/" in name else f"{DOMAIN}/{name}"


Shares = Annotated[int, Field(ge=1, le=MOST_SHARES)]
Xid = Annotated[int, Field(ge=0, le=9999)]
MigStrategy = Annotated[Literal["none", "single", "mixed"], AnyCase]
MigProfile = Annotated[str, matching(_PROFILE, "write a MIG profile, such as 1g.5gb")]
GpuResource = Annotated[
    str,
    AfterValidator(in_domain),
    matching(
        RESOURCE,
        f"name {WHOLE_GPU}, or a MIG resource such as {MIG_PREFIX}1g.5gb",
    ),
]
_Way = Literal["envvar", "volume-mounts", "cdi-cri", "cdi-annotations"]
Ways = Annotated[
    list[_Way],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=_Way | list[_Way]),
]
AnnotationPrefix = Annotated[
    str, matching(r"[a-z0-9.-]+/", "write a domain and a slash, such as cdi.k8s.io/")
]
