"""Which units a reading of the GPUs gives."""

from dataclasses import replace

from discovery.config.loading import load_config
from discovery.config.source import ConfigText
from discovery.hardware.view import Hardware
from discovery.kinds.nvidia.readings import Gpu, GpuReading, MigDevice
from discovery.rules.ruleset import RuleSet
from discovery.rules.unit import Mount
from tests.rigs.gpus import GPU


def gpu(index, *profiles):
    parts = tuple(MigDevice(f"MIG-{index}{gi}", each, gi, 0) for gi, each in enumerate(profiles))
    return Gpu(f"GPU-{index}", index, index, "", mig_enabled=bool(parts), mig_devices=parts)


def evaluate(section, *gpus):
    rules = RuleSet.of(load_config(ConfigText("c", f"gpus: {section}")).config)
    findings = rules.evaluate(Hardware({}, {}, reports={"nvml": GpuReading(gpus)}))
    units = {name: [c.unit for c in each] for name, each in findings.candidates.items()}
    return units, sorted(map(str, findings.review.notices))


def test_single_offers_mig_devices_in_place_of_their_gpus():
    units, notices = evaluate("{mig: single}", gpu(0, "3g.20gb", "3g.20gb"))
    assert [(u.ids, u.problem) for u in units[GPU]] == [(("MIG-00",), ""), (("MIG-01",), "")]
    assert notices == []


def test_single_without_mig_offers_whole_gpus():
    assert [(u.ids, u.problem) for u in evaluate("{mig: single}", gpu(0))[0][GPU]] == [
        (("GPU-0",), "")
    ]


def test_single_withholds_devices_that_are_not_alike():
    units, _ = evaluate("{mig: single}", gpu(0, "3g.20gb"), gpu(1))
    assert ["3g.20gb and whole GPUs" in unit.problem for unit in units[GPU]] == [True, True]


def test_a_profile_leaves_out_the_rest_and_says_so():
    section = "{mig: single, migProfile: 1g.5gb}"
    units, notices = evaluate(section, gpu(0, "1g.5gb", "3g.20gb"), gpu(1))
    assert [(unit.name, unit.problem) for unit in units[GPU]] == [("MIG-00", "")]
    assert [notice.partition(": ")[2] for notice in notices] == [
        "nvidia0 has 1g.5gb, 3g.20gb; 1 offered",
        "nvidia1 has no MIG devices; 0 offered",
    ]


def test_only_a_shared_resource_is_held_to_one_each():
    section = "{mig: mixed, sharesOf: {mig-1g.5gb: 2}, oneShareEach: true}"
    units, _ = evaluate(section, gpu(0), gpu(1, "1g.5gb"))
    limits = {name: unit.most_per_container for name, (unit,) in units.items()}
    assert limits == {GPU: 0, "nvidia.com/mig-1g.5gb": 1}


def test_volume_mounts_list_the_devices_as_files():
    (unit,) = evaluate("{listAs: volume-mounts}", gpu(0))[0][GPU]
    folder = "/var/run/nvidia-container-devices"
    assert unit.env == {"NVIDIA_VISIBLE_DEVICES": folder}
    assert unit.mounts == (Mount("/dev/null", f"{folder}/GPU-0", read_only=False),)


def test_with_only_cdi_the_spec_has_the_nodes_and_a_claim_gets_no_index():
    section = "{listAs: cdi-annotations, passNodes: true, identifyBy: index, api: dra}"
    (unit,) = evaluate(section, gpu(0))[0][GPU]
    assert (unit.nodes, unit.cdi_devices) == ((), (f"{GPU}=GPU-0",))


def test_the_list_of_ignored_xids_replaces_the_default():
    (unit,) = evaluate("{ignoredXids: [48]}", replace(gpu(0), xids=(48, 13)))[0][GPU]
    assert unit.problem.startswith("Xid 13;")
