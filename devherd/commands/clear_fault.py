"""`devherd clear-fault [GPU]`: forget one GPU's faults or all, with or without the service."""

import argparse
from dataclasses import replace
from pathlib import Path

from chassis.errors import UsageError, UserError
from chassis.files import connect_error
from chassis.settings import Settings
from chassis.state.file import UnusableState
from chassis.text import some_of
from discovery.kinds.nvidia.nvml.faults import FaultFile, Faults
from discovery.kinds.nvidia.nvml.report import read_nvml_report
from discovery.kinds.nvidia.readings import APPLICATION_XIDS, Gpu


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    runtime, name = settings.runtime_dir, arguments.name
    is_running = connect_error(runtime.supervisor_socket) is None
    report = read_nvml_report(runtime) if is_running else None
    file = FaultFile(Path(report.state_dir) if report else settings.state_dir)
    if report and report.unsaved:
        raise UserError(f"the service cannot write {file.path}; mend that first, or restart it")
    try:
        # The service's reading comes last: indexes can shift after a fault.
        known = file.read() | {gpu.uuid: gpu for gpu in (report and report.reading.gpus) or ()}
        chosen = _chosen(name, list(known.values()))
        cleared: list[tuple[Gpu, list[str]]] = []
        if chosen & file.read().keys():
            with file.editing() as faults:
                cleared = [_clear(uuid, name, faults) for uuid in sorted(chosen & faults.keys())]
    except UnusableState as error:
        raise UserError(f"{error}; delete it to clear all") from error
    except OSError as error:
        raise UserError(f"cannot change {file.path}: {error.strerror}") from error
    cleared = [(gpu, what) for gpu, what in cleared if what]
    for gpu, what in cleared:
        print(f"cleared {gpu.node_name} ({gpu.uuid}): {', '.join(what)}")
    if not cleared:
        is_part = any(gpu.parts_called(name or "") for gpu in known.values())
        print(f"{name} has no fault{' of its own' * is_part}." if name else "No GPU has a fault.")
    return 0


def _clear(uuid: str, name: str | None, faults: Faults) -> tuple[Gpu, list[str]]:
    """The name of a MIG device clears only what was that device's alone."""
    gpu = faults.pop(uuid)
    if parts := {part.uuid for part in gpu.parts_called(name or "")}:
        left = replace(gpu, mig_xids=tuple(each for each in gpu.mig_xids if each[0] not in parts))
        cleared = [f"Xid {xid}" for part, xid in gpu.mig_xids if part in parts]
        if of_all := gpu.faults_of([], APPLICATION_XIDS):
            print(f"{gpu.node_name} as a whole has {', '.join(of_all)}; name it to clear that.")
    else:
        left = gpu.without_faults()
        cleared = [each.removeprefix("the GPU has ") for each in gpu.faults_of(gpu.mig_devices)]
    if left.faults_of(left.mig_devices) or left.known_signs:
        faults[uuid] = left
    return gpu, cleared


def _chosen(name: str | None, gpus: list[Gpu]) -> set[str]:
    chosen = {gpu.uuid for gpu in gpus if name is None or gpu.is_called(name)}
    if name is not None and not chosen:
        names = some_of(sorted(gpu.node_name for gpu in gpus), 8)
        advice = f"there are {names}" if gpus else "none has a fault"
        raise UsageError(f"no GPU is known as '{name}'; {advice}")
    if name is not None and len(chosen) > 1:
        raise UsageError(f"'{name}' could be {' or '.join(sorted(chosen))}; give the UUID")
    return chosen
