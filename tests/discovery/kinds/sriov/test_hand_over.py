"""What a pod gets, and what Multus reads."""

import json
import stat

import pytest

from devherd.demo.kubelet import Rejected
from protos import deviceplugin_pb2 as api
from tests.discovery.kinds.sriov.cards import BY_DRIVER, DPDK, NET, PF_NAME, VFS, checked, pool
from tests.rigs import nics
from tests.rigs.folders import remove_folder
from tests.rigs.foreign import ForeignPlugin
from tests.rigs.waiting import wait_until

CARD = "0000:3b:00.0"
A, B, C, D = (f"0000:3b:00.{number}" for number in range(2, 6))


def info_of(unit):
    (text,) = (value for name, value in unit["env"].items() if name.endswith("_INFO"))
    ((device_id, info),) = json.loads(text).items()
    assert info.pop("generic") == {"deviceID": device_id}
    return info


def paths_of(unit):
    assert all(node["permissions"] == "rw" for node in unit["nodes"])
    return [node["host_path"] for node in unit["nodes"]]


def device_info(service, resource, device_id):
    path = service.device_info_dir / f"{resource.replace('/', '-')}-{device_id}-device.json"
    return json.loads(path.read_text()) if path.exists() else None


def test_the_recorded_vfs_have_the_plugins_ids_nodes_variables_and_files(service, kubelet, testbed):
    testbed.load("igb-sriov")
    extra = {"*": {"a": "1", "b": '"<2>"'}, VFS[1]: {"a": "3"}}
    net = pool("my-net", {"drivers": ["igbvf"]}, additionalInfo=extra, resourcePrefix="a-b.io")
    dpdk = pool("dpdk", {"drivers": ["vfio-pci"]}, excludeTopology=True)
    service.configure(resourceList=[net, dpdk]).start()
    listed = kubelet.wait_for_list("a-b.io/my-net", VFS[:3]).lists[-1]
    assert [each.topology.nodes[0].ID for each in listed.devices] == [1, 1, 1]
    assert not kubelet.wait_for_list(DPDK, VFS[3:]).lists[-1].devices[0].HasField("topology")
    # A pod that returns after a reboot has had its Allocate long ago.
    for vf in VFS[:3]:
        pci = {"type": "pci", "version": "1.1.0", "pci": {"pci-address": vf}}
        assert device_info(service, "a-b.io/my-net", vf) == pci
    assert {stat.S_IMODE(p.stat().st_mode) for p in service.device_info_dir.iterdir()} == {0o444}

    answer = kubelet.admit("two", "a-b.io/my-net", count=2).answer
    assert not answer.devices
    assert answer.envs.keys() == {"PCIDEVICE_A-B_IO_MY-NET", "PCIDEVICE_A-B_IO_MY-NET_INFO"}
    assert answer.envs["PCIDEVICE_A-B_IO_MY-NET"] == f"{VFS[0]},{VFS[1]}"
    assert json.loads(answer.envs["PCIDEVICE_A-B_IO_MY-NET_INFO"]) == {
        VFS[0]: {"generic": {"deviceID": VFS[0]}, "extra": {"a": "1", "b": '"<2>"'}},
        VFS[1]: {"generic": {"deviceID": VFS[1]}, "extra": {"a": "3", "b": '"<2>"'}},
    }
    answer = kubelet.admit("fast", DPDK).answer
    assert [(d.host_path, d.container_path, d.permissions) for d in answer.devices] == [
        ("/dev/vfio/vfio", "/dev/vfio/vfio", "rw"),
        ("/dev/vfio/23", "/dev/vfio/23", "rw"),
    ]
    vfio = json.loads(answer.envs["PCIDEVICE_INTEL_COM_DPDK_INFO"])[VFS[3]]["vfio"]
    assert vfio == {"mount": "/dev/vfio/vfio", "dev-mount": "/dev/vfio/23"}

    remove_folder(service.device_info_dir)
    service.configure(resourceList=[dpdk]).cli("reload")
    wait_until(lambda: device_info(service, DPDK, VFS[3]), "the file to be written again")
    assert len(list(service.device_info_dir.iterdir())) == 1


