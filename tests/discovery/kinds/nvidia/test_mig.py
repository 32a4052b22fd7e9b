"""MIG devices' names and nodes, and what NVML refuses or lacks."""

from tests.rigs.gpus import MODELS, TEGRA


def resources_of(service):
    found = service.cli_json("check")
    return {each["name"].partition("/")[2]: each["units"] for each in found["resources"]}, [
        each for each in found["warnings"] if "udevd" not in each
    ]


def test_profiles_are_named_as_nvidias_plugin_names_them(driver, configure):
    for index, (model, (_, profiles)) in enumerate(MODELS.items()):
        driver.add(model)
        driver.split(index, *profiles, *["1c.3g.20gb"] * (model == "A100"))
    units, warnings = resources_of(configure(mig="mixed"))
    assert {name.removeprefix("mig-"): len(each) for name, each in units.items()} == {
        **dict.fromkeys(("1g.5gb", "1g.5gb.me", "2g.10gb", "3g.20gb", "1c.3g.20gb", "7g.40gb"), 1),
        "1g.10gb": 2,
        **dict.fromkeys(("1g.24gb.gfx", "1g.24gb.me.all", "2g.48gb-me"), 1),
    }
    assert warnings == []


def test_without_the_right_to_monitor_mig_only_those_devices_are_lost(driver, configure):
    whole, split = driver.add(), driver.add()
    driver.split(1, "1g.5gb+me")
    driver.set(may_monitor_mig=False)
    units, (warning,) = resources_of(configure(mig="mixed"))
    assert {name: [u["name"] for u in each] for name, each in units.items()} == {"gpu": [whole]}
    assert "nvidia1: NVML cannot read its MIG devices: Insufficient Permissions; give" in warning
    units, _ = resources_of(configure())
    assert [(u["name"], u["healthy"]) for u in units["gpu"]] == [(whole, True), (split, True)]


def test_nodes_are_also_found_in_the_tree_of_capabilities(driver, configure, cover):
    driver.add()
    driver.split(0, "1g.5gb")
    (driver.proc / "nvidia-caps/mig-minors").unlink()
    (tree := driver.proc / "nvidia/capabilities/gpu0/mig/gi1/ci0").mkdir(parents=True)
    for folder, minor in ((tree.parent, 10), (tree, 11)):
        (folder / "access").write_text(f"DeviceFileMinor: {minor}\nDeviceFileMode: 292\n")
    cover(driver.proc, "/proc/driver")
    (unit,) = resources_of(configure(mig="single", passNodes=True))[0]["gpu"]
    assert [node["container_path"][-5:] for node in unit["nodes"][1:3]] == ["cap10", "cap11"]


def test_a_gpu_with_no_pci_address_and_no_node_is_offered(driver, configure):
    uuid = driver.add(**TEGRA)
    (driver.root / "dev/nvidiactl").unlink()
    (unit,) = resources_of(configure(passNodes=True))[0]["gpu"]
    assert (unit["healthy"], unit["env"]) == (True, {"NVIDIA_VISIBLE_DEVICES": uuid})
    (unit,) = resources_of(configure(handOver="gke"))[0]["gpu"]
    assert unit["reason"] == "it has no device node of its own; use 'handOver: nvidia'"
