"""NVIDIA GPUs as NVML tells of them. udev knows only their PCI functions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MigDevice:
    uuid: str
    profile: str  # such as 1g.5gb
    gpu_instance: int
    compute_instance: int
    capability_minors: tuple[int, ...] = ()  # of its two nodes in /dev/nvidia-caps, if known


@dataclass(frozen=True)
class Gpu:
    uuid: str
    index: int  # as nvidia-smi counts
    minor: int
    address: str  # PCI, as sysfs writes it
    numa_node: int | None = None
    syspath: str = ""
    mig_enabled: bool = False
    mig_devices: tuple[MigDevice, ...] = ()
    reports_xids: bool = True
    trouble: str = ""  # why it cannot be read now; the rest is then as last read
    # These two stay until a reboot, or until the operator clears them.
    xids: tuple[int, ...] = ()  # all that it has had: the rule knows which are harmless
    lost: bool = False

    @property
    def node_name(self) -> str:
        return f"nvidia{self.minor}"

    def is_called(self, name: str) -> bool:
        """By index, PCI address, or any ID that the kubelet may have for it or a part of it."""
        whole = name.removeprefix("/dev/").partition("::")[0].partition("/")[0]
        parts = (each.uuid for each in self.mig_devices)
        return whole in (self.uuid, str(self.index), self.node_name, self.address, *parts)


@dataclass(frozen=True)
class GpuReading:
    gpus: tuple[Gpu, ...] | None = None  # None until NVML has answered: not the same as none
    trouble: str = ""  # why NVML does not answer
    warnings: tuple[str, ...] = ()