def test_a_directory_that_cannot_be_written_is_a_warning(service, kubelet, testbed):
    testbed.load("igb-sriov")
    service.device_info_dir.write_text("in the way")
    service.configure(resourceList=BY_DRIVER[:1]).start()
    kubelet.wait_for_list(NET, VFS[:3])
    service.wait_for_warning("cannot write the device information for Multus")


def test_each_way_of_using_a_function_has_its_nodes_and_its_section(service, testbed):
    testbed.load("misc-nodes")
    testbed.add(
        nics.pf(CARD, "15b3:101d", "mlx5_core", [A, B, C, D])
        + nics.vf(A, CARD, "15b3:101e", "mlx5_core")
        + nics.rdma(A, 2)
        + nics.connection_manager()
        + nics.vf(B, CARD, "15b3:101e", "igb_uio")
        + nics.uio(B, 1)
        + nics.vf(C, CARD, "15b3:101e", "vfio-pci", group=5)
        + nics.vfio_group("noiommu-5", 0)
        + nics.subfunction(CARD, "mlx5_core.sf.2", 4)
        + nics.rdma(f"{CARD}/mlx5_core.sf.2", 3)
    )
    sf = pool("sf", {"auxTypes": ["sf"], "isRdma": True}, deviceType="auxNetDevice")
    units = checked(service, pool("x", [{"isRdma": True}, {"needVhostNet": True}]), sf)
    assert all(unit["healthy"] for of in units.values() for unit in of.values())
    rdma, uio, vfio = (units["x"][each] for each in (A, B, C))
    nodes = {kind: f"/dev/infiniband/{kind}2" for kind in ("issm", "umad", "uverbs")}
    nodes["rdma_cm"] = "/dev/infiniband/rdma_cm"
    assert paths_of(rdma) == list(nodes.values())
    assert info_of(rdma) == {"rdma": {**nodes, "rdma_dev": "mlx5_2"}}
    vhost = {"net-mount": "/dev/vhost-net", "tun-mount": "/dev/net/tun"}
    assert paths_of(uio) == ["/dev/uio1", *vhost.values()]
    assert info_of(uio) == {"uio": {"mount": "/dev/uio1"}, "vhost": vhost}
    assert (vfio["nodes"][1]["host_path"], vfio["nodes"][1]["container_path"]) == (
        "/dev/vfio/noiommu-5",
        "/dev/vfio/5",
    )
    assert info_of(vfio)["vfio"]["dev-mount"] == "/dev/vfio/5"
    assert info_of(units["sf"]["mlx5_core.sf.2"])["rdma"]["uverbs"] == "/dev/infiniband/uverbs3"


def test_a_function_that_would_not_work_is_unhealthy_with_the_reason(service, testbed, root):
    testbed.add(
        nics.pf(CARD, "8086:1572", "i40e", [A, B, C, D])
        + nics.vf(A, CARD, "8086:154c", "vfio-pci", group=5)
        + nics.vfio_group(5, 0)
        + nics.vf(B, CARD, "8086:154c", "iavf", group=5)
        + nics.vf(C, CARD, "8086:154c", "vfio-pci", group=6)
        + nics.vf(D, CARD, "8086:154c", "iavf")
        + nics.rdma_adapter(D, 0)
    )
    selectors = [{"isRdma": True}, {"drivers": ["vfio-pci"]}, {"needVhostNet": True}]
    units = checked(service, pool("x", selectors))["x"]
    assert {name: unit["reason"] for name, unit in units.items()} == {
        A: f"{B}, in the same IOMMU group, is bound to iavf",
        B: "/dev/vhost-net is missing",
        C: "/dev/vfio/6 does not exist",
        D: f"{D} has no uverbs node; is ib_uverbs loaded?",
    }


