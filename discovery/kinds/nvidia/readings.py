"""NVIDIA GPUs as NVML tells of them. udev knows only their PCI functions."""

from collections.abc import Collection
from dataclasses import dataclass, replace

# These tell of a program's mistake, not of the GPU's health.
APPLICATION_XIDS = (13, 31, 43, 45, 68, 109)


@dataclass(frozen=True)
class MigDevice:
    uuid: str
    profile: str  # such as 1g.5gb
    gpu_instance: int
    compute_instance: int
    capability_minors: tuple[int, ...] = ()  # of its two nodes in /dev/nvidia-caps, if known
    slot: int = 0  # as nvidia-smi counts


@dataclass(frozen=True)
class Gpu:
    uuid: str
    index: int  # as nvidia-smi counts
    minor: int | None  # A GPU that is part of a board's chip has neither of these two.
    address: str  # PCI, as sysfs writes it
    numa_node: int | None = None
    syspath: str = ""
    memory: int = 0  # bytes
    capability: tuple[int, int] = (0, 0)  # CUDA's
    closeness: tuple[tuple[str, int], ...] = ()  # to each other GPU, by UUID
    mig_enabled: bool = False
    mig_devices: tuple[MigDevice, ...] = ()
    mig_trouble: str = ""  # why those cannot be read
    reports_xids: bool = True
    trouble: str = ""  # why it cannot be read now; the rest is then as last read
    # These stay until a reboot, or until the operator clears them.
    xids: tuple[int, ...] = ()  # all that it has had: the rule knows which are harmless
    mig_xids: tuple[tuple[str, int], ...] = ()  # those that named one MIG device, with its UUID
    lost: bool = False
    signs: tuple[str, ...] = ()  # of faults that came while nobody listened
    # The signs that NVML showed when last asked, so that none counts twice. None: not asked.
    known_signs: tuple[str, ...] | None = None

    @property
    def node_name(self) -> str:
        return f"gpu{self.index}" if self.minor is None else f"nvidia{self.minor}"

    def without_faults(self) -> "Gpu":
        return replace(self, xids=(), mig_xids=(), lost=False, signs=())

    def faults_of(self, parts: Collection[MigDevice], ignored: Collection[int] = ()) -> list[str]:
        """Its own, and those of some of its MIG devices."""
        # What a MIG device had before it was destroyed may be in any of its successors.
        others = {part.uuid for part in self.mig_devices if part not in parts}
        xids = dict.fromkeys((*self.xids, *(n for uuid, n in self.mig_xids if uuid not in others)))
        heard = (f"Xid {xid}" for xid in xids if xid not in ignored)
        return [*heard, *self.signs, *["the GPU has fallen off the bus"] * self.lost]

    def parts_called(self, name: str) -> list[MigDevice]:
        """By any ID that the kubelet may have for them."""
        uuid, (_, _, instance) = name.partition("::")[0], name.partition("/gi")
        number = instance.partition("/")[0]
        return [p for p in self.mig_devices if p.uuid == uuid or str(p.gpu_instance) == number]

    def is_called(self, name: str) -> bool:
        """By index, PCI address, or any ID that the kubelet may have for it or a part of it."""
        whole = name.removeprefix("/dev/").partition("::")[0].partition("/")[0]
        parts = (each.uuid for each in self.mig_devices)
        return whole in (self.uuid, str(self.index), self.node_name, self.address, *parts)


@dataclass(frozen=True)
class Signs:
    """What NVML shows now of a GPU's faults."""

    of_state: tuple[str, ...] = ()  # The whole GPU needs mending.
    of_errors: str = ""  # a count, to which each Xid may have added
    are_complete: bool = False


# What a rule can ask for, beside the GPUs.
CDI_NAMES = "CDI names"


@dataclass(frozen=True)
class MpsPipes:
    directories: tuple[str, ...]  # The first that we have is the daemon's.


@dataclass(frozen=True)
class GpuReading:
    gpus: tuple[Gpu, ...] | None = None  # None until NVML has answered: not the same as none
    trouble: str = ""  # why NVML does not answer
    warnings: tuple[str, ...] = ()
    # The helper knows nothing of these two. They are filled in if a rule asks.
    cdi_names: frozenset[tuple[str, str]] = frozenset()  # each with its GPU's node, such as nvidia0
    mps_trouble: str | None = ""  # None until the daemon has had its time to answer
