"""A device's ancestry in sysfs, and the facts that lie along it."""

import bisect
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from chassis.files import list_directory
from chassis.text import from_device

BLOCK = "/sys/class/block"
_ROOT = "/sys/devices"
_LONGEST_GAP = 16
# Binary, slow, or a way into the hardware itself.
_NOT_TO_BE_READ = ("config", "descriptors", "rom", "vpd", "uevent", "eeprom", "nvmem")
PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_USB_DEVICE = re.compile(r"usb\d+|\d+-(?P<port>[1-9][\d.]*)")
_USB_INTERFACE = re.compile(r"\d+-[\d.]+:\d+\.(?P<number>\d+)")
_NVME_SUBSYSTEM = re.compile(r".*/nvme-subsystem/[^/]+")
_NVME_CONTROLLER = re.compile(r"nvme\d+")
_SUBFUNCTION = re.compile(r"\w+\.sf\.\d+")
_VF_LINK = "virtfn"
_I2C_ADAPTER = re.compile(r"i2c-\d+")
# What is on these is a way into some hardware, and not hardware itself.
_CLASS_LIKE_BUSES = ("media", "iio", "gpio", "cec", "nvmem", "serial-base", "counter", "dax")
USB_ROOT_HUB = re.compile(r"usb\d+")
ATA_PORT = re.compile(r"ata\d+")
SCSI_DEVICE = re.compile(r"\d+:(?P<channel>\d+):(?P<target>\d+):(?P<lun>\d+)")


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