def test_rdma_and_vdpa_devices_are_described_to_multus(service, kubelet, testbed):
    testbed.add(nics.pf(CARD, "15b3:101d", "mlx5_core", [A, B, C]))
    testbed.add([e for address in (A, B, C) for e in nics.vf(address, CARD, "15b3:101e", "mlx5")])
    testbed.add(nics.vdpa(A, 0, "vhost_vdpa") + nics.vdpa(B, 1, "virtio_vdpa") + nics.rdma(C, 4))
    selectors = [{"vdpaType": "vhost"}, {"vdpaType": "virtio"}, {"isRdma": True}]
    service.configure(resourceList=[pool("net", selectors)]).start()
    kubelet.wait_for_list(NET, [A, B, C])
    answer = kubelet.admit("pod", NET, count=2).answer
    assert [each.host_path for each in answer.devices] == ["/dev/vhost-vdpa-0"]
    info = json.loads(answer.envs["PCIDEVICE_INTEL_COM_NET_INFO"])
    assert (info[A]["vdpa"], info[B]["vdpa"]) == ({"mount": "/dev/vhost-vdpa-0"}, {})
    vhost, virtio, rdma = (device_info(service, NET, each) for each in (A, B, C))
    assert (vhost["type"], virtio["type"], rdma["type"]) == ("vdpa", "vdpa", "pci")
    facts = {"parent-device": "vdpa0", "driver": "vhost", "path": "/dev/vhost-vdpa-0"}
    assert vhost["vdpa"] == {**facts, "pci-address": A}
    assert virtio["vdpa"] == {"parent-device": "vdpa1", "driver": "virtio", "pci-address": B}
    assert rdma["pci"] == {"pci-address": C, "rdma-device": "mlx5_4"}


def test_a_start_is_refused_once_its_group_number_leads_to_another_vf(service, kubelet, testbed):
    def boot(groups):
        testbed.add(nics.pf(CARD, "8086:1572", "i40e", [A, B]))
        for address, group in zip((A, B), groups, strict=True):
            testbed.add(nics.vf(address, CARD, "8086:154c", "vfio-pci", group=group))

    boot((5, 6))
    testbed.add(nics.vfio_group(5, 0) + nics.vfio_group(6, 1))
    service.configure(resourceList=BY_DRIVER[1:]).start()
    before = kubelet.wait_for_list(DPDK, [A, B])
    kubelet.admit("pod", DPDK)
    service.stop()
    for address in (A, B):
        testbed.remove(testbed.syspath(address))
    boot((6, 5))
    service.start()
    kubelet.wait_for_new_connection(before)
    with pytest.raises(Rejected, match="/dev/vfio/5 no longer leads to"):
        kubelet.start_container("pod")


class SriovPlugin(ForeignPlugin):
    def Allocate(self, request, context):
        """It lists IDs in the order of the request, and Go's JSON escapes brackets."""
        ids = sorted(request.container_requests[0].devices_ids, reverse=True)
        info = {each: {"extra": {"a": "<"}, "generic": {"deviceID": each}} for each in ids}
        text = json.dumps(info, sort_keys=True, separators=",:").replace("<", "\\u003c")
        envs = {"PCIDEVICE_INTEL_COM_NET": ",".join(ids), "PCIDEVICE_INTEL_COM_NET_INFO": text}
        return api.AllocateResponse(container_responses=[{"envs": envs}])


def test_a_migration_is_checked_against_the_old_plugins_answers(service, kubelet, testbed):
    testbed.load("igb-sriov")
    old = SriovPlugin(kubelet.plugin_directory, NET, VFS[:3]).register()
    try:
        kubelet.wait_for_list(NET, VFS[:3])
        kubelet.admit("pod", NET, count=2)

        def differences(**keys):
            service.configure(resourceList=[pool("net", {"drivers": ["igbvf"]}, **keys)])
            (compared,) = service.cli_json("check", "--against-kubelet")["against_kubelet"]
            return compared["differences"]

        assert differences(additionalInfo={"*": {"a": "<"}}) == []
        (difference,) = differences()
        assert "$PCIDEVICE_INTEL_COM_NET_INFO is" in difference
        testbed.set_attribute(testbed.syspath(PF_NAME), "operstate", "down\n")
        assert f"'{VFS[2]}' would be Unhealthy: the link of its PF" in "".join(differences())
    finally:
        old.close()
