"""`devicematch: nvidia-gpu`, which is no pattern: it stands for a Jetson's built-in GPU."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from discovery.hardware.footprints import members_at
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.smarter.names import PREFIX
from discovery.rules.conditions import path_is
from discovery.rules.rule import Proposal
from discovery.rules.unit import Unit

KEYWORD = "nvidia-gpu"
TITLE = f"{PREFIX}{KEYWORD}{{number}}"

_GPUS = "/sys/devices/gpu.[0-9]*"
_RESOURCE = re.compile(f"{PREFIX}{KEYWORD}[0-9].*")

NEEDS = Needs(globs=frozenset({_GPUS}))
SELECTOR = (path_is(_GPUS),)


def could_give(resource: str) -> bool:
    return bool(_RESOURCE.fullmatch(resource))


def proposals(hardware: Hardware, ids: Sequence[str]) -> Iterator[Proposal]:
    """A pod gets only a variable. NVIDIA's container runtime reads it, and adds the nodes."""
    for match in hardware.matches[_GPUS]:
        number = posixpath.basename(match.path).removeprefix("gpu.")
        unit = Unit(
            name=f"{KEYWORD}{number}",
            ids=ids,
            members=tuple(members_at(match, hardware.devices)),
            env={"NVIDIA_VISIBLE_DEVICES": number},
        )
        yield Proposal(PREFIX + unit.name, unit)
