"""Why a device that is present may still be of no use."""

from collections.abc import Mapping

from discovery.config.patterns import Pattern
from discovery.hardware.devices import STORAGE_SUBSYSTEMS, Device
from discovery.hardware.functions import LIVE_LINK_STATES

# "resetting" and "blocked" pass within moments, and I/O waits for them.
_DEAD_STATES = ("dead", "deleting", "connecting", "offline", "transport-offline")

ATTRIBUTES = frozenset(
    {("net", "operstate"), *((subsystem, "state") for subsystem in STORAGE_SUBSYSTEMS)}
)


def can_change_silently(device: Device) -> bool:
    return device.subsystem == "net" or (
        device.subsystem in STORAGE_SUBSYSTEMS and "state" in device.attributes
    )


def problem_of(device: Device, healthy_when: Mapping[str, Pattern], *, needs_link: bool) -> str:
    if device.subsystem == "net" and needs_link:
        if (state := device.attributes.get("operstate") or "unknown") not in LIVE_LINK_STATES:
            return f"the link of {device.name} is {state}"
    elif device.subsystem in STORAGE_SUBSYSTEMS:
        state = device.attributes.get("state", "")
        if state.startswith(_DEAD_STATES):
            part = "NVMe controller" if "/nvme" in device.syspath else "SCSI device"
            return f"the {part} of {device.name} is {state}"
    for name, pattern in healthy_when.items():
        if not pattern.matches_whole(value := device.attributes.get(name, "")):
            return f"{name} of {device.name} is '{value}', not '{pattern.text}'"
    return ""
