"""Why a device that is present may still be of no use."""

from collections.abc import Iterable, Iterator, Mapping

from discovery.model import Device, Hardware, HostUse
from discovery.patterns import Pattern

_STORAGE = ("block", "nvme", "nvme-generic", "scsi_generic", "bsg")
# "resetting" and "blocked" pass within moments, and I/O waits for them.
_DEAD_STATES = ("dead", "deleting", "connecting", "offline", "transport-offline")
# Tunnels and some drivers never leave "unknown".
_LIVE_LINK_STATES = ("up", "unknown")

ATTRIBUTES = frozenset({("net", "operstate"), *((subsystem, "state") for subsystem in _STORAGE)})


def can_change_silently(device: Device) -> bool:
    return device.subsystem == "net" or (
        device.subsystem in _STORAGE and "state" in device.attributes
    )


def problem_of(device: Device, healthy_when: Mapping[str, Pattern]) -> str:
    if device.subsystem == "net":
        if (state := device.attributes.get("operstate") or "unknown") not in _LIVE_LINK_STATES:
            return f"the link of {device.name} is {state}"
    elif device.subsystem in _STORAGE:
        state = device.attributes.get("state", "")
        if state.startswith(_DEAD_STATES):
            part = "NVMe controller" if "/nvme" in device.syspath else "SCSI device"
            return f"the {part} of {device.name} is {state}"
    for name, pattern in healthy_when.items():
        if not pattern.matches_whole(value := device.attributes.get(name, "")):
            return f"{name} of {device.name} is '{value}', not '{pattern.text}'"
    return ""


def host_use_of(devices: Iterable[Device], hardware: Hardware) -> HostUse | None:
    """The use of any disk that these nodes can write to."""
    storage = (
        each for each in devices if each.subsystem in _STORAGE or each.devtype == "usb_device"
    )
    uses = (use for device in storage for use in _uses_within_reach(device, hardware.host_use()))
    return max(uses, key=lambda use: use.is_certain, default=None)


def _uses_within_reach(device: Device, uses: Mapping[str, HostUse]) -> Iterator[HostUse]:
    for scope in (device.syspath, *device.reaches):
        for syspath, use in sorted(uses.items()):
            if f"{syspath}/".startswith(f"{scope}/") or scope.startswith(f"{syspath}/"):
                yield use
