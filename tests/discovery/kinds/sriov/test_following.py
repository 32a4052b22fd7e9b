"""VFs, their drivers and their PF's link change under the running tree."""

import shutil

from tests.discovery.kinds.sriov.cards import BY_DRIVER, DPDK, NET, PF_NAME, VFS, checked, pool
from tests.rigs import nics

CARD = "0000:3b:00.0"
A, B = "0000:3b:00.2", "0000:3b:00.3"


def problem_of(service, resource, name):
    units = service.cli_json("explain", resource)["resources"][0]["units"]
    return next(each["reason"] for each in units if each["name"] == name)


def test_vfs_are_followed_as_they_are_made_rebound_and_removed(service, kubelet, testbed):
    testbed.add(nics.pf(CARD, "8086:1572", "igb", [A, B]) + nics.interface(CARD, "ens1"))
    entries = [*BY_DRIVER, pool("whole", {"drivers": ["igb"]})]
    service.configure(resourceList=entries, isolation="shared").start()
    kubelet.wait_for_list("intel.com/whole", [CARD])
    for address, group in ((A, 5), (B, 6)):
        testbed.add(nics.vf(address, CARD, "8086:154c", "igbvf", group=group))
    kubelet.wait_for_list(NET, [A, B])
    kubelet.wait_for_list("intel.com/whole", unhealthy=[CARD])
    assert kubelet.admit("pod", NET).ids == [A]

    testbed.add(nics.vfio_group(5, 0) + nics.vfio_group(6, 1))
    for path in map(testbed.syspath, (A, B)):
        testbed.set_property(path, "DRIVER", "vfio-pci")
        testbed.event(path, "bind")
    kubelet.wait_for_list(NET, unhealthy=[A, B])
    kubelet.wait_for_list(DPDK, [B], unhealthy=[A])
    assert "default/pod holds this hardware" in problem_of(service, DPDK, A)
    kubelet.delete_pod("pod")
    kubelet.wait_for_list(DPDK, [A, B])

    for address in (A, B):
        testbed.remove(testbed.syspath(address))
    kubelet.wait_for_list(DPDK, unhealthy=[A, B])
    kubelet.wait_for_list("intel.com/whole", [CARD])


def test_a_vf_needs_its_pfs_link_unless_the_entry_says_otherwise(service, kubelet, testbed):
    testbed.load("igb-sriov")
    service.configure(resourceList=[BY_DRIVER[0], {**BY_DRIVER[1], "allowLinkDown": True}]).start()
    kubelet.wait_for_list(NET, VFS[:3])
    testbed.set_attribute(testbed.syspath(PF_NAME), "operstate", "down\n")
    kubelet.wait_for_list(NET, unhealthy=VFS[:3])
    assert f"the link of its PF {PF_NAME} is down" in problem_of(service, NET, VFS[0])
    kubelet.wait_for_list(DPDK, VFS[3:])
    testbed.set_attribute(testbed.syspath(PF_NAME), "operstate", "up\n")
    kubelet.wait_for_list(NET, VFS[:3])


def test_an_infiniband_port_or_a_switchdev_bond_tells_of_the_link(service, testbed):
    ipoib, up = {"link_type": nics.INFINIBAND}, {"master/bonding/mii_status": "up"}
    cards = {
        "3b": ("4: ACTIVE", {"state": "down", **ipoib}, False, None),
        "3c": ("1: DOWN", ipoib, False, "no port of mlx5_1 is active"),
        "3d": ("1: DOWN", {"state": "down", **up}, True, None),
        "3e": ("4: ACTIVE", {"state": "down", **up}, False, "the link of its PF p3 is down"),
    }
    for number, (bus, (port, interface, is_switchdev, _)) in enumerate(cards.items()):
        pf, vf = f"0000:{bus}:00.0", f"0000:{bus}:00.2"
        testbed.add(nics.pf(pf, "15b3:1017", "mlx5_core", [vf]) + nics.rdma(pf, number, state=port))
        testbed.add(nics.interface(pf, f"p{number}", **interface))
        testbed.add(nics.interface(pf, "eth9", phys_port_name="pf0vf0") * is_switchdev)
        testbed.add(nics.vf(vf, pf, "15b3:1018", "mlx5_core"))
    reasons = [unit["reason"] for unit in checked(service, pool("net", {}))["net"].values()]
    assert reasons == [why and f"{why} (see allowLinkDown)" for *_, why in cards.values()]


def test_what_has_moved_into_a_pod_stays_listed_also_after_a_restart(service, kubelet, testbed):
    """Where RDMA namespaces are exclusive, the adapter leaves too, and its partition key."""
    whole, ib = "0000:3c:00.0", {"link_type": nics.INFINIBAND}
    testbed.add(
        nics.pf(CARD, "15b3:1017", "mlx5_core", [A, B])
        + nics.interface(CARD, "ib0", **ib)
        + [each for vf in (A, B) for each in nics.vf(vf, CARD, "15b3:1018", "mlx5_core")]
        + nics.interface(A, "ib1", **ib)
        + nics.rdma(A, 1, p_key="0x8001")
        + nics.rdma_nodes(B, 2)  # Its adapter is in some other namespace, and was never ours.
        + nics.function(whole, "8086:1572", "i40e")
        + nics.interface(whole, "eno1")
    )
    selectors = [{"isRdma": True, "pKeys": ["0x8001"]}, {"linkTypes": ["ether"]}]
    service.configure(resourceList=[pool("net", selectors)]).start()
    connection = kubelet.wait_for_list(NET, [A, whole])
    kubelet.admit("pod", NET, count=2)
    for name in ("ib1", "mlx5_1", "uverbs1", "umad1", "issm1", "eno1"):
        testbed.remove(testbed.syspath(name))
    kubelet.wait_for_list(NET, [whole], unhealthy=[A])
    testbed.add(nics.rdma_nodes(A, 1))  # The kernel makes them anew for the moved adapter.
    late = "0000:3d:00.0"  # Its arrival shows that the removals have been taken in.
    testbed.add(nics.function(late, "8086:1572", "i40e") + nics.interface(late, "eno2"))
    kubelet.wait_for_list(NET, [A, whole, late])
    for loses_state in (False, True):
        service.stop()
        for folder in (service.state_dir, service.runtime.path) if loses_state else ():
            shutil.rmtree(folder)
        service.start()
        connection = kubelet.wait_for_new_connection(connection)
        assert [d.health for d in connection.lists[0].devices] == ["Healthy"] * 3
        kubelet.start_container("pod")
    assert len(list(service.device_info_dir.iterdir())) == 3


def test_a_subfunction_is_known_by_its_number_and_not_by_its_name(service, kubelet, testbed):
    name = "mlx5_core.sf.2"
    testbed.add(nics.pf(CARD, "15b3:a2d6", "mlx5_core") + nics.subfunction(CARD, name, 4))
    entry = pool("net", {"auxTypes": ["sf"]}, deviceType="auxNetDevice")
    service.configure(resourceList=[entry]).start()
    kubelet.wait_for_list(NET, [name])
    kubelet.admit("pod", NET)
    testbed.remove(testbed.syspath(name))
    testbed.add(nics.subfunction(CARD, name, 5) + nics.subfunction(CARD, "mlx5_core.sf.3", 6))
    kubelet.wait_for_list(NET, ["mlx5_core.sf.3"], unhealthy=[name])
