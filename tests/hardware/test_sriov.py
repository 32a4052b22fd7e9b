"""sriov-network-device-plugin's `resourceList`, and a native rule, on an igb card."""

import contextlib
import json
import stat
import subprocess

import pytest

from tests.hardware.pods import vendor_through_vfio
from tests.rigs.guest_hardware import (
    Hardware,
    bind,
    group_of,
    nic_function,
    set_virtual_functions,
    settle,
)
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

PF = "0000:81:00.0"  # The first slot of NUMA node 1.
VFS = [f"0000:81:{place}" for place in ("10.0", "10.2", "10.4", "10.6", "11.0", "11.2")]
WHOLE, DPDK, NET, LOCAL = (f"intel.com/{name}" for name in ("whole", "dpdk", "net", "local"))
NATIVE = resource("native")
CONFIG = {
    "isolation": "shared",
    "resourceList": [
        {"resourceName": "whole", "selectors": {"drivers": ["igb"]}},
        {"resourceName": "dpdk", "selectors": {"devices": ["10ca"], "drivers": ["vfio-pci"]}},
        {
            "resourceName": "net",
            "selectors": {"drivers": ["igbvf"], "pfNames": ["pf0#0-2"], "linkTypes": ["ether"]},
        },
        {"resourceName": "local", "selectors": {"rootDevices": [f"{PF}#3"]}, "allowLinkDown": True},
    ],
    "resources": [
        {
            "name": "native",
            "match": {"pf": "pf[01]", "vf": "4-5"},
            "env": {"ADDRESSES": "{pciAddress}", "PORTS": "{pf}#{vf}"},
        }
    ],
}
OFFERED = {WHOLE: [], DPDK: [], NET: VFS[:3], LOCAL: VFS[3:4], NATIVE: VFS[4:]}
PEER = "192.0.2.2"
BOND = "type bond mode active-backup"
# The emulated VFs refuse 802.1Q filters, so these two are made to need none.
BRIDGE, VLAN = "type bridge vlan_default_pvid 0", "type vlan protocol 802.1ad id 7"


def ip(command):
    return run("ip", *command.split())


def interface_of(function):
    (interface,) = (function / "net").iterdir()
    return interface.name


@contextlib.contextmanager
def namespace(name):
    ip(f"netns add {name}")
    try:
        yield
    finally:
        ip(f"netns delete {name}")


@contextlib.contextmanager
def link(name, definition):
    ip(f"link add {name} {definition}")
    try:
        yield
    finally:
        ip(f"link delete {name}")


def wait_for_traffic(pod):
    ping = ["ip", "netns", "exec", pod, "busybox", "ping", "-c", "1", "-W", "2", PEER]
    wait_until(
        lambda: subprocess.run(ping, capture_output=True, check=False).returncode == 0,
        f"the peer to answer {pod}",
    )


@pytest.fixture(scope="module")
def card(monitor, service):
    """Pulls or plugs its cable. The far end is a second card, in a namespace of its own."""
    run("modprobe", "--all", "vfio_pci", "vfio_iommu_type1", "bridge", "bonding", "8021q")
    with contextlib.closing(Hardware(monitor)) as hardware, namespace("peer"):
        device = hardware.sriov_nic("pf0", numa_node=1)
        assert nic_function("pf0").name == PF
        hardware.nic("peer0")
        ip("link set peer0 netns peer up")
        ip(f"-netns peer address add {PEER}/24 dev peer0")
        yield lambda is_plugged: hardware.set_carrier(device, is_plugged)


@pytest.fixture
def wait_for(service, kubelet):
    """Until just these IDs are Healthy. `withheld` has a part of the reason for some others."""

    def wait(name, healthy, withheld=None):
        wanted = withheld or {}

        def is_listed():
            devices = kubelet.devices(name) or {}
            found = sorted(each for each, is_healthy in devices.items() if is_healthy)
            return found == sorted(healthy) and wanted.keys() <= devices.keys()

        def has_reasons(status):
            units = (unit for each in status.resources if each.name == name for unit in each.units)
            problems = {unit["name"]: unit["problem"] for unit in units}
            return all(part in problems.get(each, "") for each, part in wanted.items())

        wait_until(
            is_listed,
            lambda: f"{healthy}; {name} is {kubelet.devices(name)}; status: {service.status()}",
        )
        if wanted:
            service.wait_for_status(has_reasons, f"{name} to have the problems {wanted}")

    return wait


