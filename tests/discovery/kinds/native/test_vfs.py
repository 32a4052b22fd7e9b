"""Native rules that select virtual functions by their PF and their number."""

import pytest

from tests.discovery.config.test_loading import errors
from tests.discovery.kinds.sriov.cards import PF, PF_NAME, VFS
from tests.rigs.service import resource


def ids(units):
    return [each for unit in units for each in unit["ids"]]


def test_vfs_are_selected_by_pf_and_number(check, testbed):
    testbed.load("igb-sriov")
    rules = {
        "by-name": {"match": {"pf": "enp129.*", "vf": "0,2-3"}},
        "by-address": {"match": {"pf": PF}, "exclude": {"vf": 1}},
        "by-driver": {"match": {"vf": "0-63", "driver": "igbvf"}},
        "by-id": {"match": {"pci": "8086:10ca"}, "unit": "pci-function"},
        "groups": {"match": {"pf": PF_NAME}, "unit": "iommu-group"},
        "interfaces": {"match": {"subsystem": "net", "pf": PF_NAME}, "env": {"N": "{vf}"}},
        "of-{pf}": {"match": {"vf": 3}},
        "with-pf": {"match": {"driver": "igb"}, "unit": "pci-function"},
        "none": {"match": {"pf": "eth9"}},
    }
    units, _ = check(*({"name": n, "allowOverlap": True, **rule} for n, rule in rules.items()))
    assert ids(units["by-name"]) == ids(units["by-address"]) == [VFS[0], *VFS[2:]]
    assert (ids(units["by-driver"]), ids(units["by-id"])) == (VFS[:3], VFS)
    assert (ids(units["groups"]), ids(units[f"of-{PF_NAME}"])) == (["23"], VFS[3:])
    assert [unit["env"]["N"] for unit in units["interfaces"]] == ["0", "1"]
    assert units["none"] == []
    assert units["with-pf"][0]["reason"] == f"{PF} has VFs, which need it to stay with the host"


def test_the_printed_rule_for_a_vf_gives_that_vf(service, testbed):
    testbed.load("igb-sriov")
    service.config.write_text(service.configure().cli("devices", VFS[2], "--rule").stdout)
    (offered,) = service.cli_json("check")["resources"]
    assert (ids(offered["units"]), offered["healthy"]) == ([VFS[2]], 1)


def test_a_pod_gets_their_nodes_and_the_rules_variables(service, kubelet, testbed):
    testbed.load("igb-sriov")
    testbed.load("misc-nodes")
    env = {"VFS": "{pciAddress}", "PORTS": "{pf}#{vf}"}
    rule = {"name": "vf", "match": {"pf": PF_NAME, "vf": "2-3"}, "env": env}
    service.configure(resources=[{**rule, "extraNodes": ["/dev/vhost-net"]}]).start()
    kubelet.wait_for_list(resource("vf"), VFS[2:])
    answer = kubelet.admit("pod", resource("vf"), count=2).answer
    assert dict(answer.envs) == {"VFS": ",".join(VFS[2:]), "PORTS": f"{PF_NAME}#2,{PF_NAME}#3"}
    paths = {each.host_path for each in answer.devices}
    assert paths == {"/dev/vfio/vfio", "/dev/vfio/23", "/dev/vhost-net"}
    assert (service.device_info_dir / f"example.com-vf-{VFS[2]}-device.json").exists()
    described = service.cli_json("devices", VFS[2])
    assert (described["pf"], described["vf"]) == (PF_NAME, "2")
    testbed.set_attribute(testbed.syspath(PF_NAME), "operstate", "down\n")
    kubelet.wait_for_list(resource("vf"), unhealthy=VFS[2:])


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("match: {pf: eth0, vf: '[0-3]'}", "rising ranges with commas, such as 0,2-7"),
        ("match: {pf: eth0}, shares: 2", "a PCI function settles what a pod gets; remove shares"),
        ("match: [{pf: eth0}, {path: /dev/fuse}]", "both PCI functions and nodes; split it"),
    ],
)
def test_a_rule_that_cannot_mean_vfs_is_refused(rule, said):
    (error,) = errors(f"{{domain: a.b, resources: [{{name: a, {rule}}}]}}")
    assert said in error
