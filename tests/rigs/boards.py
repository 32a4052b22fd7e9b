"""Disks on every kind of bus, and devices on a board, described after the kernel's sysfs layout."""

from tests.rigs.gadgets import described

ADAPTER = "/devices/pci0000:00/0000:00:17.0"
_DISK = {"DEVTYPE": "disk"}


def adapter():
    return [described(ADAPTER, "pci", vendor="0x8086", device="0xa352")]


def disk_number(name):
    return 16 * (ord(name[2]) - ord("a")) if name.startswith("sd") else 200 + int(name[2:])


def scsi_disk(parent, host, name, *, target=0, links=(), labels=(), properties=None, **attributes):
    """`labels` are of its partitions. `attributes` are the SCSI device's, such as its wwid."""
    device = f"{parent}/target{host}:0:{target}/{host}:0:{target}:0"
    minor, block = disk_number(name), f"{device}/block/{name}"
    found = [
        described(device, "scsi", state="running", **attributes),
        described(
            block,
            "block",
            node=(name, f"8:{minor}"),
            links=links,
            properties=_DISK | (properties or {}),
        ),
        described(
            f"{device}/scsi_generic/sg{minor}", "scsi_generic", node=(f"sg{minor}", f"21:{minor}")
        ),
    ]
    for number, label in enumerate(labels, start=1):
        values = {
            "DEVTYPE": "partition",
            "ID_PART_ENTRY_NAME": label,
            "ID_PART_ENTRY_UUID": f"u-{label}",
        }
        found.append(
            described(
                f"{block}/{name}{number}",
                "block",
                node=(f"{name}{number}", f"8:{minor + number}"),
                links=[f"disk/by-partuuid/u-{label}"],
                properties=values,
                partition=number,
            )
        )
    return found


def sata_disk(bay, name, *, number=None, **options):
    """`number` is the one that the kernel gives the port, in order of probing."""
    port = f"{ADAPTER}/ata{number or bay}"
    options.setdefault("links", [f"disk/by-path/pci-0000:00:17.0-ata-{bay}"])
    return [
        *adapter(),
        described(port, "ata"),
        described(f"{port}/ata_port/ata{number or bay}", "ata_port", port_no=bay),
        *scsi_disk(f"{port}/host{number or bay}", number or bay, name, **options),
    ]


def sas_disk(phy, target, name, *, phys=1):
    expander = f"{ADAPTER}/host0/port-0:0/expander-0:0"
    port = f"{expander}/port-0:0:{target}"
    end = f"{port}/end_device-0:0:{target}"
    return [
        *adapter(),
        described(f"{expander}/sas_device/expander-0:0", "sas_device", sas_address="0x5001"),
        described(f"{port}/sas_port/port-0:0:{target}", "sas_port", num_phys=phys),
        described(
            f"{end}/sas_device/end_device-0:0:{target}",
            "sas_device",
            phy_identifier=phy,
            sas_address=f"0x600{phy}",
        ),
        *scsi_disk(end, 0, name, target=target),
    ]


def fibre_channel_path(number, name, wwid, **options):
    remote = f"{ADAPTER}/host4/rport-4:0-{number}"
    transport = f"{remote}/target4:0:{number}/fc_transport/target4:0:{number}"
    options.setdefault("links", [f"disk/by-id/wwn-0x{wwid.removeprefix('naa.')}"])
    return [
        *adapter(),
        described(transport, "fc_transport", port_name=f"0x700{number}"),
        *scsi_disk(remote, 4, name, target=number, wwid=wwid, **options),
    ]


def path_to_shared_disk(host, name):
    """One of the node's own disks, which is cabled to two adapters."""
    options = {"wwid": "naa.6001", "links": ["disk/by-id/wwn-0x6001"], "labels": ["db_1"]}
    return [*adapter(), *scsi_disk(f"{ADAPTER}/host{host}", host, name, target=host, **options)]


def iscsi_path(number, name, wwid, **options):
    session = f"/devices/platform/host{number}/session{number}"
    links = [f"disk/by-id/wwn-{wwid}", f"disk/by-path/ip-192.0.2.{number}:3260-iscsi-iqn.x-lun-0"]
    return scsi_disk(session, number, name, wwid=wwid, links=links, **options)


