"""udev-manager's batches, NUMA resources, options and command line."""

import socket

import pytest

from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

BATCH = {"name": "data", "matcher": "^data_(.*)", "count": 2}
NUMA = [{"name": "node1", "numaNode": 1, "count": 2}]


def paths(answer):
    return [device.container_path.removeprefix("/dev/allocated/") for device in answer.devices]


def test_a_batch_gives_every_member_and_is_healthy_while_it_has_one(service, kubelet, disk):
    name = resource("batch-data")
    service.configure(batchPartitions=[BATCH]).start()
    kubelet.wait_for_list(name, unhealthy=["0", "1"])
    first, second = disk.plug("data_a"), disk.plug("data_b")
    wait_until(lambda: service.logs(host_paths=f"{first.link},{second.link}"), "both members")
    service.wait_until_ready()

    def admitted_with(count):
        answer = kubelet.admit("pod", name).answer
        kubelet.delete_pod("pod")
        return answer if len(answer.devices) == count else None

    kubelet.wait_for_list(name, ["0", "1"])
    answer = wait_until(lambda: admitted_with(2), "both members in the answer")
    assert paths(answer) == ["example.com/part/a", "example.com/part/b"]
    assert answer.envs["EXAMPLE_COM_PART_B_PATH"] == "/dev/allocated/example.com/part/b"
    first.unplug()
    service.wait_for_log(reason="its path changed", host_paths=str(second.link))
    assert kubelet.devices(name) == {"0": True, "1": True}
    second.unplug()
    kubelet.wait_for_list(name, unhealthy=["0", "1"])


def test_a_batch_leaves_out_a_repeated_or_dangerous_label_and_says_so(service, disk, udevd):
    for label in ("data_a", "data_twice", "data_twice", "data_../../x", "data_..", "data_a=b"):
        disk.plug(label)
    udevd.settle()
    checked = service.configure(batchPartitions=[BATCH]).cli_json("check")
    nodes = checked["resources"][0]["units"][0]["nodes"]
    assert [node["container_path"] for node in nodes] == ["/dev/allocated/example.com/part/a"]
    assert len(checked["warnings"]) == 5


def test_a_batch_without_a_group_takes_the_matched_text_and_has_no_hint(service, testbed):
    testbed.load("nvme-gpt")
    service.configure(batchPartitions=[{"name": "b", "matcher": "ta_1", "count": 0}])
    (unit,) = service.cli_json("check")["resources"][0]["units"]
    assert (unit["ids"], unit["numa_node"]) == (["0"], None)
    assert unit["nodes"][0]["container_path"] == "/dev/allocated/example.com/part/ta_1"


def test_hints_can_be_turned_off_for_partitions(service, testbed):
    testbed.load("nvme-gpt")
    service.configure(
        partitions=[{"matcher": "data_(1)"}], numaAffinity=NUMA, disable_topology_hints=True
    )
    hints = [each["units"][0]["numa_node"] for each in service.cli_json("check")["resources"]]
    assert hints == [1, None]


def test_numa_affinity_gives_a_hint_and_nothing_else(service, kubelet):
    service.configure(numaAffinity=NUMA).start()
    connection = kubelet.wait_for_list(resource("numa-node1"), ["0", "1"])
    assert [[node.ID for node in d.topology.nodes] for d in connection.lists[0].devices] == [
        [1],
        [1],
    ]
    assert kubelet.admit("pod", resource("numa-node1")).answer.ByteSize() == 0


def test_it_starts_as_udev_managers_image_does(root, service, kubelet, folder):
    """No arguments, the config at its path, klog flags in its variable, and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    service.configure(numaAffinity=NUMA, health_check_port=port)
    del service.environment["DEVHERD_CONFIG"], service.environment["DEVHERD_LISTEN"]
    service.environment["UDEV_MANAGER_ARGS"] = "-v=5 --logtostderr  -stderrthreshold INFO"
    (folder / "etc/udev-manager").mkdir(parents=True)
    run("cp", service.config, folder / "etc/udev-manager/config.yaml")
    overlay = f"mount -t overlay -o lowerdir={folder}/etc:/etc overlay /etc"
    service.start(wrapper=["unshare", "--mount", "sh", "-c", f'{overlay} && exec "$0"'])
    kubelet.wait_for_list(resource("numa-node1"), ["0", "1"])
    assert service.wait_for_log(message="serving probes and metrics")["port"] == port
    assert service.http("/healthz")[0] == 200


@pytest.mark.parametrize(
    "arguments",
    [["-config", "file:{}"], ["-config=file:{}", "-v", "2"], ["--v=4", "--config", "file:{}"]],
)
def test_go_style_flags(service, arguments):
    config = service.configure(numaAffinity=NUMA).environment.pop("DEVHERD_CONFIG")
    assert service.cli("check", *(word.format(config) for word in arguments)).returncode == 0
