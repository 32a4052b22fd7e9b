"""A device's ancestry in sysfs, and the facts that lie along it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from chassis.files import list_directory
from chassis.text import from_device

_ROOT = "/sys/devices"
_NVME_SUBSYSTEMS = f"{_ROOT}/virtual/nvme-subsystem"
_LONGEST_GAP = 16
# Binary, slow, or a way into the hardware itself.
_NOT_TO_BE_READ = ("config", "descriptors", "rom", "vpd", "uevent", "eeprom", "nvmem")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_USB_DEVICE = re.compile(r"usb\d+|\d+-(?P<port>[\d.]+)")
_USB_ROOT_HUB = re.compile(r"usb\d+")
_USB_INTERFACE = re.compile(r"\d+-[\d.]+:\d+\.(?P<number>\d+)")
_SCSI_DEVICE = re.compile(r"\d+:(?P<channel>\d+):(?P<target>\d+):(?P<lun>\d+)")
_NVME_SUBSYSTEM = re.compile(r".*/nvme-subsystem/[^/]+")
_NVME_CONTROLLER = re.compile(r"nvme\d+")


def read_attribute(directory: str, name: str) -> str | None:
    """None if there is no such file. A file that cannot be read now, like `speed`, is empty."""
    try:
        descriptor = os.open(f"{directory}/{name}", os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return link_name(directory, name) or None  # A link may lead out of our view of sysfs.
    except OSError:
        return ""
    try:
        return from_device(os.read(descriptor, 4096)).strip()
    except IsADirectoryError:
        return link_name(directory, name) or None  # As udev reads `driver`.
    except OSError:
        return ""
    finally:
        os.close(descriptor)


def link_name(directory: str, name: str) -> str:
    return os.path.basename(_link_target(directory, name))


def _link_target(directory: str, name: str) -> str:
    try:
        return from_device(os.readlink(f"{directory}/{name}"))
    except OSError:
        return ""


def read_attributes_like(directory: str, glob: str) -> dict[str, str]:
    """Those that are filled, of a pattern such as `ports/*/gids/*`."""
    head, star, tail = glob.partition("*")
    if not star:
        return {glob: value} if (value := read_attribute(directory, glob)) else {}
    found: dict[str, str] = {}
    empty_run = 0
    for name in sorted(list_directory(f"{directory}/{head}"), key=lambda name: (len(name), name)):
        values = read_attributes_like(directory, f"{head}{name}{tail}")
        found |= values
        # A GID table has hundreds of slots, and fills from the start.
        if (empty_run := 0 if values else empty_run + 1) > _LONGEST_GAP:
            break
    return found


def nvme_controllers(syspath: str) -> list[str]:
    """Those of a multipath NVMe disk, which does not lie below them as other disks do."""
    subsystem = _NVME_SUBSYSTEM.match(syspath)
    names = list_directory(subsystem[0]) if subsystem else []
    return [f"{subsystem[0]}/{n}" for n in names if subsystem and _NVME_CONTROLLER.fullmatch(n)]


@dataclass(frozen=True)
class _Ancestor:
    path: str
    name: re.Match[str]


class Ancestry:
    """A device and the directories above it, nearest first."""

    def __init__(self, syspath: str) -> None:
        self._syspath = syspath
        self._paths = list(_upwards(syspath))
        self._usb = self._nearest(_USB_DEVICE)
        self._pci = self._nearest(_PCI_ADDRESS)
        # Hubs have a serial and IDs too, which are not the device's.
        self._own = (
            self._paths[: self._paths.index(self._usb.path) + 1] if self._usb else self._paths
        )

    def attribute(self, name: str) -> str | None:
        """From the nearest directory that has the file, so a NIC's `speed` is never its bus's."""
        values = (read_attribute(path, name) for path in self._own)
        if name == "state" and (controllers := nvme_controllers(self._syspath)):
            states = [read_attribute(controller, name) for controller in controllers]
            return "live" if "live" in states else states[0]  # One path is enough.
        return next((value for value in values if value is not None), None)

    def plain_attributes(self) -> dict[str, str]:
        """The short texts of the device and its hardware, for a person who is writing a match."""
        top = self.hardware_path() or self._syspath
        found: dict[str, str] = {}
        for path in (path for path in self._paths if path.startswith(top)):
            for name in set(list_directory(path)).difference(found, _NOT_TO_BE_READ):
                is_file = os.path.isfile(f"{path}/{name}") and not name.startswith("resource")
                if is_file and (value := read_attribute(path, name)) is not None:
                    found[name] = value
        return {k: v for k, v in sorted(found.items()) if 0 < len(v) <= 100 and v.isprintable()}

    def first_filled(self, name: str) -> str:
        return next(filter(None, (read_attribute(path, name) for path in self._own)), "")

    def driver(self) -> str:
        return next(filter(None, (link_name(path, "driver") for path in self._own)), "")

    def usb_id(self) -> str:
        return _vendor_and_product(self._usb, "idVendor", "idProduct")

    def pci_id(self) -> str:
        """What is plugged into a USB controller is no part of that controller."""
        return "" if self._usb else _vendor_and_product(self._pci, "vendor", "device")

    def numa_node(self) -> int | None:
        values = {next(filter(None, (read_attribute(p, "numa_node") for p in self._paths)), "")}
        if controllers := nvme_controllers(self._syspath):
            values = {read_attribute(controller, "numa_node") or "" for controller in controllers}
        value = values.pop() if len(values) == 1 else ""
        return int(value) if value.isdecimal() else None  # -1 means none.

    def port(self) -> str:
        """USB bus and SCSI host numbers follow the order of probing, so neither is part of it."""
        controller = self._pci.name[0] if self._pci else ""
        if self._usb:
            if not controller and (root_hub := self._nearest(_USB_ROOT_HUB)):
                controller = os.path.basename(os.path.dirname(root_hub.path))
            return f"{controller}-usb-{self._usb.name['port'] or 0}"
        if controller and (scsi := self._nearest(_SCSI_DEVICE)):
            return f"{controller}-scsi-{scsi.name['channel']}:{scsi.name['target']}"
        return controller

    def hardware_path(self) -> str:
        """The one piece of hardware that this device is a part of."""
        # A disk's PCI function is its adapter, which other disks share.
        if ancestor := self._usb or self._nearest(_SCSI_DEVICE) or self._pci:
            return ancestor.path
        if subsystem := _NVME_SUBSYSTEM.match(self._syspath):
            return subsystem[0]
        on_a_bus = (path for path in self._paths if "/bus/" in _link_target(path, "subsystem"))
        return next(on_a_bus, "")

    def reaches(self, subsystem: str) -> tuple[str, ...]:
        """Some nodes write to a disk that lies beside them, not below."""
        folder, name = os.path.split(self._syspath)
        if subsystem in ("scsi_generic", "bsg") and (scsi := self._nearest(_SCSI_DEVICE, skip=1)):
            return (scsi.path,)
        if subsystem == "nvme-generic":
            return (f"{folder}/nvme{name.removeprefix('ng')}",)
        names = list_directory(_NVME_SUBSYSTEMS) if subsystem == "nvme" else []
        multipath = (f"{_NVME_SUBSYSTEMS}/{each}" for each in names)
        return tuple(path for path in multipath if link_name(path, name))

    def function(self) -> str:
        """What tells this device from others of its kind on one piece of hardware."""
        interface, scsi = self._nearest(_USB_INTERFACE), self._nearest(_SCSI_DEVICE)
        numbers = {
            "if": interface.name["number"] if interface else None,
            "port": self.attribute("port_number") if interface else None,
            "lun": scsi.name["lun"] if scsi else None,
            "index": read_attribute(self._syspath, "index"),
            "n": self.attribute("nsid") if "/nvme" in self._syspath else None,
            "part": read_attribute(self._syspath, "partition"),
        }
        return "-".join(f"{key}{value}" for key, value in numbers.items() if value and value != "0")

    def _nearest(self, pattern: re.Pattern[str], skip: int = 0) -> _Ancestor | None:
        for path in self._paths[skip:]:
            # A NIC can be given any name, and "usb0" is a common one.
            is_net = os.path.basename(os.path.dirname(path)) == "net"
            if not is_net and (name := pattern.fullmatch(os.path.basename(path))):
                return _Ancestor(path, name)
        return None


def _upwards(syspath: str) -> Iterator[str]:
    while syspath.startswith(f"{_ROOT}/"):
        yield syspath
        syspath = os.path.dirname(syspath)


def _vendor_and_product(ancestor: _Ancestor | None, *names: str) -> str:
    if ancestor is None:
        return ""
    return ":".join(
        (read_attribute(ancestor.path, name) or "").removeprefix("0x") for name in names
    )
