"""The devices that the kernel and udevd make for each kind of generated thing.

A thing consists of cells, such as a range of sectors or a PCI function. Two nodes can disturb one
another exactly if they reach a common cell.
"""

import zlib
from dataclasses import dataclass, field, replace

PCI = "/sys/devices/pci0000:00"
_SATA, _HUB = f"{PCI}/0000:00:17.0", f"{PCI}/0000:00:14.0/usb1"
ADAPTER, STICK, GPU, AUDIO = "10c4:ea60", "0781:5581", "10de:1eb8", "10de:10f8"


@dataclass(frozen=True)
class KernelDevice:
    syspath: str
    subsystem: str
    kind: str = ""  # what a config can ask for, such as "partition" or "tty"
    node: str = ""
    cells: frozenset = frozenset()
    links: tuple = ()
    attributes: dict = field(default_factory=dict)
    sysfs_links: dict = field(default_factory=dict)
    uevent: dict = field(default_factory=dict)
    record: dict = field(default_factory=dict)  # what udevd adds
    thing: str = ""
    model: str = ""  # vendor:product
    arrival: int = 0  # differs each time that the kernel makes the device

    @property
    def label(self):
        return self.record.get("ID_PART_ENTRY_NAME", "")


def _digits(text):
    return f"{zlib.crc32(text.encode()):08x}"


def _pci(syspath, model="8086:a0ed", **more):
    vendor, product = model.split(":")
    ids = {"vendor": f"0x{vendor}", "device": f"0x{product}", "class": "0x030000"}
    return KernelDevice(syspath, "pci", attributes=ids, model=model, **more)


def labelled(device, label):
    links = [each for each in device.links if "/by-partlabel/" not in each]
    return replace(
        device,
        links=(*links, f"/dev/disk/by-partlabel/{label}"),
        uevent={**device.uevent, "PARTNAME": label},
        record={**device.record, "ID_PART_ENTRY_NAME": label},
    )


def _disk(thing, syspath, links, number, *, name=None, labels=None, **attributes):
    """The disk first, and then its partitions and the volumes on those."""
    name, labels = name or thing.name, thing.labels if labels is None else labels
    kernel_name, below = syspath.rpartition("/")[2], []
    for index, label in enumerate(labels, start=1):
        child = f"{kernel_name}{'p' * kernel_name[-1].isdigit()}{index}"
        uuid = _digits(f"{name}{index}")
        partition = KernelDevice(
            f"{syspath}/{child}",
            "block",
            "partition",
            f"/dev/{child}",
            frozenset({f"{name}/part{index}"}),
            (*(f"{each}-part{index}" for each in links), f"/dev/disk/by-partuuid/{uuid}"),
            {"partition": index, "size": 2048},
            uevent={"DEVTYPE": "partition"},
            record={"ID_PART_ENTRY_UUID": uuid},
        )
        partition = labelled(partition, label)
        has_volumes = thing.has_volumes and index == len(labels)
        below += _with_volumes(partition, uuid, number) if has_volumes else [partition]
    cells = frozenset({f"{name}/table"}).union(*(each.cells for each in below))
    node, uevent = f"/dev/{kernel_name}", {"DEVTYPE": "disk"}
    attributes["size"] = 8192
    return [
        KernelDevice(syspath, "block", "disk", node, cells, links, attributes, {}, uevent),
        *below,
    ]


def _with_volumes(partition, group, number):
    (cell,), volumes = partition.cells, []
    for name in ("lv0", "lv1"):
        dm, uuid = f"dm-{number('dm')}", f"LVM-{group}{name}"
        volumes.append(
            KernelDevice(
                f"/sys/devices/virtual/block/{dm}",
                "block",
                "volume",
                f"/dev/{dm}",
                frozenset({f"{cell}/{name}"}),
                (f"/dev/mapper/vg{group}-{name}", f"/dev/disk/by-id/dm-uuid-{uuid}"),
                {"dm/uuid": uuid, "dm/name": f"vg{group}-{name}", "size": 1024},
                {f"slaves/{partition.node[5:]}": partition.syspath},
                {"DEVTYPE": "disk"},
                {"DM_VG_NAME": f"vg{group}", "DM_UUID": uuid},
            )
        )
    physical = replace(
        partition,
        cells=frozenset({f"{cell}/lvm"}).union(*(each.cells for each in volumes)),
        sysfs_links={f"holders/{each.node[5:]}": each.syspath for each in volumes},
        record={**partition.record, "ID_FS_TYPE": "LVM2_member", "ID_FS_USAGE": "raid"},
    )
    return [physical, *volumes]


def _scsi(thing, above, links, number, *, wwid=""):
    host, sg = number("host"), f"sg{number('sg')}"
    scsi = f"{above}/host{host}/target{host}:0:0/{host}:0:0:0"
    links += (f"/dev/disk/by-id/wwn-0x{wwid}",) * bool(wwid)
    disk = _disk(thing, f"{scsi}/block/sd{chr(ord('a') + number('sd'))}", links, number)
    attributes = {"state": "running", "model": "Disk", **({"wwid": f"naa.{wwid}"} if wwid else {})}
    return [
        KernelDevice(scsi, "scsi", attributes=attributes),
        *disk,
        KernelDevice(
            f"{scsi}/scsi_generic/{sg}", "scsi_generic", "sg", f"/dev/{sg}", disk[0].cells
        ),
    ]