@pytest.fixture
def vfs(card, kubelet, wait_for):
    """New ones, once all are on offer."""
    physical = nic_function("pf0")
    wait_for(WHOLE, [PF])
    try:
        made = set_virtual_functions(physical, len(VFS))
        for name, ids in OFFERED.items():
            wait_for(name, ids)
        yield made
    finally:
        for pod in list(kubelet.pods):
            kubelet.delete_pod(pod)
        set_virtual_functions(physical, 0)


def healths(lists, address):
    return {each.health for one in lists for each in one.devices if address == each.ID}


def test_vfs_take_their_pfs_place_until_they_are_removed(vfs, kubelet, wait_for):
    assert [each.name for each in vfs] == VFS
    listed = kubelet.wait_for_list(NET, VFS[:3]).lists[-1].devices
    assert [[node.ID for node in each.topology.nodes] for each in listed] == [[1]] * 3
    kubelet.wait_for_list(WHOLE, unhealthy=[PF])

    set_virtual_functions(nic_function("pf0"), 0)
    for name in (NET, LOCAL, NATIVE):
        kubelet.wait_for_list(name, unhealthy=OFFERED[name])
    wait_for(WHOLE, [PF])
    set_virtual_functions(nic_function("pf0"), 2)
    kubelet.wait_for_list(NET, VFS[:2], unhealthy=VFS[2:3])


def test_a_vf_in_a_pod_passes_traffic_and_stays_healthy_across_a_restart(
    vfs, kubelet, service, wait_for
):
    pod = kubelet.admit("pod", NET)
    assert (pod.ids, list(pod.answer.devices)) == ([VFS[0]], [])
    variables = dict(pod.answer.envs)
    info = json.loads(variables.pop("PCIDEVICE_INTEL_COM_NET_INFO"))
    assert info == {VFS[0]: {"generic": {"deviceID": VFS[0]}}}
    assert variables == {"PCIDEVICE_INTEL_COM_NET": VFS[0]}
    connection = kubelet.manager.connection(NET)
    since = len(connection.lists) - 1

    with namespace("pod"):
        # As sriov-cni does. The pod's default route is no use by the host.
        ip(f"link set {interface_of(vfs[0])} netns pod name net1 up")
        ip("-netns pod address add 192.0.2.1/24 dev net1")
        ip(f"-netns pod route add default via {PEER}")
        wait_for_traffic("pod")
        assert not list((vfs[0] / "net").iterdir())
        settle()
        # Once this later event has had its effect, so has the move.
        (vfs[2] / "driver" / "unbind").write_text(VFS[2])
        wait_for(NET, VFS[:2])
        assert healths(connection.lists[since:], VFS[0]) == {"Healthy"}

        service.stop()
        service.start().wait_until_ready()
        connection = kubelet.wait_for_new_connection(connection)
        kubelet.start_container("pod")
        wait_for_traffic("pod")
    wait_until(lambda: list((vfs[0] / "net").iterdir()), "the interface to come back")
    bind(vfs[2], "igbvf")
    wait_for(NET, VFS[:3])
    assert healths(connection.lists[:1], VFS[0]) == healths(connection.lists, VFS[0]) == {"Healthy"}


def test_a_vf_follows_its_driver_into_the_vfio_resource(vfs, kubelet, wait_for, tmp_path):
    bind(vfs[1], "vfio-pci")
    wait_for(DPDK, [VFS[1]])
    wait_for(NET, [VFS[0], VFS[2]])
    answer = kubelet.admit("pod", DPDK).answer
    group = f"/dev/vfio/{group_of(vfs[1])}"
    assert {each.host_path for each in answer.devices} == {"/dev/vfio/vfio", group}
    info = json.loads(answer.envs["PCIDEVICE_INTEL_COM_DPDK_INFO"])
    assert info[VFS[1]]["vfio"] == {"mount": "/dev/vfio/vfio", "dev-mount": group}
    assert vendor_through_vfio(answer, answer.envs["PCIDEVICE_INTEL_COM_DPDK"], tmp_path) == "8086"

    bind(vfs[1], "igbvf")
    wait_for(DPDK, [])
    wait_for(NET, [VFS[0], VFS[2]], {VFS[1]: "default/pod holds"})
    kubelet.delete_pod("pod")
    wait_for(NET, VFS[:3])


