"""The `gpus` section, and the files of GKE and NVIDIA that it can name."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from discovery.config.loading import load_config
from discovery.config.problems import ConfigError
from discovery.config.source import ConfigText, read_config

ROOT = Path(__file__).parents[4]


def load(section, named=""):
    return load_config(ConfigText("c.yaml", f"gpus: {section}", {"/f": named}))


GKE, NVIDIA = "{gkeConfig: /f}", "{nvidiaConfig: /f}"
MPS = "sharing:\n  mps: {{resources: [{{name: gpu, replicas: {}}}]}}"


@pytest.mark.parametrize(
    ("section", "named", "place", "words"),
    [
        ("{mps: true}", "", "c.yaml:1:13", "in 'shares'"),
        ("{mps: true, shares: 1}", "", "c.yaml:1:27", "takes 2 to 48"),
        ("{mps: true, shares: 2, mig: mixed}", "", "c.yaml:1:35", "does not work with 'mixed'"),
        (GKE, '{"GPUSharingConfig": {"GPUSharingStrategy": "mps"}}', "/f:1:22", "give both"),
        (NVIDIA, MPS.format(49), "c.yaml:1:7", "takes 2 to 48"),
        (NVIDIA, MPS.format(1), "/f:2:43", "write 2 or more"),
        ("", "", "c.yaml:1:6", "write 'gpus: {}'"),
        ("{sharesOf: {mig-1g.5gb: 2}}", "", "c.yaml:1:18", "without 'mig: mixed'"),
        ("{sharez: 2}", "", "c.yaml:1:8", "did you mean 'shares'"),
        ("{sharesOf: {tpu: 2}}", "", "c.yaml:1:24", "name nvidia.com/gpu"),
        ("{handOver: gke, mig: mixed}", "", "c.yaml:1:28", "write 'mig: single'"),
        ("{handOver: gke, listAs: cdi-cri}", "", "c.yaml:1:31", "not GKE's"),
        ("{migProfile: 1g.5gb}", "", "c.yaml:1:20", "needs 'mig: single'"),
        ("{gkeConfig: /f, nvidiaConfig: /f}", "", "c.yaml:1:37", "keep one"),
        ("{nvidiaConfig: /no/such/file}", "", "c.yaml:1:22", "No such file"),
        (GKE, "[1]", "/f:1:1", "not a mapping"),
        (GKE, "{", "/f:2:1", "not valid YAML"),
        (GKE, '{"GPUPartitionSize": "big"}', "/f:1:22", "such as 1g.5gb"),
        (GKE, '{"GPUSharingConfig": {"MaxSharedClientsPerGPU": 2}}', "/f:1:22", "give both"),
        ("{nvidiaConfig: f}", "", "c.yaml:1:22", "write an absolute path"),
        (NVIDIA, "flags: {plugin: {deviceListStrategy: cdi}}", "/f:1:38", "cdi-annotations"),
    ],
)
def test_an_error_names_its_place_and_its_fix(section, named, place, words):
    with pytest.raises(ConfigError) as raised:
        load(section, named)
    (line,) = raised.value.lines
    assert line.startswith(f"{place}: ")
    assert words in line


def test_what_nvidias_plugin_takes_loads_with_a_warning(tmp_path):
    (tmp_path / "c.yaml").write_text("gpus: {nvidiaConfig: nvidia.yaml}")
    (tmp_path / "nvidia.yaml").write_text(
        "flags: {mpsRoot: /run/mps, plugin: {deviceIDStrategy: index}}\n"
        "sharing: {timeSlicing: {resources: "
        "[{name: gpu, replicas: 60000, devices: [0], rename: a}]}}"
    )
    loaded = load_config(read_config(f"{tmp_path}/c.yaml"))
    assert loaded.config.gpus.shares_of == {"nvidia.com/gpu": 60000}
    assert [each.text.split()[0] for each in loaded.warnings] == [
        "sharing.timeSlicing.resources[0].devices",
        "sharing.timeSlicing.resources[0].rename",
    ]


def test_without_gkes_file_its_defaults_hold():
    loaded = load("{gkeConfig: /no/such/file}")
    assert (loaded.config.gpus.hand_over, loaded.config.gpus.shares) == ("gke", None)
    assert "no such file" in loaded.warnings[0].text


def test_what_has_no_effect_in_the_other_plugins_is_no_error():
    half = '{"MaxTimeSharedClientsPerGPU": 4, "GPUSharingConfig": {"GPUSharingStrategy": "mps"}}'
    gpus = load(GKE, half).config.gpus
    assert (gpus.shares, gpus.mps) == (4, False)
    loaded = load(NVIDIA, "sharing: {timeSlicing: {resources: [{name: gpu.shared, replicas: 2}]}}")
    assert ["no GPU has this name" in each.text for each in loaded.warnings] == [True]


def test_an_empty_section_is_a_whole_config():
    assert load("{}").config.gpus.hand_over == "nvidia"


def test_gkes_deprecated_key_wins_and_its_critical_xids_are_not_ignored():
    named = {
        "GPUPartitionSize": "",
        "MaxTimeSharedClientsPerGPU": 3,
        "GPUSharingConfig": {"GPUSharingStrategy": "time-sharing", "MaxSharedClientsPerGPU": 8},
        "HealthCriticalXid": [31, 79],
    }
    gpus = load(GKE, json.dumps(named)).config.gpus
    assert (gpus.hand_over, gpus.mig, gpus.shares) == ("gke", "none", 3)
    assert gpus.ignored_xids == [13, 43, 45, 68, 109]


def test_our_keys_override_the_file_and_its_unread_keys_are_told_of():
    loaded = load(
        "{nvidiaConfig: /f, mig: none}", "flags: {migStrategy: mixed, gfd: {oneshot: true}}"
    )
    assert loaded.config.gpus.mig == "none"
    assert ["/f:1:29: unknown key 'gfd'" in str(each) for each in loaded.warnings] == [True]


def test_the_example_loads_and_passes_the_editors_schema():
    text = (ROOT / "examples/nvidia.yaml").read_text()
    assert load_config(ConfigText("example", text)).warnings == []
    schema = json.loads((ROOT / "docs/config.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(text), schema)


def test_shares_override_the_replicas_in_nvidias_file():
    named = "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}"
    gpus = load("{nvidiaConfig: /f, shares: 8}", named).config.gpus
    assert (gpus.shares, gpus.shares_of) == (8, {})