def virtio_disk(number, name, serial):
    function = f"/devices/pci0000:00/0000:00:0{number + 4}.0"
    path, node = f"{function}/virtio{number}/block/{name}", (name, f"254:{16 * number}")
    return [
        described(function, "pci", vendor="0x1af4", device="0x1042"),
        described(path, "block", node=node, properties=_DISK, serial=serial),
    ]


def tape_drive(number, wwid):
    device = f"{ADAPTER}/host9/target9:0:{wwid[-1]}/9:0:{wwid[-1]}:0"
    names = [f"{start}{number}{mode}" for mode in ("", "l", "m", "a") for start in ("st", "nst")]
    return [
        *adapter(),
        described(device, "scsi", wwid=wwid),
        *(
            described(
                f"{device}/scsi_tape/{name}", "scsi_tape", node=(name, f"9:{32 * n + number}")
            )
            for n, name in enumerate(names)
        ),
    ]


def nvme_namespace(drive, nsid, wwid, *, model="Maker SSD", transport="pcie"):
    function = f"/devices/pci0000:00/0000:0{drive + 1}:00.0"
    controller, name = f"{function}/nvme/nvme{drive}", f"nvme{drive}n{nsid}"
    # All namespaces of a drive compete for the first of these.
    links = [
        f"disk/by-id/nvme-{end}" for end in (f"Maker_S{drive}", f"Maker_S{drive}_{nsid}", wwid)
    ]
    values = {"serial": f"S{drive}", "model": model, "transport": transport, "state": "live"}
    number = 10 * drive + nsid
    return [
        described(function, "pci", vendor="0x144d", device="0xa808"),
        described(controller, "nvme", node=(f"nvme{drive}", f"243:{drive}"), **values),
        described(
            f"{controller}/{name}",
            "block",
            node=(name, f"259:{number}"),
            links=links,
            properties=_DISK,
            nsid=nsid,
            wwid=wwid,
        ),
        described(
            f"{controller}/ng{drive}n{nsid}",
            "nvme-generic",
            node=(f"ng{drive}n{nsid}", f"244:{number}"),
        ),
    ]


def virtual_disk(name, number, *, links=(), properties=None, **attributes):
    path = f"/devices/virtual/block/{name}"
    properties = _DISK | (properties or {})
    return [
        described(
            path, "block", node=(name, number), links=links, properties=properties, **attributes
        )
    ]


def logical_volume(number, volume):
    return virtual_disk(
        f"dm-{number}",
        f"253:{number}",
        links=[
            f"disk/by-id/dm-name-vg-{volume}",
            f"disk/by-id/dm-uuid-LVM-{volume}",
            f"mapper/vg-{volume}",
        ],
        properties={"DM_VG_NAME": "vg"},
        **{"dm/uuid": f"LVM-{volume}", "dm/name": f"vg-{volume}"},
    )


def raid_array(number, uuid):
    return virtual_disk(
        f"md{number}",
        f"9:{number}",
        links=[f"disk/by-id/md-uuid-{uuid}"],
        properties={"MD_UUID": uuid},
    )


def ceph_image(number, image):
    return virtual_disk(f"rbd{number}", f"252:{number}", links=[f"rbd/pool/{image}"])


def render_node(device, minor):
    path, name = f"/devices/platform/{device}", f"renderD{minor}"
    links = [f"dri/by-path/platform-{device}-render"]
    return [
        described(path, "platform"),
        described(f"{path}/drm/{name}", "drm", node=(f"dri/{name}", f"226:{minor}"), links=links),
    ]


def i2c_sensor(controller, bus, number):
    parent = f"/devices/platform/{controller}"
    chip, name = f"{parent}/i2c-{bus}/{bus}-0048", f"iio:device{number}"
    return [
        described(parent, "platform"),
        described(f"{parent}/i2c-{bus}", "i2c"),
        described(chip, "i2c"),
        described(f"{chip}/{name}", "iio", node=(name, f"246:{number}")),
    ]


def usb_3_device(port, ids, address):
    hub = "/devices/pci0000:00/0000:00:14.0/usb2"
    vendor, product = ids.split(":")
    return [
        described(hub, "usb", idVendor="1d6b", idProduct="0003", version=" 3.10"),
        described(
            f"{hub}/2-{port}",
            "usb",
            node=(f"bus/usb/002/{address:03}", f"189:{127 + address}"),
            properties={"DEVTYPE": "usb_device"},
            idVendor=vendor,
            idProduct=product,
        ),
    ]