def _sata(thing, number):
    port = f"{_SATA}/ata{thing.port}"
    links = (f"/dev/disk/by-path/pci-0000:00:17.0-ata-{thing.port}",)
    return [
        KernelDevice(
            f"{port}/ata_port/ata{thing.port}", "ata_port", attributes={"port_no": thing.port}
        ),
        *_scsi(thing, port, links, number, wwid=thing.serial and _digits(thing.serial)),
    ]


def _lun(thing, number):
    """One path to a disk that is cabled to two adapters."""
    address = f"0000:00:2{thing.port}.0"
    links = (f"/dev/disk/by-path/pci-{address}-scsi-0:0:0:0",)
    path = _scsi(thing, f"{PCI}/{address}", links, number, wwid=_digits(thing.serial))
    return [_pci(f"{PCI}/{address}"), *path]


def _nvme(thing, number):
    """Two namespaces, of which the first has the partitions."""
    function, index = f"{PCI}/0000:00:3{thing.port}.0", number("nvme")
    controller, below = f"{function}/nvme/nvme{index}", []
    for nsid in (1, 2):
        name, ng = f"{thing.name}/n{nsid}", f"ng{index}n{nsid}"
        by_serial = f"/dev/disk/by-id/nvme-Drive_{thing.serial}"
        disk = _disk(
            thing,
            f"{controller}/nvme{index}n{nsid}",
            (by_serial, f"{by_serial}_{nsid}", f"/dev/disk/by-id/nvme-eui.{_digits(name)}"),
            number,
            name=name,
            labels=thing.labels if nsid == 1 else [],
            nsid=nsid,
            wwid=f"eui.{_digits(name)}",
        )
        generic = KernelDevice(
            f"{controller}/{ng}", "nvme-generic", "ng", f"/dev/{ng}", disk[0].cells
        )
        below += [*disk, generic]
    cells = frozenset().union(*(each.cells for each in below))
    facts = {"serial": thing.serial, "subsysnqn": f"nqn.{thing.serial}", "state": "live"}
    return [
        _pci(function),
        KernelDevice(controller, "nvme", "controller", f"/dev/nvme{index}", cells, (), facts),
        *below,
    ]


def _usb(thing, model, below, number):
    vendor, product = model.split(":")
    serial = {"serial": thing.serial} if thing.serial else {}
    device = KernelDevice(
        f"{_HUB}/1-{thing.port}",
        "usb",
        "usb",
        f"/dev/bus/usb/001/{number('usb'):03}",
        frozenset({f"{thing.name}/control"}).union(*(each.cells for each in below)),
        attributes={"idVendor": vendor, "idProduct": product, **serial},
        uevent={"DEVTYPE": "usb_device"},
    )
    return [replace(each, model=model) for each in (device, *below)]


def _interface(thing, index):
    syspath = f"{_HUB}/1-{thing.port}/1-{thing.port}:1.{index}"
    return KernelDevice(syspath, "usb", uevent={"DEVTYPE": "usb_interface"})


def _adapter(thing, number):
    below = []
    for index in (0, 1):
        interface, name = _interface(thing, index), f"ttyUSB{number('tty')}"
        links = (
            f"/dev/serial/by-id/usb-Bridge_{thing.serial}-if0{index}-port0",
            f"/dev/serial/by-path/pci-0000:00:14.0-usb-0:{thing.port}:1.{index}-port0",
        )
        port, cells = f"{interface.syspath}/{name}", frozenset({f"{thing.name}/line{index}"})
        below += [
            interface,
            KernelDevice(port, "usb-serial", attributes={"port_number": 0}),
            KernelDevice(f"{port}/tty/{name}", "tty", "tty", f"/dev/{name}", cells, links),
        ]
    return _usb(thing, ADAPTER, below, number)


def _stick(thing, number):
    interface = _interface(thing, 0)
    links = (
        f"/dev/disk/by-id/usb-Stick_{thing.serial}-0:0",
        f"/dev/disk/by-path/pci-0000:00:14.0-usb-0:{thing.port}:1.0-scsi-0:0:0:0",
    )
    return _usb(thing, STICK, [interface, *_scsi(thing, interface.syspath, links, number)], number)


def _gpu(thing, number):
    """With its audio function, in one IOMMU group."""
    group = number("group")
    folder = f"/sys/kernel/iommu_groups/{group}"
    functions = [
        _pci(
            f"{PCI}/0000:00:4{thing.port}.{index}",
            model,
            kind="function",
            cells=frozenset({f"{thing.name}/function{index}"}),
            sysfs_links={"iommu_group": folder},
            uevent={"DRIVER": "vfio-pci"},
        )
        for index, model in enumerate((GPU, AUDIO))
    ]
    members = {f"devices/{each.syspath.rpartition('/')[2]}": each.syspath for each in functions}
    cells = functions[0].cells | functions[1].cells
    return [
        *functions,
        KernelDevice(folder, "", sysfs_links=members),
        KernelDevice(
            f"/sys/devices/virtual/vfio/{group}", "vfio", "group", f"/dev/vfio/{group}", cells
        ),
    ]


DESCRIBERS = {
    "sata": _sata,
    "lun": _lun,
    "nvme": _nvme,
    "adapter": _adapter,
    "stick": _stick,
    "gpu": _gpu,
}
BOARD = [
    _pci(_SATA),
    _pci(_HUB.removesuffix("/usb1")),
    KernelDevice(_HUB, "usb", attributes={"idVendor": "1d6b", "idProduct": "0002"}),
    KernelDevice("/sys/devices/virtual/misc/vfio", "misc", node="/dev/vfio/vfio"),
]
