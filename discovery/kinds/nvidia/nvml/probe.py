"""One reading of the GPUs, printed as JSON, for commands that run without the service.

The only argument is the state directory, which is read and never written.
"""

import contextlib
import sys
from pathlib import Path

import msgspec

from chassis.state.file import UnusableState
from discovery.kinds.nvidia.nvml.faults import FaultFile, merged, with_signs
from discovery.kinds.nvidia.nvml.fleet import Fleet
from discovery.kinds.nvidia.nvml.library import Session, Unavailable
from discovery.kinds.nvidia.readings import GpuReading


def read_once(state_dir: Path) -> GpuReading:
    fleet, file, faults, warning = Fleet(GpuReading()), FaultFile(state_dir), {}, ""
    try:
        faults = file.read()
    except (OSError, UnusableState) as error:
        warning = f"earlier faults are not known: {error}"
    try:
        with contextlib.closing(Session()) as session:
            lost = fleet.take(scan := session.scan(), faults)
            signs = [with_signs(gpu, session.signs_of(gpu.uuid), faults) for gpu in scan.gpus]
        faults = merged(faults, {gpu.uuid: gpu for gpu in (*lost, *signs) if gpu})
    except Unavailable as error:
        fleet.fail(str(error))
    return fleet.reading(faults, warning)


if __name__ == "__main__":
    print(msgspec.json.encode(read_once(Path(sys.argv[1]))).decode())
