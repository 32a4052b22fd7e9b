"""k8s-rdma-shared-dev-plugin's file, on described adapters."""

import json

import pytest

from devherd.demo.kubelet import Rejected
from tests.discovery.config.test_loading import errors, load
from tests.discovery.kinds.sriov.cards import pool
from tests.rigs import nics

IB, ROCE, PLAIN = "0000:3b:00.0", "0000:3c:00.0", "0000:3d:00.0"
NAME, IDS = "rdma/hca", ["0", "1", "2"]
MELLANOX = {"vendors": ["15b3"]}


def shared(name="hca", **keys):
    return {"resourceName": name, "rdmaHcaMax": 3, **keys}


def nodes_of(*numbers):
    own = (f"{kind}{number}" for number in numbers for kind in ("issm", "umad", "uverbs"))
    return [f"/dev/infiniband/{name}" for name in (*own, "rdma_cm")]


def card(address, product, name, number, **options):
    function = nics.function(address, f"15b3:{product}", "mlx5_core")
    return function + nics.interface(address, name, **options) + nics.rdma(address, number)


@pytest.fixture
def cards(testbed):
    testbed.add(card(IB, "1017", "ib0", 0, link_type=nics.INFINIBAND, state="down"))
    testbed.add(card(ROCE, "101d", "ens2", 1) + nics.connection_manager())
    testbed.add(nics.function(PLAIN, "15b3:1003", "mlx4_core") + nics.interface(PLAIN, "eno1"))
    return testbed


def test_each_selector_gives_the_nodes_of_all_its_adapters(service, cards):
    cases = {
        "vendor": ({"selectors": MELLANOX}, nodes_of(0, 1)),
        "id": ({"selectors": {**MELLANOX, "deviceIDs": ["101d"]}}, nodes_of(1)),
        "driver": ({"selectors": {"drivers": ["mlx4_core"]}}, None),
        "name": ({"selectors": {"ifNames": ["ib0", "ib9"]}, "devices": []}, nodes_of(0)),
        "type": ({"selectors": {"linkTypes": ["ether"]}}, nodes_of(1)),
        "devices": ({"devices": ["ens2", "ib0"], "resourcePrefix": "a.io"}, nodes_of(0, 1)),
    }
    entries = [shared(name, **keys) for name, (keys, _) in cases.items()]
    service.config.write_text(json.dumps({"periodicUpdateInterval": 300, "configList": entries}))
    result = service.cli_json("check")
    assert [each for each in result["warnings"] if "udevd" not in each] == []
    found = {each["name"]: each["units"] for each in result["resources"]}
    for name, (keys, paths) in cases.items():
        units = found[f"{keys.get('resourcePrefix', 'rdma')}/{name}"]
        nodes = [{"host_path": p, "container_path": p, "permissions": "rwm"} for p in paths or ()]
        wanted = [(IDS, True, nodes, {})] if paths else []
        assert [(u["ids"], u["healthy"], u["nodes"], u["env"]) for u in units] == wanted


@pytest.mark.parametrize(("mode", "is_healthy"), [("Y", True), ("N", False)])
def test_it_is_unhealthy_while_rdma_namespaces_are_exclusive(service, cards, mode, is_healthy):
    (parameters := cards.root / "sys/module/ib_core/parameters").mkdir(parents=True)
    (parameters / "netns_mode").write_text(f"{mode}\n")
    service.config.write_text(json.dumps({"configList": [shared(selectors=MELLANOX)]}))
    [unit] = service.cli_json("check")["resources"][0]["units"]
    assert unit["healthy"] == is_healthy
    assert is_healthy or "rdma system set netns shared" in unit["reason"]


def test_it_is_healthy_while_any_port_is_active_and_follows_adapters(service, kubelet, cards):
    def set_port(number, state):
        cards.set_attribute(cards.syspath(f"mlx5_{number}"), "ports/1/state", f"{state}\n")

    lax = shared("lax", selectors=MELLANOX, allowLinkDown=True)
    service.configure(configList=[shared(selectors=MELLANOX), lax]).start()
    kubelet.wait_for_list(NAME, IDS)
    assert [each.host_path for each in kubelet.admit("old", NAME).answer.devices] == nodes_of(0, 1)
    for number in (0, 1):
        set_port(number, "1: DOWN")
    kubelet.wait_for_list(NAME, unhealthy=IDS)
    kubelet.wait_for_list("rdma/lax", IDS)
    cards.add(card("0000:3e:00.0", "101d", "ens3", 2))
    kubelet.wait_for_list(NAME, IDS)
    kubelet.start_container("old")
    assert [d.host_path for d in kubelet.admit("new", NAME).answer.devices] == nodes_of(0, 1, 2)
    cards.remove(cards.syspath("0000:3e:00.0"))
    kubelet.wait_for_list(NAME, unhealthy=IDS)
    set_port(1, "4: ACTIVE")
    service.wait_for_status(lambda status: status.resources[0].units[0]["problem"] == "", "a port")
    with pytest.raises(Rejected, match="2 no longer leads to"):
        kubelet.start_container("new")


def test_missing_nodes_are_named(service, testbed):
    testbed.add(card(IB, "1017", "ib0", 0))
    testbed.add(nics.function(ROCE, "15b3:101d", "mlx5_core") + nics.rdma_adapter(ROCE, 1))
    testbed.add(nics.rdma_nodes(ROCE, 1, ["uverbs"]))
    entries = [shared("both", selectors=MELLANOX), shared(selectors={"deviceIDs": ["101d"]})]
    result = service.configure(configList=entries).cli_json("check")
    lack = "mlx5_1 has no umad node; is ib_umad loaded?"
    assert [each["units"][0]["reason"] for each in result["resources"]] == [
        "/dev/infiniband/rdma_cm is missing; is rdma_ucm loaded?",
        lack,
    ]
    assert f"rdma/both: an adapter is left out: {lack}" in result["warnings"]


def test_an_adapter_that_a_pod_has_to_itself_is_not_shared(service, kubelet, cards):
    own = pool("own", {"pciAddresses": [ROCE], "isRdma": True})
    service.configure(configList=[shared(selectors=MELLANOX)], resourceList=[own]).start()
    kubelet.wait_for_list(NAME, IDS)
    kubelet.wait_for_list("intel.com/own", [ROCE])
    (note,) = service.cli_json("check")["notes"]
    assert "while a pod has this or intel.com/own, the other is Unhealthy" in note
    kubelet.admit("pod", "intel.com/own")
    kubelet.wait_for_list(NAME, unhealthy=IDS)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (shared(), "in either 'selectors' or 'devices'"),
        (shared(selectors=MELLANOX, devices=["ib0"]), "in either 'selectors' or 'devices'"),
        (shared(selectors={**MELLANOX, "pfNames": ["ib0"]}), "unknown key 'pfNames'"),
        (shared(devices=["ib0"], rdmaHcaMax=-1), "write 0 or more"),
    ],
)
def test_a_mistake_is_refused(entry, said):
    (error,) = errors(json.dumps({"configList": [entry]}))
    assert said in error


def test_the_operators_empty_selectors_are_taken():
    selectors = {"vendors": [], "deviceIDs": None, "drivers": [], "ifNames": ["ib0"]}
    assert load(json.dumps({"configList": [shared(selectors=selectors)]})).warnings == []
