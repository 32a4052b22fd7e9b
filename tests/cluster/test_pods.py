"""Real pods on real partitions, seen from inside the container."""

import os
import signal

import pytest

from tests.rigs.foreign import ForeignPlugin
from tests.rigs.kubernetes import KUBELET_ROOT
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.udevd import RUNTIME
from tests.rigs.waiting import wait_until

DB = [{"matcher": "db_(.*)"}]


def run_on(cluster, pod, label):
    cluster.run_pod(pod, {resource(f"part-{label}"): 1})
    cluster.wait_running(pod)


def check_inside(cluster, pod, partition):
    """The pod has this partition's node and variable, and reads and writes it."""
    label = partition.label.removeprefix("db_")
    to_pod, from_pod = os.urandom(8).hex(), os.urandom(8).hex()
    partition.write(to_pod.encode())
    seen = cluster.exec(
        pod,
        f"""set -e; path=$EXAMPLE_COM_PART_{label.upper()}_PATH
        stat -c '%n, %F, %t:%T' $path
        dd if=$path bs=512 count=1 iflag=direct | head -c 16
        printf {from_pod} | dd of=$path conv=fsync""",
    )
    number = os.stat(partition.node).st_rdev
    node = f"block special file, {os.major(number):x}:{os.minor(number):x}"
    assert seen == f"/dev/allocated/example.com/part/{label}, {node}\n{to_pod}"
    assert partition.read(16) == from_pod.encode()


def wait_for_resource(service, name, **fields):
    """Until `devherd status`, which asks the kubelet too, shows these values."""

    def shown():
        resources = service.cli_json("status")["resources"]
        return next((each for each in resources if each["name"] == name), {})

    wanted = {"in_sync": True, **fields}
    return wait_until(
        lambda: wanted.items() <= (now := shown()).items() and now,
        lambda: f"{wanted}; the status is {shown()}",
    )


def wait_for_same_disks(service, *partitions):
    """Until the newest word on each partition is that it is healthy under its present node."""
    run("udevadm", "settle")
    for partition in partitions:
        wait_for_resource(service, resource(partition.label.replace("db_", "part-")), healthy=1)


def test_a_partition_plugged_later_serves_pods_through_restarts(cluster, service, disk):
    service.configure(partitions=DB).start().wait_until_ready()
    partition, name = disk.plug("db_main"), resource("part-main")
    run_on(cluster, "first", "main")
    check_inside(cluster, "first", partition)

    def kill_plugin():
        pid = service.pid(name)
        os.kill(pid, signal.SIGKILL)
        service.wait_for_new_pid(name, pid)

    for fault, old, new in (
        (cluster.restart_kubelet, "first", "second"),
        (kill_plugin, "second", "third"),
    ):
        fault()
        wait_for_resource(service, name, healthy=1)
        cluster.restart_container(old)
        check_inside(cluster, old, partition)
        cluster.delete_pod(old)
        run_on(cluster, new, "main")
        check_inside(cluster, new, partition)


def test_after_a_swap_of_kernel_names_a_container_restarts_on_its_own_disk(
    cluster, service, new_disk
):
    own, other = new_disk().plug("db_own"), new_disk().plug("db_other")
    service.configure(partitions=DB).start().wait_until_ready()
    run_on(cluster, "linked", "own")
    former_node = own.node

    own.disk.swap_kernel_names_with(other.disk)
    assert other.node == former_node
    wait_for_same_disks(service, own, other)
    cluster.restart_container("linked")
    check_inside(cluster, "linked", own)
    assert other.read(16) == bytes(16)


@pytest.fixture
def no_links(udevd):
    (RUNTIME / "rules.d" / "99-no-links.rules").write_text('KERNEL=="loop*p*", SYMLINK=""\n')
    run("udevadm", "control", "--reload")


def test_after_a_swap_of_kernel_names_a_bare_node_never_gives_the_other_disk(
    cluster, service, no_links, new_disk
):
    own, other = new_disk().plug("db_bare"), new_disk().plug("db_bystander")
    service.configure(partitions=DB).start().wait_until_ready()
    scribble = "echo started | dd of=$EXAMPLE_COM_PART_BARE_PATH conv=fsync; exec sleep 1000"
    cluster.run_pod("bare", {resource("part-bare"): 1}, shell_code=scribble)
    wait_until(lambda: own.read(7) == b"started", "the pod to write", 60)
    assert not own.link.exists()

    own.disk.swap_kernel_names_with(other.disk)
    wait_for_same_disks(service, own, other)
    refusal = cluster.try_restart("bare")
    assert f"{other.node} no longer leads to device bare" in str(refusal)
    assert service.logs(message="container start refused")

    # The kubelet keeps trying throughout the swap back.
    own.disk.swap_kernel_names_with(other.disk)
    cluster.wait_running("bare")
    assert other.read(7) == bytes(7)


def test_ours_is_in_force_after_a_rival_has_come_and_gone(cluster, service, disk):
    partition, name = disk.plug("db_wanted"), resource("part-wanted")
    service.configure(partitions=DB).start().wait_until_ready()
    wait_for_resource(service, name, healthy=1)
    rival = ForeignPlugin(KUBELET_ROOT / "device-plugins", name, ["wanted"])
    try:
        rival.register().wait_for_streams(1)
    finally:
        rival.close()

    service.wait_for_log(message="registered", resource=name, cause="displaced")
    wait_until(lambda: cluster.allocatable(name), "the Node to show the resource")
    run_on(cluster, "after-rival", "wanted")
    check_inside(cluster, "after-rival", partition)
    partition.unplug()
    wait_for_resource(service, name, healthy=0)


# Last, since for 30 s after a kubelet restart a deleted pod may still count as a holder.
def test_held_hardware_under_a_new_id_waits_for_its_holder_to_go(cluster, service, disk):
    partition = disk.plug("db_before")
    service.configure(partitions=DB).start()
    run_on(cluster, "owner", "before")

    partition.relabel("db_after")
    wait_for_resource(service, resource("part-before"), healthy=0, holders=["default/owner"])
    assert "default/owner" in service.cli("status").stdout
    assert "held by: default/owner" in service.cli("explain", "part-before").stdout
    cluster.run_pod("heir", {resource("part-after"): 1})
    wait_until(lambda: "Insufficient" in str(cluster.events("heir")), "the scheduler to say no")
    (unit,) = wait_for_resource(service, resource("part-after"), healthy=0, total=1)["units"]
    assert "default/owner holds this hardware" in unit["reason"]
    assert "nodeName" not in cluster.pod("heir")["spec"]

    cluster.delete_pod("owner")
    cluster.wait_running("heir")
    check_inside(cluster, "heir", partition)
