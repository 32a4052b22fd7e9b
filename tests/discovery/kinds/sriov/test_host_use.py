"""No pod gets a network card that the host uses. Routes are real, and sysfs is the test bed's."""

import pytest

from tests.discovery.kinds.sriov.cards import NET, PF_NAME, VFS, checked, pool
from tests.rigs import nics
from tests.rigs.gadgets import described
from tests.rigs.machine import run

FIRST, SECOND = "enp129s0v0", "enp129s0v1"
KERNEL_VFS = pool("net", {"drivers": ["igbvf"]})


@pytest.fixture
def card(testbed, links):
    """The recorded card, with a real link under the name of each of its interfaces."""
    testbed.load("igb-sriov")
    for number, name in enumerate((PF_NAME, FIRST, SECOND)):
        links.add(name)
        run("ip", "address", "add", f"192.0.2.{number + 1}/24", "dev", name)
    return testbed


def reasons(units):
    return {name: unit["reason"] for name, unit in units.items() if unit["reason"]}


def test_a_default_route_is_followed_in_any_table_family_and_next_hop(service, kubelet, card):
    service.configure(resourceList=[KERNEL_VFS]).start()
    run("ip", "route", "add", "198.51.100.0/24", "dev", FIRST)
    run("ip", "route", "add", "default", "dev", PF_NAME, "metric", "9")
    kubelet.wait_for_list(NET, VFS[:3])
    hops = [
        word for name in (FIRST, SECOND) for word in f"nexthop via 192.0.2.9 dev {name}".split()
    ]
    for route, used in (
        (["default", "dev", FIRST], VFS[:1]),
        (["default", *hops], VFS[:2]),
        (["default", "dev", SECOND, "table", "7"], VFS[1:2]),
        (["::/0", "dev", FIRST], VFS[:1]),
    ):
        run("ip", "route", "add", *route)
        kubelet.wait_for_list(NET, sorted({*VFS[:3]} - {*used}), unhealthy=used)
        run("ip", "route", "delete", *route)
        kubelet.wait_for_list(NET, VFS[:3])
    run("ip", "route", "add", "default", "dev", FIRST)
    kubelet.wait_for_list(NET, VFS[1:3], unhealthy=VFS[:1])
    run("ip", "link", "set", FIRST, "down")  # The route goes with no word of its own.
    kubelet.wait_for_list(NET, VFS[:3])


def test_a_card_under_a_bond_or_a_routed_vlan_is_withheld_from_every_kind(service, card, links):
    links.add("vlan7")
    run("ip", "route", "add", "default", "dev", "vlan7")
    (vlan,) = card.add([described("/devices/virtual/net/vlan7", "net")])
    card.set_link(vlan, f"lower_{SECOND}", card.syspath(SECOND))
    for name in (FIRST, PF_NAME):
        card.set_link(card.syspath(name), "master", "../../../../../virtual/net/bond0")
    native = {"name": "native", "match": {"pf": PF_NAME}, "allowOverlap": True}
    allowed = pool("allowed", {}, allowHostUse=True, allowOverlap=True)
    units = checked(service, KERNEL_VFS, allowed, resources=[native])
    assert reasons(units["net"]) == {
        VFS[0]: f"the host uses {FIRST} in bond0 (see allowHostUse)",
        VFS[1]: f"the host uses {SECOND} for its default route (see allowHostUse)",
    }
    assert reasons(units["native"]) == reasons(units["net"])
    assert (len(units["allowed"]), reasons(units["allowed"])) == (4, {})


def test_a_pf_in_a_bridge_leaves_its_subfunctions_free(service, testbed):
    card = "0000:3b:00.0"
    testbed.add(nics.pf(card, "15b3:a2d6", "mlx5_core") + nics.interface(card, "p0"))
    for number in (2, 3):
        testbed.add(nics.subfunction(card, f"mlx5_core.sf.{number}", number))
        testbed.add(nics.interface(f"{card}/mlx5_core.sf.{number}", f"sf{number}"))
    for name in ("p0", "sf3"):
        testbed.set_link(testbed.syspath(name), "master", "../ovs-system")
    units = checked(service, pool("sf", {"auxTypes": ["sf"]}, deviceType="auxNetDevice"))["sf"]
    assert (len(units), list(reasons(units))) == (2, ["mlx5_core.sf.3"])


def test_outside_the_hosts_network_no_card_with_an_interface_is_offered(service, testbed):
    """As in a pod that has the host's /sys, but no hostNetwork."""
    testbed.load("igb-sriov")
    testbed.add([described("/devices/virtual/net/lo", "net", ifindex=1)])
    found = reasons(checked(service, pool("net", {}))["net"])
    assert list(found) == VFS[:2]
    assert "cannot tell whether the host uses this network card" in found[VFS[0]]
