"""Hardware that no recording has, described for the test bed after the kernel's sysfs layout."""

import zlib

ROOT_HUB = "/devices/pci0000:00/0000:00:14.0/usb1"


def described(path, subsystem, *, node=None, links=(), driver=None, properties=None, **attributes):
    """`node` is its name under /dev and its number."""
    lines = [f"P: {path}"]
    values = {"SUBSYSTEM": subsystem, **(properties or {})}
    if node:
        name, attributes["dev"] = node
        major, minor = attributes["dev"].split(":")
        # With no content, umockdev would make a pty, and never free its name.
        lines += [f"N: {name}=00", *(f"S: {link}" for link in links)]
        values |= {"DEVNAME": f"/dev/{name}", "MAJOR": major, "MINOR": minor}
        values["DEVLINKS"] = " ".join(f"/dev/{link}" for link in links)
    lines += [f"E: {key}={value}" for key, value in values.items() if value]
    lines += [f"A: {key}={value}\\n" for key, value in attributes.items() if value is not None]
    return "\n".join(lines + [f"L: driver=../drivers/{driver}"] * bool(driver))


def usb_device(port, ids, serial=None, *, address=None):
    vendor, product = ids.split(":")
    address = address or port + 1
    return [
        described("/devices/pci0000:00/0000:00:14.0", "pci", vendor="0x8086", device="0xa0ed"),
        described(ROOT_HUB, "usb", idVendor="1d6b", idProduct="0002", serial="0000:00:14.0"),
        described(
            f"{ROOT_HUB}/1-{port}",
            "usb",
            node=(f"bus/usb/001/{address:03}", f"189:{address - 1}"),
            properties={"DEVTYPE": "usb_device"},
            idVendor=vendor,
            idProduct=product,
            serial=serial,
        ),
    ]


def serial_adapter(port, tty, serial="A1", *, ids="10c4:ea60", interface=0):
    parent = f"{ROOT_HUB}/1-{port}/1-{port}:1.{interface}"
    links = (
        f"serial/by-id/usb-Bridge_{zlib.crc32(str(serial).encode())}-if0{interface}-port0",
        f"serial/by-path/pci-0000:00:14.0-usb-0:{port}:1.{interface}-port0",
    )
    name = f"ttyUSB{tty}"
    return [
        *usb_device(port, ids, serial),
        described(parent, "usb", properties={"DEVTYPE": "usb_interface"}),
        described(f"{parent}/{name}", "usb-serial", driver="cp210x", port_number=0),
        described(f"{parent}/{name}/tty/{name}", "tty", node=(name, f"188:{tty}"), links=links),
    ]


def usb_part(port, name, subsystem, node, number):
    """Any node of the first interface of a USB device."""
    return [described(f"{ROOT_HUB}/1-{port}/1-{port}:1.0/{name}", subsystem, node=(node, number))]


def scsi_generic(scsi_device):
    path = f"{scsi_device.removeprefix('/sys')}/scsi_generic/sg0"
    return [described(path, "scsi_generic", node=("sg0", "21:0"))]


def webcam(port, number, serial=None):
    parent = f"{ROOT_HUB}/1-{port}/1-{port}:1.0"
    videos = {f"video{2 * number + index}": index for index in (0, 1)}
    return [
        *usb_device(port, "046d:0825", serial),
        described(parent, "usb", driver="uvcvideo"),
        described(f"{parent}/media{number}", "media", node=(f"media{number}", f"237:{number}")),
        *(
            described(
                f"{parent}/video4linux/{n}", "video4linux", node=(n, f"81:{n[5:]}"), index=index
            )
            for n, index in videos.items()
        ),
    ]


def pci_function(address, ids, driver, group, *, kind="0x030000", **attributes):
    vendor, product = ids.split(":")
    path = f"/devices/pci0000:00/{address}"
    ids = {"vendor": f"0x{vendor}", "device": f"0x{product}", "class": kind}
    function = described(path, "pci", properties={"DRIVER": driver}, **ids, **attributes)
    return [function + f"\nL: iommu_group=../../../kernel/iommu_groups/{group}" * bool(group)]


def vfio_group(number):
    return [
        described(
            f"/devices/virtual/vfio/{number}", "vfio", node=(f"vfio/{number}", f"242:{number}")
        )
    ]


def vfio_device_node(address, number):
    path = f"/devices/pci0000:00/{address}/vfio-dev/vfio{number}"
    return [described(path, "vfio-dev", node=(f"vfio/devices/vfio{number}", f"511:{number}"))]


def mediated_device(address, uuid, type_name, group):
    """`type_name` None: a type with nothing but its directory, nvidia-222."""
    lines = [described(f"/devices/pci0000:00/{address}/{uuid}", "mdev")]
    lines.append(f"L: iommu_group=../../../../kernel/iommu_groups/{group}")
    lines.append(f"A: mdev_type/name={type_name}" if type_name else "L: mdev_type=../nvidia-222")
    return ["\n".join(lines), *vfio_group(group)]


def gpu(address, vendor, number, numa_node=-1, *, driver=None):
    parent = f"/devices/pci0000:00/{address}"
    nodes = {f"card{number}": number, f"renderD{128 + number}": 128 + number}
    return [
        described(
            parent, "pci", vendor=f"0x{vendor}", device="0x1234", numa_node=numa_node, driver=driver
        ),
        *(
            described(f"{parent}/drm/{name}", "drm", node=(f"dri/{name}", f"226:{minor}"))
            for name, minor in nodes.items()
        ),
        described(f"{parent}/drm/card{number}/card{number}-DP-1", "drm"),
    ]


def sound_card(port, number, serial=None):
    card = f"{ROOT_HUB}/1-{port}/1-{port}:1.0/sound/card{number}"
    names = (f"controlC{number}", f"pcmC{number}D0c", f"pcmC{number}D0p")
    return [
        *usb_device(port, "0d8c:0014", serial),
        *(
            described(f"{card}/{name}", "sound", node=(f"snd/{name}", f"116:{8 * number + n}"))
            for n, name in enumerate(names)
        ),
    ]


def tuner(port, adapters, serial=None):
    return [
        *usb_device(port, "2040:8265", serial),
        *(
            described(
                f"{ROOT_HUB}/1-{port}/1-{port}:1.0/dvb/dvb{adapter}.{name}",
                "dvb",
                node=(f"dvb/adapter{adapter}/{name}", f"212:{4 * adapter + n}"),
            )
            for adapter in adapters
            for n, name in enumerate(("demux0", "dvr0", "frontend0"))
        ),
    ]


def input_device(port, number, title):
    parent = f"{ROOT_HUB}/1-{port}/1-{port}:1.0/input/input{number}"
    nodes = {f"event{number}": 64 + number, f"mouse{number}": 32 + number}
    return [
        *usb_device(port, "046d:c52b"),
        described(parent, "input", name=title),
        *(
            described(f"{parent}/{name}", "input", node=(f"input/{name}", f"13:{minor}"))
            for name, minor in nodes.items()
        ),
    ]
