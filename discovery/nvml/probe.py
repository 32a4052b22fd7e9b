"""One reading of the GPUs, printed as JSON, for commands that run without the service.

The only argument is the state directory, which is read and never written.
"""

import contextlib
import sys
from pathlib import Path

from pydantic import TypeAdapter

from discovery.gpus import GpuReading
from discovery.nvml.faults import FaultFile, UnusableFaults, merged
from discovery.nvml.fleet import Fleet
from discovery.nvml.library import Session, Unavailable


def read_once(state_dir: Path) -> GpuReading:
    fleet, file, faults, warning = Fleet(GpuReading()), FaultFile(state_dir), {}, ""
    try:
        faults = file.read()
    except (OSError, UnusableFaults) as error:
        warning = f"earlier faults are not known: {file.path}: {error}"
    try:
        with contextlib.closing(Session()) as session:
            lost = fleet.take(session.scan(), faults)
        faults = merged(faults, {gpu.uuid: gpu for gpu in lost})
    except Unavailable as error:
        fleet.fail(str(error))
    return fleet.reading(faults, warning)


if __name__ == "__main__":
    print(TypeAdapter(GpuReading).dump_json(read_once(Path(sys.argv[1]))).decode())
