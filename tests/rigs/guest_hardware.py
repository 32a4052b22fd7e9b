"""Emulated hardware to plug, for tests that `tests/rigs/guest/run.sh` has started in the guest."""

import itertools
import json
import os
import uuid
from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

_SECTOR = 512
_PARTITION_SECTORS = 8192
_FIRST_SECTOR = 2048
_numbers = itertools.count(1)


def shared_folder():
    """It has the same path for QEMU as in here."""
    if "DEVHERD_TEST_GUEST" not in os.environ or not os.path.exists("/dev/qmp"):
        raise RuntimeError("not inside the test guest: use `make test-hardware`")
    return Path(os.environ["DEVHERD_TEST_GUEST"])


class Monitor:
    """QEMU's monitor, on a port that only one process may open."""

    def __init__(self):
        self.folder = shared_folder()
        self._port = open("/dev/qmp", "rb", opener=lambda path, _: os.open(path, os.O_RDWR))  # noqa: SIM115
        self._ask("qmp_capabilities", {})  # Refused if an earlier run in this guest has asked.

    def call(self, command, arguments):
        reply = self._ask(command, arguments)
        assert "error" not in reply, f"{command} {arguments}: {reply['error']['desc']}"
        return reply["return"]

    def devices(self):
        return {each["name"] for each in self.call("qom-list", {"path": "/machine/peripheral"})}

    def close(self):
        self._port.close()

    def _ask(self, command, arguments):
        request = {"execute": command, "arguments": arguments, "id": uuid.uuid4().hex}
        os.write(self._port.fileno(), json.dumps(request).encode())
        return next(m for m in map(json.loads, self._port) if m.get("id") == request["id"])


