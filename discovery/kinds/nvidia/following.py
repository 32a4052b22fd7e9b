"""Learning of GPUs from another process, so that NVML can never hold this one up."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Set
from dataclasses import replace
from pathlib import Path

import msgspec

from chassis.files import connect_error
from chassis.settings import Settings
from discovery.kinds.nvidia import NVML
from discovery.kinds.nvidia.cdi_specs import CdiSpecs
from discovery.kinds.nvidia.mps import MpsDaemon
from discovery.kinds.nvidia.nvml.report import NvmlReport, read_nvml_report
from discovery.kinds.nvidia.readings import CDI_NAMES, GpuReading, MpsPipes

_SILENT_AFTER = 6.0
_PROBE_LIMIT = 20.0
_SEE_LOG = f"see `devherd logs {NVML}`"


class HelperReports:
    """Follows the helper's report. While there is none, the last one holds."""

    def __init__(self, settings: Settings) -> None:
        self._runtime = settings.runtime_dir
        self._state_dir = settings.state_dir
        self._signature: tuple[int, int] | None = None
        self._report: NvmlReport | None = None
        self._specs = CdiSpecs(settings.cdi_dir)
        self._daemons: dict[MpsPipes, MpsDaemon] = {}

    def latest(self, questions: Set[Hashable]) -> GpuReading:
        return self._with_answers(self._reported(), questions, MpsDaemon.trouble)

    def for_command(self, questions: Set[Hashable]) -> GpuReading:
        """What the running service knows, else one reading of our own."""
        is_running = connect_error(self._runtime.requests) is None
        has_report = is_running and read_nvml_report(self._runtime)
        reading = self._reported() if has_report else probe(self._state_dir)
        return self._with_answers(reading, questions, MpsDaemon.wait_for_trouble)

    def _with_answers(
        self, reading: GpuReading, questions: Set[Hashable], ask: Callable[[MpsDaemon], str | None]
    ) -> GpuReading:
        if CDI_NAMES in questions:
            reading = replace(reading, cdi_names=self._specs.names(time.monotonic()))
        wanted = (each for each in questions if isinstance(each, MpsPipes))
        self._daemons = {each: self._daemons.get(each) or MpsDaemon(each) for each in wanted}
        for daemon in self._daemons.values():
            reading = replace(reading, mps_trouble=ask(daemon))
        return reading

    def _reported(self) -> GpuReading:
        with contextlib.suppress(OSError):
            status = self._runtime.report(NVML).stat()
            if (signature := (status.st_ino, status.st_ctime_ns)) != self._signature:
                self._signature = signature
                self._report = read_nvml_report(self._runtime) or self._report
        if self._report is None:
            return GpuReading(trouble=f"the {NVML} process has not reported yet; {_SEE_LOG}")
        reading, answered_at = self._report.reading, self._report.answered_at
        if not answered_at:
            return replace(reading, trouble="NVML is starting, and has not answered yet")
        if time.monotonic() > answered_at + _SILENT_AFTER:
            silence = f"NVML has stopped answering, so GPUs are listed as last seen; {_SEE_LOG}"
            return replace(reading, warnings=(*reading.warnings, silence))
        return reading


def probe(state_dir: Path, limit: float = _PROBE_LIMIT) -> GpuReading:
    # -P: nothing is imported from the working directory.
    command = [sys.executable, "-P", "-m", "discovery.kinds.nvidia.nvml.probe", str(state_dir)]
    pipe = subprocess.PIPE
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    try:
        output, errors = child.communicate(timeout=limit)
    except subprocess.TimeoutExpired:
        child.kill()
        # subprocess.run would wait for ever for one that is stuck in the driver.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=1)
        return GpuReading(trouble=f"NVML did not answer in {limit:g} s")
    try:
        return msgspec.json.decode(output.strip().rpartition(b"\n")[2], type=GpuReading)
    except msgspec.DecodeError:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
        return GpuReading(trouble=f"reading NVML failed: {last_words or child.returncode}")
