"""What NVML still shows of a fault that nobody heard."""

from collections.abc import Callable
from typing import Any

import pynvml

from chassis.text import counted
from discovery.kinds.nvidia.readings import Signs

_RECOVERY_ACTIONS = {
    pynvml.NVML_GPU_RECOVERY_ACTION_GPU_RESET: "a reset",
    pynvml.NVML_GPU_RECOVERY_ACTION_NODE_REBOOT: "a reboot",
    pynvml.NVML_GPU_RECOVERY_ACTION_DRAIN_P2P: "its peer-to-peer traffic to stop",
    pynvml.NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "a drain and a reset",
    pynvml.NVML_GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: "its IMEX domain to be recovered",
    pynvml.NVML_GPU_RECOVERY_ACTION_BUS_RESET: "a reset of its bus",
    pynvml.NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT: "a reboot of the whole system",
}


def signs_of(handle: Any) -> Signs:
    """Many GPUs answer only some of these, as one in MIG mode does."""
    answers = [_answer(ask, handle) for ask in (_recovery, _remapping, _uncorrected)]
    *of_its_state, of_its_errors = answers
    return Signs(tuple(filter(None, of_its_state)), of_its_errors or "", None not in answers)


def _answer(ask: Callable[[Any], str], handle: Any) -> str | None:
    try:
        return ask(handle)
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        return ""
    except pynvml.NVMLError:
        return None


def _recovery(handle: Any) -> str:
    (field,) = pynvml.nvmlDeviceGetFieldValues(handle, [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    if field.nvmlReturn != pynvml.NVML_SUCCESS or not (action := field.value.uiVal):
        return ""
    return f"the driver asks for {_RECOVERY_ACTIONS.get(action, f'recovery action {action}')}"


def _remapping(handle: Any) -> str:
    """One that is only pending does no harm: the driver keeps programs off those pages."""
    *_, has_failed = pynvml.nvmlDeviceGetRemappedRows(handle)
    return "a row of its memory could not be remapped" if has_failed else ""


def _uncorrected(handle: Any) -> str:
    kind = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    count = pynvml.nvmlDeviceGetTotalEccErrors(handle, kind, pynvml.NVML_VOLATILE_ECC)
    return counted(count, "uncorrected memory error") if count else ""
