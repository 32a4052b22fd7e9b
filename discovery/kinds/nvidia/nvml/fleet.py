"""The GPUs as last read, kept through scans in which some or all cannot be. No I/O."""

from collections.abc import Iterable
from dataclasses import replace

from discovery.kinds.nvidia.nvml.faults import Faults, with_faults_of
from discovery.kinds.nvidia.nvml.library import Scan, Xid
from discovery.kinds.nvidia.readings import Gpu, GpuReading


class Fleet:
    def __init__(self, earlier: GpuReading) -> None:
        self._gpus = None if earlier.gpus is None else _without_faults(earlier.gpus)
        self._trouble = earlier.trouble
        self._strangers: list[str] = []

    def struck_by(self, xid: Xid) -> list[Gpu]:
        """Each with that fault. An Xid that names no GPU of ours could be any one's."""
        gpus = self._gpus or []
        for gpu in (each for each in gpus if each.uuid == xid.uuid):
            parts = tuple(
                (part.uuid, xid.number)
                for part in gpu.mig_devices
                if part.gpu_instance == xid.gpu_instance
                and xid.compute_instance in (None, part.compute_instance)
            )
            return [replace(gpu, mig_xids=parts) if parts else replace(gpu, xids=(xid.number,))]
        return [replace(gpu, xids=(xid.number,)) for gpu in gpus]

    def take(self, scan: Scan, faults: Faults) -> list[Gpu]:
        """Returns those that have fallen off the bus."""
        read = {gpu.uuid for gpu in scan.gpus}
        earlier = [*_without_faults(faults.values()), *(self._gpus or ())]
        missing = {gpu.index: gpu for gpu in earlier if gpu.uuid not in read}
        self._gpus, self._trouble, self._strangers, lost = list(scan.gpus), "", [], []
        for index, failure in scan.unreadable.items():
            if (gpu := missing.get(index)) is None:
                self._strangers.append(f"NVML cannot read GPU {index}: {failure.reason}")
                continue
            self._gpus.append(replace(gpu, trouble=f"NVML cannot read it: {failure.reason}"))
            if failure.is_lost:
                lost.append(replace(gpu, lost=True))
        return lost

    def fail(self, reason: str) -> None:
        self._trouble = reason
        if self._gpus:
            self._gpus = [replace(gpu, trouble=reason) for gpu in self._gpus]

    def reading(self, faults: Faults, *warnings: str) -> GpuReading:
        warnings = (*self._strangers, *filter(None, warnings))
        if self._gpus is None:
            return GpuReading(None, self._trouble, warnings)
        gpus = [with_faults_of(faults.get(gpu.uuid), gpu) for gpu in self._gpus]
        # The driver may drop a lost GPU from its list, and give its minor to another.
        gpus += [
            gpu
            for gpu in faults.values()
            if gpu.lost
            and not any(gpu.uuid == e.uuid or gpu.node_name == e.node_name for e in gpus)
        ]
        gpus.sort(key=lambda gpu: gpu.index if gpu.minor is None else gpu.minor)
        return GpuReading(tuple(gpus), self._trouble, warnings)


def _without_faults(gpus: Iterable[Gpu]) -> list[Gpu]:
    return [replace(gpu.without_faults(), known_signs=None) for gpu in gpus]
