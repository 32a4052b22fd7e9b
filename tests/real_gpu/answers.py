"""What NVML answers for the first GPU. Run as a script, this prints that. It only reads."""

import json
import os
import subprocess
import sys
from pathlib import Path

# What sets one GPU apart from another. The fake is told these, and has to get the rest right.
_OF_THE_MODEL = ("minor", "bus_id", "memory", "capability", "remapped_rows", "recovery_action")
_UNSUPPORTED = "NotSupported"


def answers_in(environment):
    command = [sys.executable, "-P", Path(__file__)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return json.loads(done.stdout)


def fakes_answers_for(real, folder):
    from tests.rigs.gpus import Driver

    told = {
        key: None if real[key] == _UNSUPPORTED else real[key] for key in _OF_THE_MODEL & real.keys()
    }
    if real["mig_mode"] == _UNSUPPORTED:
        told["profiles"] = None
    if real.get("uncorrected") == _UNSUPPORTED:
        told["ecc_errors"] = None
    (driver := Driver(folder)).add(**told)
    return answers_in(driver.environment)


def _answers():
    import pynvml as nvml

    nvml.nvmlInit()
    gpu, events = nvml.nvmlDeviceGetHandleByIndex(0), nvml.nvmlEventSetCreate()

    def recovery_action():
        (field,) = nvml.nvmlDeviceGetFieldValues(gpu, [nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
        if field.nvmlReturn:
            raise nvml.NVMLError(field.nvmlReturn)
        return field.value.uiVal

    uncorrected = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
    questions = {
        "minor": lambda: nvml.nvmlDeviceGetMinorNumber(gpu),
        "bus_id": lambda: nvml.nvmlDeviceGetPciInfo(gpu).busId,
        "memory": lambda: nvml.nvmlDeviceGetMemoryInfo(gpu).total,
        "capability": lambda: nvml.nvmlDeviceGetCudaComputeCapability(gpu),
        "mig_mode": lambda: nvml.nvmlDeviceGetMigMode(gpu),
        "most_mig_devices": lambda: nvml.nvmlDeviceGetMaxMigDeviceCount(gpu),
        "remapped_rows": lambda: nvml.nvmlDeviceGetRemappedRows(gpu),
        "recovery_action": recovery_action,
        "uncorrected": lambda: nvml.nvmlDeviceGetTotalEccErrors(gpu, *uncorrected),
        "listening": lambda: nvml.nvmlDeviceRegisterEvents(
            gpu, nvml.nvmlEventTypeXidCriticalError, events
        ),
        "waiting": lambda: nvml.nvmlEventSetWait_v2(events, 10).eventData,
    }
    for name, ask in questions.items():
        try:
            yield name, ask()
        except nvml.NVMLError as error:
            yield name, type(error).__name__.removeprefix("NVMLError_")


if __name__ == "__main__":
    print(json.dumps(dict(_answers())))
