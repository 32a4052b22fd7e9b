"""How well two GPUs are connected, on the scale of NVIDIA's plugin."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pynvml

_PER_NVLINK = 100
_OVER_PCIE = {
    pynvml.NVML_TOPOLOGY_INTERNAL: 60,
    pynvml.NVML_TOPOLOGY_SINGLE: 50,
    pynvml.NVML_TOPOLOGY_MULTIPLE: 40,
    pynvml.NVML_TOPOLOGY_HOSTBRIDGE: 30,
    pynvml.NVML_TOPOLOGY_NODE: 20,
    pynvml.NVML_TOPOLOGY_SYSTEM: 10,
}

Closeness = dict[str, dict[str, int]]  # by one UUID and the other


def closeness_of(handles: Mapping[str, Any]) -> Closeness:
    """`handles` are by UUID. Whatever NVML does not tell counts as no connection."""
    found: Closeness = {uuid: {} for uuid in handles}
    if len(handles) < 2:
        return found
    links = {uuid: _nvlinks_of(handle) for uuid, handle in handles.items()}
    for one, other in itertools.combinations(handles, 2):
        score = 0
        with contextlib.suppress(pynvml.NVMLError):
            level = pynvml.nvmlDeviceGetTopologyCommonAncestor(handles[one], handles[other])
            score += _OVER_PCIE.get(level, 0)
        with contextlib.suppress(pynvml.NVMLError):
            address = pynvml.nvmlDeviceGetPciInfo(handles[other]).busId
            score += _PER_NVLINK * links[one][address.lower()]
        found[one][other] = found[other][one] = score
    return found


def _nvlinks_of(handle: Any) -> Counter[str]:
    """By the address at the far end. Links to an NVSwitch favour no GPU over another."""
    found: Counter[str] = Counter()
    for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
        with contextlib.suppress(pynvml.NVMLError):
            if pynvml.nvmlDeviceGetNvLinkState(handle, link):
                found[pynvml.nvmlDeviceGetNvLinkRemotePciInfo(handle, link).busId.lower()] += 1
    return found
