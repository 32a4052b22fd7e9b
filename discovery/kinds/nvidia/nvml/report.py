"""The helper's report: all that discovery, its own successor and the commands know of it."""

import msgspec

from chassis.process.reports import read_report
from chassis.settings import RuntimeDirectory
from discovery.kinds.nvidia import NVML
from discovery.kinds.nvidia.nvml.kernel import boot_id
from discovery.kinds.nvidia.readings import Gpu, GpuReading


class NvmlReport(msgspec.Struct):
    boot_id: str
    state_dir: str
    answered_at: float  # CLOCK_MONOTONIC time at which a call to NVML last returned, or 0
    reading: GpuReading
    unsaved: dict[str, Gpu]  # faults that the state file lacks


def read_nvml_report(runtime: RuntimeDirectory) -> NvmlReport | None:
    try:
        report = msgspec.convert(read_report(runtime, NVML).get("content"), NvmlReport)
    except msgspec.ValidationError:
        return None
    return report if report.boot_id == boot_id() else None