def in_natural_order(text: str) -> str:
    """A key by which input9 comes before input10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), text)


def rank_among(path: str) -> int:
    """From 1, among the folders beside it whose names differ only in their number."""
    folder, name = os.path.split(path)
    alike = re.compile(re.escape(name.rstrip("0123456789")) + r"\d+")
    others = filter(alike.fullmatch, list_directory(folder))
    return 1 + sum(in_natural_order(each) < in_natural_order(name) for each in others)


@dataclass(frozen=True)
class Ancestor:
    path: str
    name: re.Match[str]


class Ancestry:
    """A device and the directories above it, nearest first."""

    def __init__(self, syspath: str) -> None:
        self._syspath = syspath
        self.paths = list(_upwards(syspath))
        # An i2c chip has a name like a USB device's.
        self.usb = self.nearest(_USB_DEVICE, other_than="i2c")
        self.pci = self.nearest(PCI_ADDRESS)
        self._subfunction = self.nearest(_SUBFUNCTION) if self.pci and ".sf." in syspath else None
        # Hubs have a serial and IDs too, which are not the device's.
        self.own_paths = (
            self.paths[: self.paths.index(self.usb.path) + 1] if self.usb else self.paths
        )

    def attribute(self, name: str) -> str | None:
        """From the nearest directory that has the file, so a NIC's `speed` is never its bus's."""
        values = (read_attribute(path, name) for path in self.own_paths)
        if name == "state" and (controllers := nvme_controllers(self._syspath)):
            states = [read_attribute(controller, name) for controller in controllers]
            return "live" if "live" in states else states[0]  # One path is enough.
        return next((value for value in values if value is not None), None)

    def plain_attributes(self) -> dict[str, str]:
        """The short texts of the device and its hardware, for a person who is writing a match."""
        top = self.hardware_path() or self._syspath
        found: dict[str, str] = {}
        for path in (path for path in self.paths if path.startswith(top)):
            for name in set(list_directory(path)).difference(found, _NOT_TO_BE_READ):
                is_file = os.path.isfile(f"{path}/{name}") and not name.startswith("resource")
                if is_file and (value := read_attribute(path, name)) is not None:
                    found[name] = value
        return {k: v for k, v in sorted(found.items()) if 0 < len(v) <= 100 and v.isprintable()}

    def first_filled(self, name: str) -> str:
        return next(filter(None, (read_attribute(path, name) for path in self.own_paths)), "")

    def driver(self) -> str:
        return next(filter(None, (link_name(path, "driver") for path in self.own_paths)), "")

    def usb_id(self) -> str:
        return _vendor_and_product(self.usb, "idVendor", "idProduct")

    def pci_id(self) -> str:
        """What is plugged into a USB controller is no part of that controller."""
        return "" if self.usb else _vendor_and_product(self.pci, "vendor", "device")

    def numa_node(self) -> int | None:
        values = {next(filter(None, (read_attribute(p, "numa_node") for p in self.paths)), "")}
        if controllers := nvme_controllers(self._syspath):
            values = {read_attribute(controller, "numa_node") or "" for controller in controllers}
        value = values.pop() if len(values) == 1 else ""
        return int(value) if value.isdecimal() else None  # -1 means none.

    def hardware_path(self) -> str:
        """The one piece of hardware that this device is a part of."""
        # A disk's PCI function is its adapter, which other disks share.
        if ancestor := self.usb or self.nearest(SCSI_DEVICE):
            return ancestor.path
        if subsystem := _NVME_SUBSYSTEM.match(self._syspath):
            return subsystem[0]
        buses = {path: _bus_of(path) for path in self.paths}
        chips = (path for path, bus in buses.items() if bus in ("i2c", "spi"))
        on_a_bus = (path for path, bus in buses.items() if bus)
        return next(chips, "") or (self.pci.path if self.pci else next(on_a_bus, ""))

    def whole_path(self) -> str:
        """Of the nearest device that reaches all of this one.

        Whoever has a hub does not have what is plugged into it, nor a bridge what is behind it.
        """
        if self.pci and self.pci.path == self._syspath:
            return ""
        function = self.function_path()
        function = self.pci.path if self.pci and function == self._syspath else function
        for path in self.own_paths[1:]:
            is_function = path == function or _NVME_SUBSYSTEM.fullmatch(path)
            if is_function or os.path.exists(f"{path}/dev"):
                return path
        return ""

    def function_path(self) -> str:
        """Of the nearest PCI function, or of a subfunction of it."""
        function = self._subfunction or self.pci
        return function.path if function else ""

    def place_on_pf(self) -> tuple[str, str]:
        """If it is a VF or a subfunction: the address of its PF, and its number there."""
        if not self.pci or self.function_path() != self._syspath:
            return "", ""
        if self.pci.path != self._syspath:
            return self.pci.name[0], read_attribute(self._syspath, "sfnum") or ""
        pf = link_name(self._syspath, "physfn")
        return pf, pf and _vf_number(f"{os.path.dirname(self._syspath)}/{pf}", self.pci.name[0])

    def function(self) -> str:
        """What tells this device from others of its kind on one piece of hardware."""
        interface, scsi = self.nearest(_USB_INTERFACE), self.nearest(SCSI_DEVICE)
        numbers = {
            "if": interface.name["number"] if interface else None,
            "port": self.attribute("port_number") if interface else None,
            "lun": scsi.name["lun"] if scsi else None,
            "index": read_attribute(self._syspath, "index"),
            "n": self.attribute("nsid") if "/nvme" in self._syspath else None,
            "part": read_attribute(self._syspath, "partition"),
        }
        words = [f"{key}{value}" for key, value in numbers.items() if value and value != "0"]
        if self._subfunction:
            words.insert(0, f"sf{read_attribute(self._subfunction.path, 'sfnum') or ''}")
        return "-".join(words)

    def nearest(self, pattern: re.Pattern[str], *, other_than: str = "") -> Ancestor | None:
        """By its name. `other_than` is a subsystem."""
        for path in self.paths:
            # A NIC can be given any name, and "usb0" is a common one.
            is_net = os.path.basename(os.path.dirname(path)) == "net"
            name = None if is_net else pattern.fullmatch(os.path.basename(path))
            if name and not (other_than and link_name(path, "subsystem") == other_than):
                return Ancestor(path, name)
        return None


def _vf_number(pf_path: str, address: str) -> str:
    """A PF can have hundreds, whose addresses rise with their numbers."""
    links = sorted((n for n in list_directory(pf_path) if n.startswith(_VF_LINK)), key=len)
    at = bisect.bisect_left(links, address, key=lambda link: link_name(pf_path, link))
    is_found = at < len(links) and link_name(pf_path, links[at]) == address
    return links[at].removeprefix(_VF_LINK) if is_found else ""


def _bus_of(path: str) -> str:
    target = _link_target(path, "subsystem")
    bus = os.path.basename(target)
    if bus in _CLASS_LIKE_BUSES or _I2C_ADAPTER.fullmatch(os.path.basename(path)):
        return ""
    return bus if "/bus/" in target or bus in ("platform", "i2c", "spi") else ""


def _upwards(syspath: str) -> Iterator[str]:
    while syspath.startswith(f"{_ROOT}/"):
        yield syspath
        syspath = os.path.dirname(syspath)


def _vendor_and_product(ancestor: Ancestor | None, *names: str) -> str:
    if ancestor is None:
        return ""
    return ":".join(
        (read_attribute(ancestor.path, name) or "").removeprefix("0x") for name in names
    )
