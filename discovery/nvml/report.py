"""The helper's report: all that discovery, its own successor and the commands know of it."""

from pydantic import BaseModel, ConfigDict, ValidationError

from chassis.names import NVML
from chassis.reports import read_report
from chassis.settings import RuntimeDirectory
from discovery.gpus import Gpu, GpuReading
from discovery.nvml.kernel import boot_id


class NvmlReport(BaseModel):
    model_config = ConfigDict(defer_build=True)  # Most nodes have no GPU.

    boot_id: str
    state_dir: str
    answered_at: float  # CLOCK_MONOTONIC time at which a call to NVML last returned, or 0
    reading: GpuReading
    unsaved: dict[str, Gpu]  # faults that the state file lacks


def read_nvml_report(runtime: RuntimeDirectory) -> NvmlReport | None:
    try:
        report = NvmlReport.model_validate(read_report(runtime, NVML).get("content"))
    except ValidationError:
        return None
    return report if report.boot_id == boot_id() else None
