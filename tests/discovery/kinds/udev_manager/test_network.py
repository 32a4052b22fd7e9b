"""`networkBandwidth` on real links, and `networkRdma` on a recording."""

import contextlib

import pytest

from tests.rigs.links import Tap
from tests.rigs.service import resource

BANDWIDTH = [{"matcher": "^lan([a-z]+)[0-9]$", "mbpsPerShare": 4000}]
LAN_A = resource("netbw-a")
RDMA = [{"matcher": "^en(p)(130)", "resourceCount": 2}]
RDMA_IDS = ["enp130s0_0", "enp130s0_1"]
RDMA_NAME = resource("netrdma-p_130")


@pytest.mark.parametrize("with_udevd", [True, False])
def test_bandwidth_follows_the_link(request, links, service, kubelet, with_udevd):
    if with_udevd:
        request.getfixturevalue("udevd")
    service.configure(networkBandwidth=BANDWIDTH).start().wait_until_ready()
    first, second = ["lana0_0", "lana0_1"], ["lana1_0", "lana1_1"]  # A veth has 10,000 Mbit/s.
    links.add("lana0")
    kubelet.wait_for_list(LAN_A, first)
    assert kubelet.admit("pod", LAN_A).answer.ByteSize() == 0

    links.set_carrier("lana0", False)
    kubelet.wait_for_list(LAN_A, unhealthy=first)
    links.set_carrier("lana0", True)
    kubelet.wait_for_list(LAN_A, first)

    links.set("lana0", "down")  # Its speed cannot be read now.
    kubelet.wait_for_list(LAN_A, unhealthy=first)
    service.wait_for_log(message="unit is unhealthy", reason="the link of lana0 is down")
    links.set("lana0", "up")
    kubelet.wait_for_list(LAN_A, first)

    links.rename("lana0", "lana1")
    kubelet.wait_for_list(LAN_A, second, unhealthy=first)
    links.add("lana0")
    kubelet.wait_for_list(LAN_A, first + second)
    links.remove("lana1")
    kubelet.wait_for_list(LAN_A, first, unhealthy=second)


def test_a_change_of_speed_is_found_by_polling(root, service, kubelet):
    with contextlib.closing(Tap("lana0")) as tap:
        service.configure(networkBandwidth=BANDWIDTH).start()
        kubelet.wait_for_list(LAN_A, ["lana0_0", "lana0_1"])
        tap.set_speed(5000)
        kubelet.wait_for_list(LAN_A, ["lana0_0"], unhealthy=["lana0_1"])
        tap.set_speed(12000)
        kubelet.wait_for_list(LAN_A, ["lana0_0", "lana0_1", "lana0_2"])
        tap.set_speed(100)
        kubelet.wait_for_list(LAN_A, unhealthy=["lana0_0", "lana0_1", "lana0_2"])
        assert service.metric("devherd_drift_total") == 0


def test_a_matcher_without_a_group_gives_the_interfaces_name(service, testbed):
    testbed.load("nic-e1000e")
    service.configure(networkBandwidth=[{"matcher": "^enp", "mbpsPerShare": 300}])
    (offered,) = service.cli_json("check")["resources"]
    assert offered["name"] == resource("netbw-enp130s0")
    assert offered["units"][0]["ids"] == ["enp130s0_0", "enp130s0_1", "enp130s0_2"]
    assert offered["units"][0]["numa_node"] is None


def test_rdma_gives_the_adapters_nodes_and_turns_unhealthy_when_it_goes(service, kubelet, testbed):
    testbed.load("rdma-rxe")
    service.configure(networkRdma=RDMA).start()
    kubelet.wait_for_list(RDMA_NAME, RDMA_IDS)
    answer = kubelet.admit("pod", RDMA_NAME).answer
    paths = [f"/dev/infiniband/{name}" for name in ("issm0", "umad0", "uverbs0", "rdma_cm")]
    assert [(d.host_path, d.container_path, d.permissions) for d in answer.devices] == [
        (path, path, "rw") for path in paths
    ]
    assert not answer.envs
    testbed.remove(testbed.syspath("rxe0"))
    kubelet.wait_for_list(RDMA_NAME, unhealthy=RDMA_IDS)
    testbed.load("rdma-rxe")
    kubelet.wait_for_list(RDMA_NAME, RDMA_IDS)
    testbed.remove(testbed.syspath("enp130s0"))
    kubelet.wait_for_list(RDMA_NAME, unhealthy=RDMA_IDS)


def test_an_interface_is_offered_only_once_it_has_rdma(service, kubelet, testbed):
    testbed.load("rdma-rxe", replacing={"ndevs/0=enp130s0": "ndevs/0="})
    assert service.configure(networkRdma=RDMA).start().wait_until_ready().resources == []
    testbed.set_attribute(testbed.syspath("rxe0"), "ports/1/gid_attrs/ndevs/0", "enp130s0")
    kubelet.wait_for_list(RDMA_NAME, RDMA_IDS)


def test_ipoib_goes_by_the_ports_guid_and_gets_that_ports_nodes(service, testbed):
    port_guid = "24:8a:07:03:00:9c:13:f1"
    testbed.load(
        "rdma-rxe",
        replacing={
            "A: type=1\\n": "A: type=32\\n",
            "address=52:54:00:12:34:56": f"address=00:00:10:87:fe:80:00:00:00:00:00:00:{port_guid}",
            "ports/1/gid_attrs/ndevs/0=enp130s0": "ports/2/gids/0=fe80::248a:0703:009c:13f1",
        },
    )
    testbed.set_attribute(testbed.syspath("umad0"), "port", "2")
    (offered,) = service.configure(networkRdma=RDMA).cli_json("check")["resources"]
    names = [node["host_path"].split("/")[-1] for node in offered["units"][0]["nodes"]]
    assert names == ["umad0", "uverbs0", "rdma_cm"]

    testbed.set_attribute(testbed.syspath("rxe0"), "ports/2/gids/0", "fe80::1")
    assert service.cli_json("check")["resources"] == []


@pytest.mark.parametrize(("is_vf", "offered"), [(False, ["any", "pf"]), (True, ["any", "vf"])])
def test_device_type(service, testbed, is_vf, offered):
    testbed.load("rdma-rxe")
    if is_vf:
        testbed.set_link(testbed.syspath("0000:82:00.0"), "physfn", "../../0000:80:01.0")
    rules = [
        {**RDMA[0], "domain": f"{name}.example", "deviceType": written}
        for name, written in (("any", None), ("pf", "PF"), ("vf", "vF"))
    ]
    resources = service.configure(networkRdma=rules).cli_json("check")["resources"]
    assert [each["name"].split(".")[0] for each in resources] == offered
