"""What a pod gets, through the real tree, under the names that NVIDIA's and GKE's plugins use."""

import json
import os
import signal

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs.gpus import GPU
from tests.rigs.waiting import wait_until


def nodes_of(pod, driver):
    assert all(d.host_path == f"{driver.root}{d.container_path}" for d in pod.answer.devices)
    return {d.container_path.removeprefix("/dev/"): d.permissions for d in pod.answer.devices}


def test_whole_gpus_go_by_uuid_with_their_numa_nodes(kubelet, driver, configure, cover, folder):
    uuids = [driver.add(), driver.add()]
    for address, node in (("0000:3a:00.0", 0), ("0000:3b:00.0", 1)):
        (folder / "pci" / address).mkdir(parents=True)
        (folder / "pci" / address / "numa_node").write_text(f"{node}\n")
    cover(folder / "pci", "/sys/bus/pci/devices")
    service = configure().start()
    (first_list, *_) = kubelet.wait_for_list(GPU, uuids).lists
    assert [[node.ID for node in d.topology.nodes] for d in first_list.devices] == [[0], [1]]
    answer = kubelet.admit("pod", GPU, 2).answer
    assert dict(answer.envs) == {"NVIDIA_VISIBLE_DEVICES": ",".join(uuids)}
    assert not [*answer.devices, *answer.mounts, *answer.cdi_devices]
    assert service.wait_until_ready().warnings == []


def test_nvidias_file_gives_mixed_mig_time_slicing_cdi_and_nodes(
    kubelet, driver, configure, cover, folder
):
    whole, _ = driver.add(), driver.add()
    small, media, large = driver.split(1, "1g.5gb", None, "1g.5gb+me", "3g.20gb")
    cover(driver.proc, "/proc/driver")
    (file := folder / "nvidia.yaml").write_text(
        """
        version: v1
        flags:
          migStrategy: mixed
          plugin: {passDeviceSpecs: true, deviceListStrategy: [envvar, cdi-cri]}
        sharing:
          timeSlicing:
            renameByDefault: true
            failRequestsGreaterThanOne: true
            resources: [{name: nvidia.com/gpu, replicas: 2}]
        """
    )
    kind = "k8s.device-plugin.nvidia.com/gpu"
    service = configure(nvidiaConfig=str(file))
    driver.write_cdi_spec(service.cdi_dir / "plugin.json", kind, whole, small, media, large)
    service.start()
    kubelet.wait_for_list(f"{GPU}.shared", [f"{whole}::0", f"{whole}::1"])
    for profile, uuid in (("1g.5gb", small), ("1g.5gb.me", media), ("3g.20gb", large)):
        kubelet.wait_for_list(f"nvidia.com/mig-{profile}", [uuid])
    with pytest.raises(Rejected, match="at most 1"):
        kubelet.admit("greedy", f"{GPU}.shared", 2)
    assert kubelet.admit("sharer", f"{GPU}.shared").answer.envs["NVIDIA_VISIBLE_DEVICES"] == whole
    pod = kubelet.admit("pod", "nvidia.com/mig-1g.5gb")
    assert [d.name for d in pod.answer.cdi_devices] == [f"{kind}={small}"]
    own = ["nvidia1", "nvidia-caps/nvidia-cap10", "nvidia-caps/nvidia-cap11"]
    control = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"]
    assert nodes_of(pod, driver) == dict.fromkeys(own + control, "rw")
    status = service.wait_until_ready()
    assert (len(status.resources), status.warnings) == (4, [])

    driver.xid(1, 48)
    for profile, uuid in (("1g.5gb", small), ("1g.5gb.me", media), ("3g.20gb", large)):
        kubelet.wait_for_list(f"nvidia.com/mig-{profile}", unhealthy=[uuid])
    assert all(kubelet.devices(f"{GPU}.shared").values())


def test_gkes_way_goes_by_minor_but_never_starts_a_pod_on_another_gpu(kubelet, driver, configure):
    driver.add(minor=3)
    (uvm := driver.root / "dev/nvidia-uvm").unlink()
    configure(handOver="gke").start()
    kubelet.wait_for_list(GPU, unhealthy=["nvidia3"])
    uvm.touch()
    kubelet.wait_for_list(GPU, ["nvidia3"])
    pod = kubelet.admit("pod", GPU)
    names = ["nvidia3", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"]
    assert nodes_of(pod, driver) == dict.fromkeys(names, "mrw")
    assert [(m.host_path, m.container_path, m.read_only) for m in pod.answer.mounts] == [
        ("/home/kubernetes/bin/nvidia", "/usr/local/nvidia", True),
        ("/home/kubernetes/bin/nvidia/vulkan/icd.d", "/etc/vulkan/icd.d", True),
    ]
    assert not pod.answer.envs

    driver.set_gpu(0, uuid="GPU-another")
    kubelet.wait_for_list(GPU, unhealthy=["nvidia3"])
    with pytest.raises(Rejected, match="is now other hardware"):
        kubelet.start_container("pod")


def test_gkes_file_gives_time_shared_mig_devices(kubelet, driver, configure, cover, folder):
    driver.add()
    driver.split(0, "3g.20gb", "3g.20gb")
    cover(driver.proc, "/proc/driver")
    sharing = {"GPUSharingStrategy": "time-sharing", "MaxSharedClientsPerGPU": 2}
    file = folder / "gpu_config.json"
    file.write_text(json.dumps({"GPUPartitionSize": "3g.20gb", "GPUSharingConfig": sharing}))
    service = configure(gkeConfig=str(file)).start()
    ids = [f"nvidia0/gi{gi}/vgpu{share}" for gi in (1, 2) for share in (0, 1)]
    kubelet.wait_for_list(GPU, ids)
    with pytest.raises(Rejected, match="at most 1"):
        kubelet.admit("greedy", GPU, 2)
    first, second = kubelet.admit("first", GPU), kubelet.admit("second", GPU)
    assert first.ids + second.ids == [ids[0], ids[2]]
    own = {"nvidia0", "nvidia-caps/nvidia-cap12", "nvidia-caps/nvidia-cap13"}
    assert own < nodes_of(second, driver).keys()

    file.write_text('{"GPUSharingConfig": {"GPUSharingStrategy": "mps"}}')
    wait_until((service.state_dir / "config.json").exists, "a copy of the config")
    os.kill(service.pid("discovery"), signal.SIGKILL)
    status = service.wait_for_status(lambda s: "last good" in str(s.problems), "the kept copy")
    assert "give both" in str(status.problems)
    kubelet.wait_for_list(GPU, ids)


def test_the_mig_devices_of_a_gpu_that_is_held_whole_wait_for_its_pod(kubelet, driver, configure):
    whole = driver.add()
    parts = driver.split(0, "3g.20gb", "3g.20gb")
    configure().start()
    kubelet.wait_for_list(GPU, [whole])
    kubelet.admit("pod", GPU)
    configure(mig="single")
    kubelet.wait_for_list(GPU, unhealthy=[whole, *parts])
    kubelet.delete_pod("pod")
    kubelet.wait_for_list(GPU, parts, unhealthy=[whole])
