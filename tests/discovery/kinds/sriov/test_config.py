"""Files and command lines as the SR-IOV plugin's users have them."""

import json

import pytest

from devherd.commands.borrowed_flags import with_command
from discovery.config import source
from discovery.config.setup import read_setup
from tests.discovery.config.test_loading import errors, load
from tests.discovery.kinds.sriov.cards import pool


def file_of(*entries):
    return json.dumps({"resourceList": entries}, indent="\t")


def test_the_operators_file_reads_without_a_warning():
    selectors = {"pfNames": ["ens1#0-3"], "IsRdma": True, "NeedVhostNet": False, "vdpaType": ""}
    text = json.dumps({"resourceList": [pool("a", selectors, SelectorObj=None)]}, separators=",:")
    loaded = load(text)
    assert loaded.warnings == []
    assert loaded.config.resource_list[0].selectors[0].is_rdma
    assert load('{"resourceList":null}').config.resource_list == []


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (pool("a", {"ddpProfiles": ["GTPv1"]}), "ddpProfiles is a list: devherd cannot read DDP"),
        (pool("a", {"pfName": ["eth0"]}), "did you mean 'pfNames'?"),
        (
            pool("a", [{"nicNames": ["eth0"]}]),
            "unknown key 'nicNames' in resourceList[0].selectors",
        ),
        (pool("a", {"pfNames": ["e"]}, deviceType="accelerator"), "cannot select by pfNames"),
        (pool("a", {"auxTypes": ["sf"]}), "netDevice cannot select by auxTypes"),
        (pool("a", {}, deviceType="auxNetDevice"), 'needs "auxTypes": ["sf"]'),
        (pool("a", {"auxTypes": ["eth"]}, deviceType="auxNetDevice"), "is 'eth': write 'sf'"),
        (pool("a", {"isRdma": True, "vdpaType": "vhost"}), "remove isRdma or vdpaType"),
        (pool("a", {"pfNames": ["eth0#3-1"]}), "is 'eth0#3-1': write the VFs' numbers"),
        (pool("a", {"rootDevices": ["0000:01:00.0#"]}), "write the VFs' numbers"),
        (pool("a", {"pKeys": ["8001"]}), "in hex, such as 0x8001"),
        (pool("a", []), "give at least one entry"),
        ({"resourceName": "a"}, "the key 'selectors' is missing"),
    ],
)
def test_a_selector_that_cannot_be_honoured_is_refused_by_name(entry, said):
    (error,) = errors(file_of(entry))
    assert said in error


def test_a_value_that_can_match_nothing_is_a_warning():
    selectors = {"vendors": ["0x8086"], "pciAddresses": ["3b:02.0"], "linkTypes": ["eth"]}
    warnings = list(map(str, load(file_of(pool("a", selectors))).warnings))
    assert len(warnings) == 3
    assert all("this matches nothing; write" in each for each in warnings)


def test_a_name_can_repeat_only_under_another_prefix():
    load(file_of(pool("a", {}), pool("a", {}, resourcePrefix="b.com")))
    (error,) = errors(file_of(pool("a", {}), pool("a", {})))
    assert "resourceList[1].resourceName is 'a', as is resourceList[0].resourceName" in error


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("--log-dir=sriovdp --log-level=10", "run"),
        ("-v 10 --log_dir /var/log/x --alsologtostderr", "run"),
        ("--log-level=debug", "run --log-level=debug"),
        ("--config-file=/etc/pcidp/node1", "run --config=/etc/pcidp/node1"),
        ("-config-file /a -resource-prefix b.io", "run --config /a --resource-prefix b.io"),
        ("-logtostderr=true -v=0 -config /c.yaml", "run --config /c.yaml"),
    ],
)
def test_their_flags_are_taken(given, meant):
    assert with_command(given.split()) == meant.split()


def test_the_flags_give_the_prefix_and_cdi(service, kubelet, testbed):
    testbed.load("igb-sriov")
    dpdk = {"drivers": ["vfio-pci"]}
    service.config.write_text(file_of(pool("a", dpdk), pool("b", dpdk, resourcePrefix="own.io")))
    flags = "-use-cdi", "--resource-prefix=openshift.io", "--log-level=10"
    service.start("--config-file", service.config, *flags)
    kubelet.wait_for_list("own.io/b")
    kubelet.wait_for_list("openshift.io/a", ["0000:81:10.6"])
    answer = kubelet.admit("pod", "openshift.io/a").answer
    assert (len(answer.cdi_devices), len(answer.devices)) == (1, 0)


def test_check_names_a_second_plugins_file_that_is_not_read(monkeypatch, folder):
    paths = [folder / name / "config.json" for name in ("pcidp", "rdma")]
    for path in paths:
        path.parent.mkdir()
        path.write_text(file_of(pool("a", {})))
    monkeypatch.setattr(source, "DEFAULT_PATHS", tuple(map(str, paths)))
    (warning,) = map(str, read_setup({}).loaded.warnings)
    assert warning.startswith(
        f"{paths[1]}:1:1: this file is ignored, as devherd reads only {paths[0]}"
    )
    assert read_setup({"config": str(paths[0])}).loaded.warnings == []
