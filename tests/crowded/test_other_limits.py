"""Few descriptors, no more tasks, or a large checkpoint."""

import base64
import json

import pytest

from chassis.files import write_atomically
from chassis.kubelet import checkpoint
from discovery.config.schema import MAX_RESOURCES
from protos.deviceplugin_pb2 import ContainerAllocateResponse
from tests.rigs import crowds
from tests.rigs.herd import Herd


def test_all_resources_are_served_with_1024_descriptors(service, kubelet):
    service.configure(devices=crowds.resources(MAX_RESOURCES), isolation="shared")
    service.start(wrapper=["prlimit", "--nofile=1024:1024"])
    for _ in range(2):
        crowds.wait_for_lists(kubelet, MAX_RESOURCES)
        service.wait_until_ready()
        kubelet.restart()
    assert not service.logs(message="process exited")
    assert not service.logs(level="error")


@pytest.mark.parametrize("isolation", ["resource", "shared"])
def test_at_the_pids_limit_it_answers_probes_and_serves(
    service, kubelet, sticks, new_cgroup, isolation
):
    pids = new_cgroup("pids")
    herd = Herd(service, kubelet, sticks).start("--isolation", isolation, wrapper=pids.wrapper)
    pids.set("pids.max", 1)
    for route in ("/healthz", "/readyz", "/metrics"):
        assert service.http(route)[0] == 200
    kubelet.restart()
    herd.assert_healed()
    for command in (["status"], ["explain", "cow"], ["devices"], ["reload"]):
        assert service.cli(*command).returncode == 0
    assert not service.logs(message="process exited")
    assert service.stop() == 0


def test_no_answer_in_the_checkpoint_is_decoded_twice(tmp_path, monkeypatch):
    decoded = []

    class Counted:
        @staticmethod
        def FromString(data):
            decoded.append(data)
            return ContainerAllocateResponse.FromString(data)

    def write(paths_by_pod):
        entries = []
        for pod, path in paths_by_pod.items():
            answer = ContainerAllocateResponse(devices=[{"host_path": path}]).SerializeToString()
            encoded = base64.b64encode(answer).decode()
            entry = {"PodUID": pod, "ResourceName": "a/b", "DeviceIDs": {"-1": [pod]}}
            entries.append({**entry, "AllocResp": encoded})
        content = json.dumps({"Data": {"PodDeviceEntries": entries, "RegisteredDevices": None}})
        write_atomically(tmp_path / checkpoint.FILE_NAME, content.encode())

    def read():
        return {
            each.pod_uid: min(each.host_paths) for each in checkpoint.read_allocations(tmp_path)
        }

    monkeypatch.setattr(checkpoint, "ContainerAllocateResponse", Counted)
    pods = {}
    for number in range(20):
        pods[f"pod{number}"] = f"/dev/sda{number}"
        write(pods)
        assert read() == read() == pods
    assert len(decoded) == 20
    # A static pod comes back with its UID, and the file with its size.
    write(pods := pods | {"pod3": "/dev/sdb3"})
    assert (read(), len(decoded)) == (pods, 21)


def test_at_the_pids_limit_the_dra_driver_prepares_claims(node, sticks, new_cgroup):
    pids, unit = new_cgroup("pids"), sticks.plug("cow0")
    node.configure(sticks.rule("cow")).start(wrapper=pids.wrapper).wait_until_ready()
    pids.set("pids.max", 1)
    node.restart_kubelet()
    assert node.container(node.prepare(node.claim("holder", node.wait_for_units(unit)[unit])))
    assert not node.service.logs(message="process exited")
