"""udev-manager's `networkBandwidth` and `networkRdma` on a PCIe NIC."""

from pathlib import Path

from tests.rigs.machine import run
from tests.rigs.service import resource

CONFIG = {
    "networkBandwidth": [{"matcher": "^(lan)[0-9]$", "mbpsPerShare": 10_000}],
    "networkRdma": [{"matcher": "^(roce)[0-9]$", "resourceCount": 2}],
}
LAN, ROCE = resource("netbw-lan"), resource("netrdma-roce")


def shares(interface):
    return [f"{interface}_0", f"{interface}_1"]


def rename(old, new):
    run("ip", "link", "set", old, "down")
    run("ip", "link", "set", old, "name", new, "up")


def test_bandwidth_follows_the_cable_the_name_and_the_card(hardware, kubelet):
    first, second = shares("lan0"), shares("lan1")
    nic = hardware.nic("lan0", speed=25_000)
    kubelet.wait_for_list(LAN, first)
    hardware.set_carrier(nic, False)
    kubelet.wait_for_list(LAN, unhealthy=first)
    hardware.set_carrier(nic, True)
    kubelet.wait_for_list(LAN, first)
    run("ip", "link", "set", "lan0", "down")
    kubelet.wait_for_list(LAN, unhealthy=first)
    run("ip", "link", "set", "lan0", "up")
    kubelet.wait_for_list(LAN, first)

    rename("lan0", "lan1")
    kubelet.wait_for_list(LAN, second, unhealthy=first)
    hardware.unplug(nic)
    kubelet.wait_for_list(LAN, unhealthy=first + second)


def test_soft_rdma_is_healthy_only_with_its_card_and_all_its_nodes(hardware, kubelet, udevd):
    run("modprobe", "--all", "rdma_rxe", "ib_uverbs", "ib_umad", "rdma_ucm")
    first, second = shares("roce0"), shares("roce1")
    nic = hardware.nic("roce0")
    run("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "roce0")
    kubelet.wait_for_list(ROCE, first)
    nodes = kubelet.admit("pod", ROCE).answer.devices
    paths = [f"/dev/infiniband/{name}" for name in ("issm0", "umad0", "uverbs0", "rdma_cm")]
    assert [(d.host_path, d.container_path, d.permissions) for d in nodes] == [
        (path, path, "rw") for path in paths
    ]
    assert all(Path(path).is_char_device() for path in paths)

    run("rdma", "link", "delete", "rxe0")
    kubelet.wait_for_list(ROCE, unhealthy=first)
    # udevd announces nodes in any order. None may be missing once the unit is Healthy.
    udevd.add_rule('KERNEL=="umad*", ACTION=="add", PROGRAM="/bin/sleep 2"')
    run("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "roce0")
    kubelet.wait_for_list(ROCE, first)
    kubelet.start_container("pod")
    kubelet.delete_pod("pod")

    # The nodes name their adapter, and get no event when it is renamed.
    run("rdma", "dev", "set", "rxe0", "name", "renamed0")
    rename("roce0", "roce1")
    kubelet.wait_for_list(ROCE, second, unhealthy=first)
    assert [d.host_path for d in kubelet.admit("later", ROCE).answer.devices] == paths
    hardware.unplug(nic)
    kubelet.wait_for_list(ROCE, unhealthy=first + second)
