"""Health has a reason, and comes back by itself."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.rigs import gadgets
from tests.rigs.links import Links
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

IT = resource("it")
DISKS = {"name": "it", "match": {"subsystem": "block", "devtype": "disk"}}


def wait_for_reason(service, kubelet, device_id, reason):
    kubelet.wait_for_list(IT, unhealthy=[device_id])
    wait_until(
        lambda: any(reason in each["reason"] for each in service.logs(message="unit is unhealthy")),
        lambda: f"the reason {reason!r} in {service.logs(message='unit is unhealthy')}",
    )


@pytest.mark.parametrize(
    ("recording", "device_id", "part", "bad", "good", "reason"),
    [
        (
            "nvme-gpt",
            "disk-NVME0001-n1",
            "nvme0",
            "dead",
            "live",
            "NVMe controller of nvme0n1 is dead",
        ),
        (
            "nvme-multipath",
            "disk-PF0001-n1",
            "nvme0",
            "dead",
            "live",
            "controller of nvme0n1 is dead",
        ),
        (
            "scsi-gpt",
            "disk-naa.5000000000000001",
            "0:0:0:0",
            "offline",
            "running",
            "sda is offline",
        ),
    ],
)
def test_a_dead_disk(service, kubelet, testbed, recording, device_id, part, bad, good, reason):
    testbed.load(recording)
    service.configure(resources=[DISKS]).start()
    kubelet.wait_for_list(IT, [device_id])
    testbed.set_attribute(testbed.syspath(part), "state", bad)
    wait_for_reason(service, kubelet, device_id, reason)
    testbed.set_attribute(testbed.syspath(part), "state", good)
    kubelet.wait_for_list(IT, [device_id])


def test_a_condition_on_an_attribute_and_an_expected_count(service, kubelet, testbed):
    testbed.add(gadgets.serial_adapter(1, 0))
    rule = {"name": "it", "match": {"subsystem": "tty"}, "healthyWhen": {"authorized": "1"}}
    service.configure(resources=[{**rule, "expect": 2}]).start()
    wait_for_reason(service, kubelet, "ttyUSB-A1", "authorized of ttyUSB0 is '', not '1'")
    testbed.set_attribute(testbed.syspath("1-1"), "authorized", "1")
    kubelet.wait_for_list(IT, ["ttyUSB-A1"])
    service.wait_for_warning("example.com/it: a device is missing: expected 2, found 1")
    testbed.add(gadgets.serial_adapter(2, 1, "B2"))
    service.wait_for_status(lambda status: "missing" not in str(status.warnings), "it to clear")


def test_a_missing_extra_node(service, kubelet, sticks):
    device_id = sticks.plug("it0")
    service.configure(resources=[sticks.rule("it", extraNodes=[f"{sticks.folder}/ctl"])]).start()
    wait_for_reason(service, kubelet, device_id, "/ctl is missing")
    sticks.plug("ctl")
    kubelet.wait_for_list(IT, [device_id])
    assert len(kubelet.admit("pod", IT).answer.devices) == 2


def test_link_state(root, service, kubelet):
    rule = {"name": "it", "match": {"subsystem": "net", "name": "can.*"}, "env": {"NIC": "{name}"}}
    with contextlib.closing(Links()) as links:
        links.add("can0")
        service.configure(resources=[rule]).start()
        kubelet.wait_for_list(IT, ["can0"])
        assert kubelet.admit("pod", IT).answer.envs["NIC"] == "can0"
        links.set_carrier("can0", False)
        wait_for_reason(service, kubelet, "can0", "the link of can0 is")
        links.set_carrier("can0", True)
        kubelet.wait_for_list(IT, ["can0"])


@pytest.fixture
def formatted(disk, udevd):
    partition = disk.plug("data")
    udevd.settle()
    run("mkfs.ext4", "-q", partition.node)
    return partition


@contextlib.contextmanager
def mounted(partition, folder, *, privately=False):
    """Privately: in a mount namespace that devherd cannot see into."""
    (folder / "mnt").mkdir(exist_ok=True)
    code = f"mount {partition.node} {folder}/mnt && echo && cat; umount {folder}/mnt"
    command = ["unshare", "--mount"] * privately + ["sh", "-c", code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield


def by_node(node, **options):
    return {"name": "it", "match": {"subsystem": "block", "name": node.name}, **options}


def test_a_disk_that_the_host_mounts_is_withheld_until_it_lets_go(
    service, kubelet, formatted, folder
):
    device_id = f"part-{formatted.guid}"
    with mounted(formatted, folder):
        service.configure(resources=[by_node(formatted.node)]).start()
        wait_for_reason(
            service, kubelet, device_id, f"{formatted.node.name} mounted at {folder}/mnt"
        )
        assert len(kubelet.manager.connection(IT).lists) == 1
    kubelet.wait_for_list(IT, [device_id])
    with mounted(formatted, folder):
        kubelet.wait_for_list(IT, unhealthy=[device_id])


def test_its_whole_disk_is_withheld_too_unless_the_rule_opts_in(
    check, formatted, disk, udevd, folder
):
    sibling = disk.plug("free")
    udevd.settle()

    def healthy(*arguments, **options):
        return [unit["healthy"] for unit in check(by_node(*arguments, **options))[0]["it"]]

    with mounted(formatted, folder):
        assert healthy(disk.node) == [False]
        assert healthy(sibling.node) == [True]
        assert healthy(disk.node, allowHostUse=True) == [True]
        assert healthy(sibling.node, extraNodes=[str(formatted.node)]) == [False]


def test_an_inactive_lvm_member_is_withheld_by_its_signature(check, disk, udevd):
    partition = disk.plug("pv")
    udevd.settle()
    record = Path(f"/run/udev/data/b{(partition.syspath / 'dev').read_text().strip()}")
    record.write_text(f"{record.read_text()}E:ID_FS_USAGE=raid\nE:ID_FS_TYPE=LVM2_member\n")
    (unit,) = check(by_node(partition.node))[0]["it"]
    assert f"may use {partition.node.name} in LVM" in unit["reason"]


def test_a_mount_that_we_cannot_see_withholds_a_disk_unless_a_pod_holds_it(
    service, kubelet, formatted, folder
):
    """As from a container, where the host's mounts and a pod's look alike."""
    device_id = f"part-{formatted.guid}"
    with mounted(formatted, folder, privately=True):
        service.configure(resources=[by_node(formatted.node)]).start()
        wait_for_reason(service, kubelet, device_id, f"has {formatted.node.name} mounted (ext4)")
    connection = kubelet.wait_for_list(IT, [device_id])
    lists = len(connection.lists)

    kubelet.admit("db", IT)
    with mounted(formatted, folder, privately=True):
        service.wait_for_status(lambda status: status.resources[0].holders, "the holder")
        assert service.cli("restart", "discovery").returncode == 0
        service.wait_for_status(lambda s: s.ready and s.resources[0].holders, "the holder again")
        assert len(connection.lists) == lists
        kubelet.delete_pod("db")
        kubelet.wait_for_list(IT, unhealthy=[device_id])
