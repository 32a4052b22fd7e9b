"""NVIDIA GPUs, as NVIDIA's and GKE's plugins offer them."""

from chassis.process.memory import Helper
from discovery.kinds.kind import HelperProcess, Kind

NVML = "nvml"

KIND = Kind(
    keys={"gpus": lambda section: [section]},
    section=f"{__name__}.config:NvidiaConfig",
    rules=f"{__name__}.rules:rules",
    process=HelperProcess(
        # A Python process that had initialised NVML on an H100 had this much resident.
        helper=Helper(NVML, "the GPU helper", mib=50, without_it="GPUs are not offered"),
        serve=f"{__name__}.nvml.helper:serve",
        follower=f"{__name__}.following:HelperReports",
    ),
)
