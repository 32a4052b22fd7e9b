"""MPS in both hand-overs, with a stub for the program that asks the control daemon."""

import json
import os

import pytest

from devherd.demo.kubelet import Rejected
from tests.discovery.kinds.nvidia.test_health import wait_for_reason
from tests.rigs import procfs
from tests.rigs.gpus import GPU
from tests.rigs.waiting import wait_until

# The real one talks to the socket `control`, and fails like this if no daemon is behind it.
STUB = """#!/bin/sh
[ "$(cat)" = get_default_active_thread_percentage ] || exit 2
case "$(cat "$CUDA_MPS_PIPE_DIRECTORY/control")" in
    runs) echo 100.0 ;;
    hangs) echo $$ >> "$CUDA_MPS_PIPE_DIRECTORY/hung"; exec sleep 600 ;;
    *) echo "Cannot find MPS control daemon process" >&2; exit 1 ;;
esac
"""


def set_daemon(pipes, state):
    pipes.mkdir(parents=True, exist_ok=True)
    (pipes / "draft").write_text(state)
    (pipes / "draft").replace(pipes / "control")


def mounts_of(pod):
    return {m.container_path: m.host_path for m in pod.answer.mounts if not m.read_only}


@pytest.fixture(autouse=True)
def program(service, folder):
    (path := folder / "nvidia-cuda-mps-control").write_text(STUB)
    path.chmod(0o755)
    service.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
    return path


def test_nvidias_file_gives_the_pipes_while_the_daemon_answers(kubelet, driver, configure, folder):
    uuid, name, root = driver.add(), f"{GPU}.shared", folder / "mps"
    ids, pipes = [f"{uuid}::{share}" for share in range(3)], root / name / "pipe"
    sharing = {"mps": {"renameByDefault": True, "resources": [{"name": GPU, "replicas": 3}]}}
    file = folder / "nvidia.json"
    file.write_text(json.dumps({"flags": {"mpsRoot": str(root)}, "sharing": sharing}))
    set_daemon(pipes, "runs")
    service = configure(nvidiaConfig=str(file)).start()
    # Unhealthy for a moment, they would fail the pods that return after a reboot.
    assert len(kubelet.wait_for_list(name, ids).lists) == 1
    with pytest.raises(Rejected, match="at most 1"):
        kubelet.admit("greedy", name, 2)
    pod, inside = kubelet.admit("pod", name), f"/mps/{name}/pipe"
    assert pod.answer.envs == {"NVIDIA_VISIBLE_DEVICES": uuid, "CUDA_MPS_PIPE_DIRECTORY": inside}
    assert mounts_of(pod) == {inside: str(pipes), "/dev/shm": f"{root}/shm"}

    set_daemon(pipes, "has died")
    kubelet.wait_for_list(name, unhealthy=ids)
    wait_for_reason(service, uuid, "does not answer: Cannot find MPS control daemon process")
    set_daemon(pipes, "runs")
    kubelet.wait_for_list(name, ids)


def test_a_daemon_that_hangs_holds_up_nothing_else(kubelet, driver, configure, folder, sticks):
    uuid, pipes = driver.add(), folder / "mps" / GPU / "pipe"
    set_daemon(pipes, "hangs")
    beside = {"resources": [sticks.rule("cow")]}
    service = configure(beside, mps=True, shares=2, mpsRoot=str(folder / "mps")).start()
    first = int(
        wait_until(lambda: list(pipes.glob("hung")), "a question")[0].read_text().split()[0]
    )
    kubelet.wait_for_list("example.com/cow", [sticks.plug("cow0")])
    driver.xid(0, 13)
    wait_for_reason(service, uuid, "the MPS control daemon did not answer in 5 s")
    wait_until(lambda: not procfs.is_alive(first), "the program to be killed")
    set_daemon(pipes, "runs")
    kubelet.wait_for_list(GPU, [f"{uuid}::0", f"{uuid}::1"])
    assert not service.logs(message="process exited")


def test_gkes_limits_grow_with_the_shares(kubelet, driver, configure, folder):
    driver.add("H100")
    set_daemon(pipes := folder / "mps", "runs")
    sharing = {"GPUSharingStrategy": "mps", "MaxSharedClientsPerGPU": 7}
    (file := folder / "gpu_config.json").write_text(json.dumps({"GPUSharingConfig": sharing}))
    configure(gkeConfig=str(file), mpsRoot=str(pipes)).start()
    kubelet.wait_for_list(GPU, [f"nvidia0/vgpu{share}" for share in range(7)])
    for name, count, threads, memory in (
        ("one", 1, "14", "0=11651M"),
        ("big", 3, "42", "0=34953M"),
    ):
        pod = kubelet.admit(name, GPU, count)
        assert pod.answer.envs == {
            "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": threads,
            "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": memory,
        }
        assert mounts_of(pod) == {"/tmp/nvidia-mps": str(pipes)}
    driver.add("H100")
    kubelet.wait_for_list(GPU, [f"nvidia{n}/vgpu{share}" for n in (0, 1) for share in range(7)])
    with pytest.raises(Rejected, match="at most 1"):
        kubelet.admit("greedy", GPU, 2)


def test_check_says_why_mps_cannot_share_a_device(driver, configure, folder):
    def reasons(**keys):
        service = configure(mps=True, mpsRoot=str(folder / "mps"), **keys)
        return [unit["reason"] for unit in service.cli_json("check")["resources"][0]["units"]]

    driver.add(capability=(7, 0))
    driver.add(capability=(7, 5))
    old, new = reasons(shares=17)
    assert old == "MPS takes at most 16 clients on this GPU"
    assert new.startswith(f"there is no {folder}/mps/{GPU}/pipe; start the MPS control daemon")
    for index in (0, 1):
        driver.split(index, "7g.40gb")
    assert set(reasons(shares=2, mig="single")) == {
        "NVIDIA's MPS daemon does not share MIG devices"
    }
