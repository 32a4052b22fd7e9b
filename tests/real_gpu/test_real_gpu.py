"""Both hand-overs, checked against nvidia-smi and used through CUDA."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from discovery.kinds.nvidia import NVML
from tests.real_gpu.answers import answers_in, fakes_answers_for
from tests.rigs import cdi, claims
from tests.rigs.gpus import GPU
from tests.rigs.waiting import wait_until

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


def gpu_seen_with_only(folder, nodes):
    """`nodes` are pairs of a host's path and a container's."""
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("giving CUDA only some nodes needs root and namespaces")
    (dev := folder / "dev").mkdir(exist_ok=True)
    return gpu_seen_by_cuda(dev, *(f"{host}:{inside}" for host, inside in nodes))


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
    for pod, card in pods:
        pairs = [(device.host_path, device.container_path) for device in pod.answer.devices]
        assert gpu_seen_with_only(folder, pairs) == card.uuid


def test_a_claims_nodes_are_all_that_cuda_needs(node, cards, folder):
    names = node.start(gpus={"passNodes": True}).wait_for_units(*(card.uuid for card in cards))
    card = next((each for each in cards if not each.is_split), None)
    if not card:
        pytest.skip("every GPU is in MIG mode")
    answer = node.prepare(node.claim("mine", names[card.uuid]))
    edits = [cdi.entries(node.service.cdi_dir)[each] for each in claims.cdi_ids(answer)]
    assert f"NVIDIA_VISIBLE_DEVICES={card.uuid}" in [v for e in edits for v in e.get("env", ())]
    nodes = [each for edit in edits for each in edit.get("deviceNodes", ())]
    pairs = [(each.get("hostPath", each["path"]), each["path"]) for each in nodes]
    assert gpu_seen_with_only(folder, pairs) == card.uuid


def test_shares_stay_healthy_through_restarts(service, kubelet, cards):
    ids = [f"{card.uuid}::{share}" for card in cards for share in range(2)]
    service.configure(gpus={"shares": 2}).start()
    first = kubelet.wait_for_list(GPU, ids)
    os.kill(helper := service.pid(NVML), signal.SIGKILL)
    service.wait_for_new_pid(NVML, helper)
    started = time.monotonic()
    wait_until(lambda: service.report(NVML)["content"]["answered_at"] > started, "NVML's answer")
    assert len(first.lists) == 1
    kubelet.restart()
    kubelet.wait_for_new_connection(first)
    kubelet.wait_for_list(GPU, ids)
    assert not service.wait_until_ready().warnings


def test_the_fake_can_answer_as_the_first_gpu_does(cards, folder):
    """Copy the file to tests/recordings/nvml-MODEL.json, and `make test` holds the fake to it."""
    real = answers_in({})
    RECORDING.parent.mkdir(exist_ok=True)
    RECORDING.write_text(json.dumps(real, indent=1) + "\n")
    if cards[0].is_split:
        pytest.skip("the answers are recorded, but only those of a whole GPU can be compared")
    assert fakes_answers_for(real, folder / "driver") == real