class Image:
    """A disk's contents, with a GPT partition for each label."""

    def __init__(self, path, labels):
        self.path = path
        self.guids = {label: uuid.uuid4() for label in labels}
        self._starts = {
            label: _FIRST_SECTOR + index * _PARTITION_SECTORS for index, label in enumerate(labels)
        }
        with path.open("wb") as file:
            file.truncate(16 * 1024 * 1024)
        rows = "".join(
            f'start={start}, size={_PARTITION_SECTORS}, uuid={self.guids[label]}, name="{label}"\n'
            for label, start in self._starts.items()
        )
        run("sfdisk", "--no-tell-kernel", path, input=f"label: gpt\n{rows}")

    def link(self, label):
        return f"/dev/disk/by-partuuid/{self.guids[label]}"

    def assert_reached_by(self, host_path, label):
        """Data passes both ways between the image and a path in the guest."""
        inward, outward = os.urandom(16), os.urandom(16)
        offset = self._starts[label] * _SECTOR
        with self.path.open("r+b", buffering=0) as image, open(host_path, "r+b", 0) as node:
            os.pwrite(image.fileno(), inward, offset)
            os.posix_fadvise(node.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(node.fileno(), 16, 0) == inward
            os.pwrite(node.fileno(), outward, 0)
            os.fsync(node.fileno())
            assert os.pread(image.fileno(), 16, offset) == outward


class Hardware:
    """Each way to plug returns QEMU's name for the device, before the guest has noticed it."""

    def __init__(self, monitor):
        self._monitor = monitor
        self._buses = {}  # by plugged device

    def image(self, *labels):
        return Image(self._monitor.folder / f"{uuid.uuid4()}.img", labels)

    def multipath_image(self, *labels):
        """What every `multipath_controller` leads to."""
        if "seed" in self._monitor.devices():
            self.unplug("seed")
        return Image(self._monitor.folder / "multipath.img", labels)

    def built_in_nvme(self, *labels):
        """Probes the drive BUILTIN1 anew. Returns an image for each of its two namespaces."""
        function = nvme_function("BUILTIN1")
        (function / "driver" / "unbind").write_text(function.name)
        settle()
        images = [
            Image(self._monitor.folder / f"namespace{number}.img", labels) for number in (1, 2)
        ]
        Path("/sys/bus/pci/drivers_probe").write_text(function.name)
        return images

    def nvme(self, image, serial, *, numa_node=0):
        return self.plug("nvme", self._slot(numa_node), drive=self._drive(image), serial=serial)

    def multipath_controller(self, *, numa_node=0):
        """Without VFs: QEMU 10.0 aborts when an NVMe controller that can have them is unplugged."""
        return self.plug("nvme", self._slot(numa_node), subsys="multipath", serial="MULTI0001")

    def virtio_disk(self, image, serial, *, numa_node=0):
        drive = self._drive(image)
        return self.plug("virtio-blk-pci", self._slot(numa_node), drive=drive, serial=serial)

    def scsi_disk(self, image, serial, **options):
        return self.plug("scsi-hd", "scsi.0", drive=self._drive(image), serial=serial, **options)

    def usb_disk(self, image, serial, *, port):
        drive = self._drive(image)
        return self.plug("usb-storage", "xhci.0", port=f"1.{port}", drive=drive, serial=serial)

    def usb_serial(self, serial, *, port):
        """An FTDI adapter, 0403:6001, on port 1 to 8 of the hub."""
        line = f"line-{uuid.uuid4().hex[:8]}"
        self._monitor.call("chardev-add", {"id": line, "backend": {"type": "ringbuf", "data": {}}})
        options = {"chardev": line, "serial": serial, "always-plugged": True}
        return self.plug("usb-serial", "xhci.0", port=f"1.{port}", **options)

    def assert_serial_reached_by(self, host_path, adapter):
        token = uuid.uuid4().hex
        where = {"path": f"/machine/peripheral/{adapter}", "property": "chardev"}
        request = {"device": self._monitor.call("qom-get", where), "size": 4096}
        received = []

        def has_arrived():
            received.append(self._monitor.call("ringbuf-read", request))
            return token in "".join(received)

        descriptor = os.open(host_path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            os.write(descriptor, token.encode())
            wait_until(has_arrived, f"what {host_path} was sent to come out of {adapter}")
        finally:
            os.close(descriptor)

    def nic(self, name, *, speed=10_000):
        """Returns once its interface has this name and is up. Its cable stays inside QEMU."""
        return self._card("virtio-net-pci", name, 0, speed=speed, duplex="full")

    def sriov_nic(self, name, *, numa_node=0):
        """An Intel 82576, 8086:10c9, on the same hub as each `nic`. Its VFs are 8086:10ca."""
        run("modprobe", "--all", "igb", "igbvf")
        return self._card("igb", name, numa_node)

    def set_carrier(self, nic, is_up):
        self._monitor.call("set_link", {"name": nic, "up": is_up})

    def plug(self, driver, bus, **options):
        name = f"{driver}-{uuid.uuid4().hex[:8]}"
        self._monitor.call("device_add", {"driver": driver, "id": name, "bus": bus, **options})
        self._buses[name] = bus
        return name

    def unplug(self, *devices):
        """A PCIe device leaves only once the guest has let go of it, after 5 s or more."""
        for name in devices:
            self._monitor.call("device_del", {"id": name})
            self._buses.pop(name, None)
        wait_until(lambda: self._monitor.devices().isdisjoint(devices), f"{devices} to leave")

    def close(self):
        self.unplug(*self._buses)
        wait_until(lambda: not list(Path("/sys/bus/usb/devices").glob("*-1.*")), "an empty hub")
        settle()

    def _card(self, driver, name, numa_node, **options):
        number = next(_numbers)
        cable, address = f"cable-{uuid.uuid4().hex[:8]}", f"52:54:00:00:00:{number % 256:02x}"
        self._monitor.call("netdev_add", {"type": "hubport", "id": cable, "hubid": 0})
        options |= {"netdev": cable, "mac": address, "romfile": ""}
        device = self.plug(driver, self._slot(numa_node), **options)

        def interface():
            links = json.loads(run("ip", "-json", "link"))
            return next((link["ifname"] for link in links if link["address"] == address), None)

        wait_until(interface, f"an interface with the address {address}")
        settle()  # udevd may rename it.
        run("ip", "link", "set", interface(), "name", name, "up")
        return device

    def _slot(self, numa_node):
        slots = (f"slot{numa_node}{index}" for index in range(3))
        return next(slot for slot in slots if slot not in self._buses.values())

    def _drive(self, image):
        name = f"drive-{uuid.uuid4().hex[:8]}"
        file = {"driver": "file", "filename": str(image.path), "locking": "off"}
        self._monitor.call("blockdev-add", {"driver": "raw", "node-name": name, "file": file})
        return name


def nvme_function(serial):
    """The sysfs folder of a controller's PCI function."""

    def found():
        serials = Path("/sys/bus/pci").glob("devices/*/nvme/nvme*/serial")
        return next(
            (each.parents[2] for each in serials if each.read_text().strip() == serial), None
        )

    return wait_until(found, f"the controller {serial}")


def nic_function(interface):
    return Path("/sys/class/net", interface, "device").resolve()


def set_virtual_functions(physical, count):
    """Returns their sysfs folders, in order. The PF has to be up."""
    (interface,) = (physical / "net").iterdir()

    def has_link():
        states = [(interface / name).read_text() for name in ("carrier", "operstate")]
        return states == ["1\n", "up\n"]

    # Each change resets the link, and Linux 6.1's igb oopses if it comes up during the next.
    wait_until(has_link, f"{interface.name} to have its link")
    (physical / "sriov_numvfs").write_text(str(count))
    settle()
    return [(physical / f"virtfn{number}").resolve() for number in range(count)]


def bind(function, driver):
    (function / "driver_override").write_text(driver)
    if (function / "driver").exists():
        (function / "driver" / "unbind").write_text(function.name)
    Path("/sys/bus/pci/drivers_probe").write_text(function.name)


def group_of(function):
    return (function / "iommu_group").readlink().name


def settle():
    if os.path.exists("/run/udev/control"):
        run("udevadm", "settle")