@pytest.mark.parametrize("cause", ["cable", "command"])
def test_vfs_need_their_pfs_link_unless_the_entry_says_otherwise(
    vfs, card, kubelet, wait_for, cause
):
    def set_link(is_up):
        if cause == "cable":
            card(is_up)
        else:
            ip(f"link set pf0 {'up' if is_up else 'down'}")

    bind(vfs[2], "vfio-pci")
    needy = {DPDK: VFS[2:3], NET: VFS[:2], NATIVE: VFS[4:]}
    for name, ids in needy.items():
        wait_for(name, ids)
    lists = kubelet.manager.connection(LOCAL).lists
    since = len(lists) - 1
    set_link(False)
    try:
        for name, ids in needy.items():
            wait_for(name, [], dict.fromkeys(ids, "the link of its PF pf0 is down"))
    finally:
        set_link(True)
    for name, ids in needy.items():
        wait_for(name, ids)
    assert healths(lists[since:], VFS[3]) == {"Healthy"}


def test_a_native_rule_and_pf_names_follow_a_renamed_pf(vfs, kubelet, wait_for):
    def variables():
        answer = kubelet.admit("pod", NATIVE, count=2).answer
        kubelet.delete_pod("pod")
        return dict(answer.envs)

    assert variables() == {"ADDRESSES": ",".join(VFS[4:]), "PORTS": "pf0#4,pf0#5"}
    ip("link set pf0 down")
    ip("link set pf0 name pf1")
    try:
        wait_for(NATIVE, [], dict.fromkeys(VFS[4:], "the link of its PF pf1 is down"))
        ip("link set pf1 up")
        wait_for(NATIVE, VFS[4:])
        assert variables() == {"ADDRESSES": ",".join(VFS[4:]), "PORTS": "pf1#4,pf1#5"}
        wait_for(NET, [])
        wait_for(LOCAL, VFS[3:4])
    finally:
        ip("link set pf1 down")
        ip("link set pf1 name pf0 up")
    wait_for(NET, VFS[:3])


def test_a_vf_in_a_bridge_or_a_bond_is_withheld(vfs, wait_for):
    first, second = map(interface_of, vfs[:2])
    with link("br0", BRIDGE), link("team0", BOND):
        ip(f"link set {first} master br0")
        ip(f"link set {second} master team0")  # A bond that is up would ask for a filter too.
        reasons = {VFS[0]: f"uses {first} in br0", VFS[1]: f"uses {second} in team0"}
        wait_for(NET, VFS[2:3], reasons)
        ip(f"link set {first} nomaster")
        wait_for(NET, [VFS[0], VFS[2]])
    wait_for(NET, VFS[:3])


def test_a_vf_with_a_default_route_is_withheld(vfs, wait_for):
    names = plain, tagged, ipv6 = list(map(interface_of, vfs[:3]))
    for name in names:
        ip(f"link set {name} up")
    with link("vlan7", f"up link {tagged} {VLAN}"):
        ip(f"route add default dev {plain} metric 1")
        ip("route add default dev vlan7 metric 2")
        ip(f"-6 route add default dev {ipv6}")
        reasons = (f"uses {name} for its default route" for name in names)
        wait_for(NET, [], dict(zip(VFS[:3], reasons, strict=True)))
        ip(f"-6 route delete default dev {ipv6}")
        wait_for(NET, VFS[2:3])
        ip(f"link set {plain} down")  # The kernel drops its route, and does not say so.
        wait_for(NET, [VFS[0], VFS[2]])
    wait_for(NET, VFS[:3])


def test_a_pf_that_the_host_uses_is_withheld_but_leaves_its_vfs_free(vfs, wait_for):
    try:
        with link("team0", BOND), link("br0", BRIDGE):
            ip("link set pf0 down")
            ip("link set pf0 master team0")
            ip("link set team0 up")
            ip("route add default dev team0")
            # Once this later use has been seen, so has the PF's.
            ip(f"link set {interface_of(vfs[0])} master br0")
            wait_for(NET, VFS[1:3], {VFS[0]: "in br0"})
            set_virtual_functions(nic_function("pf0"), 0)
            wait_for(WHOLE, [], {PF: "the host uses pf0"})
    finally:
        ip("link set pf0 up")
    wait_for(WHOLE, [PF])


def test_multus_finds_a_file_for_each_vf_also_after_they_are_lost(vfs, service):
    def file(name, address):
        return service.device_info_dir / f"{name.replace('/', '-')}-{address}-device.json"

    files = {file(name, each): each for name, ids in OFFERED.items() for each in ids}
    for path, address in files.items():
        facts = {"type": "pci", "version": "1.1.0", "pci": {"pci-address": address}}
        assert json.loads(path.read_text()) == facts
        assert stat.S_IMODE(path.stat().st_mode) == 0o444
        path.unlink()
    wait_until(lambda: all(path.exists() for path in files), "the files to be written again")
