"""Both hand-overs, checked against nvidia-smi and used through CUDA."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real_gpu.answers import answers_in, fakes_answers_for
from tests.rigs.gpus import GPU

CLIENT = Path(__file__).with_name("cuda_client.py")
RECORDING = Path(__file__).parents[2] / "build/nvml-answers.json"
NVIDIA_MAJOR = 195


def gpu_seen_by_cuda(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if "VISIBLE_DEV" not in name}
    command = [sys.executable, CLIENT, *arguments]
    done = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, check=False, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def admit_one_pod_each(kubelet, by_id):
    """Each with its card. CUDA cannot use a GPU in MIG mode as a whole, so those are left out."""
    pods = [kubelet.admit(f"pod{number}", GPU) for number in range(len(by_id))]
    whole = [(pod, by_id[pod.ids[0]]) for pod in pods if not by_id[pod.ids[0]].is_split]
    return whole or pytest.skip("every GPU is in MIG mode")


def test_check_lists_the_uuids_that_nvidia_smi_does(service, cards):
    found = service.configure(gpus={}).cli_json("check")
    units = [unit for resource in found["resources"] for unit in resource["units"]]
    reasons = {unit["name"]: unit["reason"] for unit in units}
    assert reasons == dict.fromkeys(card.uuid for card in cards), found["warnings"]


def test_nvidias_variable_leads_cuda_to_the_allocated_gpu(service, kubelet, cards):
    by_id = {card.uuid: card for card in cards}
    service.configure(gpus={}).start()
    kubelet.wait_for_list(GPU, by_id)
    for pod, card in admit_one_pod_each(kubelet, by_id):
        # NVIDIA's runtime would hide the other GPUs. CUDA's own variable takes the same UUIDs.
        visible = pod.answer.envs["NVIDIA_VISIBLE_DEVICES"]
        assert gpu_seen_by_cuda(CUDA_VISIBLE_DEVICES=visible) == card.uuid
    assert all(kubelet.devices(GPU).values())
    assert not service.logs(message="process exited")


def test_gkes_nodes_are_all_that_cuda_needs(service, kubelet, cards, folder):
    by_id = {f"nvidia{card.minor}": card for card in cards}
    service.configure(gpus={"handOver": "gke", "mounts": []}).start()
    kubelet.wait_for_list(GPU, by_id)
    pods = admit_one_pod_each(kubelet, by_id)
    for pod, card in pods:
        nodes = [os.stat(device.host_path) for device in pod.answer.devices]
        assert all(stat.S_ISCHR(node.st_mode) for node in nodes)
        assert nodes[0].st_rdev == os.makedev(NVIDIA_MAJOR, card.minor)
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("the nodes are right, but giving CUDA only those needs root and namespaces")
    (dev := folder / "dev").mkdir()
    for pod, card in pods:
        pairs = [f"{device.host_path}:{device.container_path}" for device in pod.answer.devices]
        assert gpu_seen_by_cuda(dev, *pairs) == card.uuid


def test_the_fake_can_answer_as_the_first_gpu_does(cards, folder):
    """Copy the file to tests/recordings/nvml-MODEL.json, and `make test` holds the fake to it."""
    real = answers_in({})
    RECORDING.parent.mkdir(exist_ok=True)
    RECORDING.write_text(json.dumps(real, indent=1) + "\n")
    if cards[0].is_split:
        pytest.skip("the answers are recorded, but only those of a whole GPU can be compared")
    assert fakes_answers_for(real, folder / "driver") == real
