"""Seeing that the container runtime has CDI off."""

import pytest

from plugins.dra import runtime


def test_a_runtime_without_cdi_is_warned_of(node, api, sticks):
    api.node["status"]["nodeInfo"]["containerRuntimeVersion"] = "containerd://1.6.20"
    assert node.start(sticks.rule("cow")).service.wait_for_warning("has CDI off").ready


@pytest.mark.parametrize(
    ("version", "setting", "is_off"),
    [
        ("containerd://1.7.24", "", True),
        ("containerd://1.7.24", "enable_cdi = true", False),
        ("containerd://1.7.24", "not TOML", False),
        ("containerd://2.1.0", "", False),
        ("containerd://2.1.0", "enable_cdi = false", True),
        ("cri-o://1.34.0", "enable_cdi = false", False),
    ],
)
def test_the_running_containerds_config_decides(tmp_path, monkeypatch, version, setting, is_off):
    config, process = tmp_path / "config.toml", tmp_path / "proc" / "7"
    config.write_text(f'[plugins."io.containerd.grpc.v1.cri"]\n{setting}\n')
    process.mkdir(parents=True)
    (process / "cmdline").write_text(f"/usr/bin/containerd\0--config\0{config}\0")
    monkeypatch.setattr(runtime, "_PROCS", [str(process.parent)])
    assert (str(config) in runtime.why_cdi_is_off(version)) == is_off
