"""The other nodes that software opens along with a device's own."""

import re
from collections.abc import Sequence

from discovery.hardware.devices import Device

_SCSI_COMMANDS = ("scsi_tape", "scsi_changer")
_VIDEO = ("video4linux", "media")


def nodes_to_work(device: Device, devices: Sequence[Device]) -> list[Device]:
    """The device itself, and then the nodes of its hardware that it needs."""
    path = device.hardware_path
    others = [d for d in devices if path and d.hardware_path == path and d.node and d != device]
    subsystems = _subsystems(device, others)
    needed = [each for each in others if each.subsystem in subsystems]
    if device.subsystem == "dvb":  # A card has an adapter for each of its tuners.
        adapter = device.name.partition(".")[0]
        own = [each for each in needed if each.name.partition(".")[0] == adapter]
        if all((d.function, d.sibling) == (device.function, device.sibling) for d in own):
            needed = own
    return [device, *needed]


def _subsystems(device: Device, others: list[Device]) -> tuple[str, ...]:
    # Ripping, burning, LTFS and tape robots send their commands through the sg node.
    if device.subsystem in _SCSI_COMMANDS or re.fullmatch(r"sr\d+", device.name):
        return device.subsystem, "scsi_generic"
    if device.subsystem == "media" and not any(d.subsystem == "video4linux" for d in others):
        return ()
    if device.subsystem in _VIDEO:
        return _VIDEO
    # A render node works alone, and must not bring the card's power over the display with it.
    is_card = device.subsystem == "drm" and device.name.startswith("card")
    return (device.subsystem,) if is_card or device.subsystem in ("sound", "dvb") else ()


def control_nodes(device: Device) -> list[str]:
    """Those that all devices of a driver have in common. Not every machine has them."""
    if device.subsystem == "sound" and device.hardware_path:
        return ["/dev/snd/timer"]
    if device.subsystem == "drm" and device.driver == "amdgpu":
        return ["/dev/kfd"]
    if device.subsystem == "infiniband_verbs":
        return ["/dev/infiniband/rdma_cm"]
    if re.fullmatch(r"/dev/nvidia\d+", device.node):
        return ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"]
    return []
