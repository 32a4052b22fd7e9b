"""No pod starts without its device because the container runtime has CDI off."""

import shutil

import pytest

from chassis.kubelet import runtime
from devherd.demo.kubelet import Rejected
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def set_runtime(api, version):
    api.core.set_node_status(nodeInfo={"containerRuntimeVersion": version})


@pytest.fixture(autouse=True)
def no_containerd_in_sight(service, tmp_path):
    """Another test's cluster may be running one."""
    service.environment["PYTHONPATH"] = str(tmp_path)
    (tmp_path / "sitecustomize.py").write_text(
        "from chassis.kubelet import runtime\nruntime._PROCS = ()\n"
    )


def test_an_unseen_containerd_1_gets_only_what_the_config_vouches_for(node, api, service, sticks):
    set_runtime(api, "containerd://1.7.24")
    doubted, vouched = sticks.plug("cow"), sticks.plug("goat")
    node.start(sticks.rule("cow"), sticks.rule("goat", cdi=True))
    node.wait_for_units(vouched)
    service.wait_for_warning("add `cdi: true`", while_ready=True)
    assert "cannot see its config" in service.cli("explain", "cow").stdout
    assert doubted not in str(api.events), "it was on offer for a moment"
    node.configure(sticks.rule("cow"), sticks.rule("goat"), cdi=True)
    node.wait_for_units(doubted, vouched)


def test_with_cdi_known_to_be_off_nothing_that_needs_it_is_given(node, api, kubelet, sticks):
    ids = {name: sticks.plug(name) for name in ("claimed", "named", "plain")}
    rules = (sticks.rule(n, api="device-plugin", cdi=n == "named") for n in ("named", "plain"))
    node.start(sticks.rule("claimed"), *rules, cdi=True)
    claim = node.claim("mine", node.wait_for_units(ids["claimed"])[ids["claimed"]])
    node.prepare(claim)
    kubelet.wait_for_list(resource("named"), healthy=[ids["named"]])
    kubelet.admit("user", resource("named"))

    set_runtime(api, "containerd://1.6.20")
    node.wait_for_units()
    kubelet.wait_for_list(resource("named"), unhealthy=[ids["named"]])
    kubelet.wait_for_list(resource("plain"), healthy=[ids["plain"]])
    with pytest.raises(Rejected, match="has CDI off"):
        kubelet.start_container("user")
    assert "has CDI off" in node.driver.prepare(claim)[claim.uid].error


def test_it_is_not_offered_before_the_runtime_is_known(node, api, service, kubelet, sticks):
    def was_ever_healthy():
        lists = (each for stream in kubelet.manager.connections for each in stream.lists)
        return any(device.health == "Healthy" for each in lists for device in each.devices)

    set_runtime(api, "containerd://1.6.20")
    cow = sticks.plug("cow")
    with api.outage():
        service.configure(resources=[sticks.rule("cow", cdi=True)]).start()
        kubelet.wait_for_list(resource("cow"), unhealthy=[cow])
    saved = service.state_dir / "catalog.json"
    wait_until(lambda: saved.exists() and "1.6.20" in saved.read_text(), "the runtime to be saved")
    service.stop()
    shutil.rmtree(service.runtime.path)  # As a reboot does.
    with api.outage():
        service.start().wait_until_ready()
        service.wait_for_warning("has CDI off")
    assert not was_ever_healthy()


@pytest.mark.parametrize(
    ("version", "setting", "verdict"),
    [
        ("containerd://1.7.24", "", "off"),
        ("containerd://1.7.24", "enable_cdi = true", "on"),
        ("containerd://1.7.24", "not TOML", "unsure"),
        ("containerd://2.1.0", "", "on"),
        ("containerd://2.1.0", "enable_cdi = false", "off"),
        ("cri-o://1.34.0", "enable_cdi = false", "on"),
        ("", "", "on"),
        ("", "enable_cdi = false", "off"),
    ],
)
def test_the_running_containerds_config_decides(tmp_path, monkeypatch, version, setting, verdict):
    config, process = tmp_path / "config.toml", tmp_path / "proc" / "7"
    config.write_text(f'[plugins."io.containerd.grpc.v1.cri"]\n{setting}\n')
    process.mkdir(parents=True)
    (process / "cmdline").write_text(f"/usr/bin/containerd\0--config\0{config}\0")
    monkeypatch.setattr(runtime, "_PROCS", [str(process.parent)])
    off, unsure, _ = runtime.cdi_support(runtime.NodeInfo(version))
    assert ("off" if str(config) in off else "unsure" if unsure else "on") == verdict


def test_a_kubelet_that_would_drop_cdi_names_counts_as_off():
    assert "1.29" in runtime.cdi_support(runtime.NodeInfo("cri-o://1.28.1", "v1.28.4")).why_off
