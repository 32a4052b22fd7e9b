"""Network cards that no recording has, described for the test bed after the kernel's layout."""

from tests.rigs.gadgets import described

ROOT = "/devices/pci0000:3a"
ETHERNET, INFINIBAND = 1, 32


def function(address, ids, driver, *, kind="0x020000", group=None, links=None, **attributes):
    vendor, product = ids.split(":")
    facts = {"vendor": f"0x{vendor}", "device": f"0x{product}", "class": kind, "numa_node": 0}
    text = described(
        f"{ROOT}/{address}", "pci", properties={"DRIVER": driver}, **facts | attributes
    )
    links = {"iommu_group": group and f"../../../kernel/iommu_groups/{group}", **(links or {})}
    return [text + "".join(f"\nL: {name}={to}" for name, to in links.items() if to)]


def pf(address, ids, driver, vfs=(), **options):
    """`vfs` are their addresses."""
    links = {f"virtfn{number}": f"../{each}" for number, each in enumerate(vfs)}
    return function(address, ids, driver, links=links, **options)


def vf(address, of, ids, driver, **options):
    return function(address, ids, driver, links={"physfn": f"../{of}"}, **options)


def subfunction(of, name, number):
    driver = {"DRIVER": "mlx5_core.sf"}
    return [described(f"{ROOT}/{of}/{name}", "auxiliary", properties=driver, sfnum=number)]


def interface(of, name, *, state="up", link_type=ETHERNET, **attributes):
    path = f"{ROOT}/{of}/net/{name}"
    return [described(path, "net", operstate=state, type=link_type, **attributes)]


def rdma_nodes(of, number, kinds=("uverbs", "umad", "issm")):
    minors = {"umad": 0, "issm": 64, "uverbs": 192}
    return [
        described(
            f"{ROOT}/{of}/infiniband_{'verbs' if kind == 'uverbs' else 'mad'}/{kind}{number}",
            f"infiniband_{'verbs' if kind == 'uverbs' else 'mad'}",
            node=(f"infiniband/{kind}{number}", f"231:{minors[kind] + number}"),
            ibdev=f"mlx5_{number}",
            port=None if kind == "uverbs" else 1,
        )
        for kind in kinds
    ]


def rdma_adapter(of, number, *, state="4: ACTIVE", p_key="0xffff"):
    ports = {"ports/1/state": state, "ports/1/pkeys/0": p_key}
    return [described(f"{ROOT}/{of}/infiniband/mlx5_{number}", "infiniband", **ports)]


def rdma(of, number, **options):
    return rdma_adapter(of, number, **options) + rdma_nodes(of, number)


def connection_manager():
    return [
        described("/devices/virtual/misc/rdma_cm", "misc", node=("infiniband/rdma_cm", "10:56"))
    ]


def vdpa(of, number, driver):
    """vhost-vdpa-N has no subsystem, so udev sees no device there."""
    node = {f"vhost-vdpa-{number}/dev": f"511:{number}"} if driver == "vhost_vdpa" else {}
    return [described(f"{ROOT}/{of}/vdpa{number}", "vdpa", properties={"DRIVER": driver}, **node)]


def uio(of, number):
    return [
        described(f"{ROOT}/{of}/uio/uio{number}", "uio", node=(f"uio{number}", f"243:{number}"))
    ]


def vfio_group(name, minor):
    return [
        described(f"/devices/virtual/vfio/{name}", "vfio", node=(f"vfio/{name}", f"242:{minor}"))
    ]
