"""How NVIDIA's runtime, or one with CDI, is told which GPU a container has."""

import json

import pytest

from chassis.kubelet.api import MAX_LIST_BYTES
from devherd.demo.kubelet import Rejected
from tests.discovery.kinds.nvidia.test_health import wait_for_reason
from tests.rigs.gpus import GPU
from tests.rigs.waiting import wait_until

TOOLKITS, PLUGINS = "nvidia.com/gpu", "k8s.device-plugin.nvidia.com/gpu"


def test_a_gpu_is_healthy_only_while_a_spec_has_its_name(service, kubelet, driver, configure):
    first, second = driver.add(), driver.add()
    driver.write_cdi_spec(left := service.cdi_dir / "plugin.json", PLUGINS, first, second)
    (service.cdi_dir / "broken.yaml").write_text("kind: [")
    configure(listAs="cdi-cri").start()
    kubelet.wait_for_list(GPU, [first, second])
    left.unlink()  # As a reboot does.
    kubelet.wait_for_list(GPU, unhealthy=[first, second])
    wait_for_reason(
        service, first, f"no CDI spec has {TOOLKITS}={first}; restart nvidia-cdi-refresh"
    )
    driver.write_cdi_spec(service.cdi_dir / "nvidia.yaml", TOOLKITS, "0", "1", second)
    kubelet.wait_for_list(GPU, [second], unhealthy=[first])
    answer = kubelet.admit("pod", GPU).answer
    assert [each.name for each in answer.cdi_devices] == [f"{TOOLKITS}={second}"]

    driver.set_gpu(0, minor=7)
    driver.set_gpu(1, minor=0)  # As a reboot can.
    wait_for_reason(service, second, f"the CDI spec of {TOOLKITS}={second} leads to nvidia1")
    kubelet.wait_for_list(GPU, unhealthy=[first, second])
    with pytest.raises(Rejected, match="leads to nvidia1"):
        kubelet.start_container("pod")


def test_the_index_of_a_lost_gpu_is_not_replayed(service, kubelet, driver, configure):
    lost, other = driver.add(), driver.add()
    configure(identifyBy="index").start()
    kubelet.wait_for_list(GPU, [lost, other])
    kubelet.admit("pod", GPU)
    driver.set_gpu(0, error="GPU_IS_LOST")
    kubelet.wait_for_list(GPU, [other], [lost])
    with pytest.raises(Rejected, match="index 0 no longer leads to"):
        kubelet.start_container("pod")


@pytest.mark.parametrize("way", ["envvar", "volume-mounts", "cdi-cri", "cdi-annotations"])
def test_an_index_is_given_but_never_replayed_for_another_gpu(
    service, kubelet, driver, configure, folder, way
):
    uuids = [driver.add(), driver.add(), driver.add()]
    driver.write_cdi_spec(service.cdi_dir / "nvidia.yaml", TOOLKITS, "0", "1", "2")
    flags = {"plugin": {"deviceIDStrategy": "index", "deviceListStrategy": way}}
    (file := folder / "nvidia.json").write_text(json.dumps({"flags": flags}))
    configure(nvidiaConfig=str(file)).start()
    kubelet.wait_for_list(GPU, uuids)
    answer, names = kubelet.admit("pod", GPU, 2).answer, [f"{TOOLKITS}=0", f"{TOOLKITS}=1"]
    told = {
        "envvar": answer.envs.get("NVIDIA_VISIBLE_DEVICES") == "0,1",
        "volume-mounts": [each.container_path[-2:] for each in answer.mounts] == ["/0", "/1"],
        "cdi-cri": [each.name for each in answer.cdi_devices] == names,
        "cdi-annotations": [(k[:32], v) for k, v in answer.annotations.items()]
        == [("cdi.k8s.io/nvidia-device-plugin_", ",".join(names))],
    }
    assert [name for name, is_so in told.items() if is_so] == [way]

    def refusal():
        try:
            kubelet.start_container("pod")
        except Rejected as rejected:
            return "index 1 no longer leads to" in str(rejected)
        return False

    driver.swap(1, 2)
    driver.write_cdi_spec(service.cdi_dir / "nvidia.yaml", TOOLKITS, "0", "1", "2")
    wait_until(refusal, "a refused start")


def test_a_mig_devices_index_has_its_slot_and_the_files_features_are_set(driver, configure, folder):
    driver.add()
    driver.split(0, None, "3g.20gb")
    flags = {"migStrategy": "single", "gdsEnabled": True, "plugin": {"deviceIDStrategy": "index"}}
    (file := folder / "nvidia.json").write_text(json.dumps({"flags": flags}))
    (unit,) = configure(nvidiaConfig=str(file)).cli_json("check")["resources"][0]["units"]
    assert unit["env"] == {"NVIDIA_VISIBLE_DEVICES": "0:1", "NVIDIA_GDS": "enabled"}


def test_as_many_replicas_are_listed_as_fit_in_the_kubelets_list(kubelet, driver, configure):
    driver.add()
    service = configure(shares=67_000).start()
    wait_until(lambda: kubelet.devices(GPU), "the list")
    (listed,) = kubelet.manager.connection(GPU).lists
    assert len(listed.devices) == 67_000
    assert 0.95 * MAX_LIST_BYTES < listed.ByteSize() <= MAX_LIST_BYTES
    configure(shares=68_500)
    service.wait_for_warning("the kubelet takes 4 MiB of IDs at most")
