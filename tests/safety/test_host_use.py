"""A disk that the host uses goes to no pod, whichever dialect asks for it."""

import contextlib
import os
import stat
import subprocess
from pathlib import Path

import pytest

from devherd.demo.kubelet import Rejected
from tests.discovery.kinds.native.test_health import mounted
from tests.rigs import boards, gadgets
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.udevd import RUNTIME
from tests.rigs.waiting import wait_until
from tests.safety.dialects import DIALECTS, by_path, by_usb, for_partition

IT = resource("it")
LUKS = {"USAGE": "crypto", "TYPE": "crypto_LUKS", "UUID": "0a-1b"}


@pytest.fixture
def partition(disk, udevd):
    made = disk.plug("db_1")
    udevd.settle()
    run("mkfs.ext4", "-q", made.node)
    return made


def every_dialect(partition, **entry):
    """Each on its own is tried below. Together they must allow overlap."""
    configs = (
        for_partition(d, "db_1", partition.node, allowOverlap=True, **entry) for d in DIALECTS
    )
    return {key: entries for config, _ in configs for key, entries in config.items()}


def reasons(units):
    return [unit["reason"] for unit in units.values()]


def sign(udevd, partition, **values):
    """As if udevd's probe had found this on it."""
    keys = ("USAGE", "TYPE", "UUID")
    settings = ", ".join(f'ENV{{ID_FS_{key}}}="{values.get(key, "")}"' for key in keys)
    udevd.add_rule(f'KERNEL=="{partition.node.name}", {settings}')
    partition.announce()
    udevd.settle()


@contextlib.contextmanager
def recorded(number, **values):
    """udevd's record of a described disk, which the test bed does not keep."""
    record = RUNTIME / "data" / f"b{number}"
    record.parent.mkdir(parents=True)
    record.write_text("".join(f"E:ID_FS_{key}={value}\n" for key, value in values.items()))
    try:
        yield
    finally:
        run("rm", "-r", RUNTIME)


def test_a_mounted_partition_is_withheld_in_every_dialect_and_through_both_apis(
    offered, partition, folder
):
    assert reasons(offered(**every_dialect(partition))) == [None] * len(DIALECTS)
    with mounted(partition, folder):
        reason = f"the host has {partition.node.name} mounted at {folder}/mnt (see allowHostUse)"
        for api in ("device-plugin", "dra"):
            units = offered(api=api, **every_dialect(partition))
            assert reasons(units) == [reason] * len(DIALECTS)


def test_host_use_is_allowed_by_an_entry_the_top_level_or_a_flag(
    offered, partition, folder, service
):
    config = every_dialect(partition)
    with mounted(partition, folder):
        assert not any(reasons(offered(**every_dialect(partition, allowHostUse=True))))
        assert not any(reasons(offered(allowHostUse=True, **config)))
        assert not any(reasons(offered("--allow-host-use", **config)))
        assert all(reasons(offered("--allow-host-use=false", allowHostUse=True, **config)))
        assert all(
            reasons(offered("--allow-host-use", **every_dialect(partition, allowHostUse=False)))
        )
    assert "use true or false" in service.cli("check", "--allow-host-use=perhaps").stderr


def test_the_check_before_a_migration_names_the_disk_and_the_remedy(
    service, kubelet, partition, folder
):
    service.configure(devices=[by_path(partition.node)])
    with mounted(partition, folder):
        service.start("--allow-host-use")  # It plays the old plugin.
        wait_until(lambda: kubelet.manager.healthy(IT), "the disk to be offered")
        done = service.cli("check", "--against-kubelet")
        assert done.returncode == 1
        assert f"'{partition.node}' would be withheld: the host has" in done.stdout
        assert "allowHostUse: true" in done.stdout
        assert service.cli("check", "--against-kubelet", "--allow-host-use").returncode == 0


def test_a_holder_does_not_start_on_a_disk_that_the_host_has_since_mounted(
    service, kubelet, partition, folder, wait_for_health
):
    service.configure(devices=[by_path(partition.node)]).start()
    wait_for_health(IT, 1)
    kubelet.admit("db", IT)
    with mounted(partition, folder):
        wait_for_health(IT, 0, "mounted at")
        with pytest.raises(Rejected, match="mounted at"):
            kubelet.start_container("db")
    wait_for_health(IT, 1)
    assert partition.is_reached_by(kubelet.start_container("db"))


@contextlib.contextmanager
def bound(source, point):
    point.parent.mkdir(parents=True)
    point.touch() if not source.is_dir() else point.mkdir()
    run("mount", "--bind", source, point)
    try:
        yield
    finally:
        run("umount", point)


def test_a_disk_that_backs_a_raw_block_volume_is_withheld(offered, partition, kubelet):
    point = kubelet.root / "plugins/kubernetes.io~local-volume/volumeDevices/pv/uid"
    with bound(partition.node, point):
        assert all(
            "as a raw block volume" in each for each in reasons(offered(**every_dialect(partition)))
        )


def test_without_the_mount_the_kubelets_loop_device_gives_a_raw_volume_away(
    offered, partition, new_disk, folder
):
    hidden, loop = folder / "volumeDevices/pv/uid", new_disk()
    hidden.parent.mkdir(parents=True)
    os.mknod(hidden, stat.S_IFBLK | 0o600, partition.device_number)
    blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc/1 && exec "$0" "$@"']
    with loop.detached():
        run("losetup", loop.node, hidden)
        try:
            (unit,) = offered(wrapper=blind, devices=[by_path(partition.node)]).values()
        finally:
            run("losetup", "--detach", loop.node)
            wait_until(lambda: not (loop.syspath / "loop").exists(), "the loop device to be free")
    assert "as a raw block volume, going by its size" in unit["reason"]


def test_a_volume_that_is_mounted_straight_into_a_pod_is_withheld(offered, partition, kubelet):
    point = kubelet.root / "pods/uid/volumes/kubernetes.io~csi/pv/mount"
    point.mkdir(parents=True)
    run("mount", partition.node, point)
    try:
        assert f"mounted at {point}" in reasons(offered(devices=[by_path(partition.node)]))[0]
    finally:
        run("umount", point)


def test_every_kind_of_member_is_withheld_by_its_signature(offered, disk, udevd):
    kinds = {
        "ceph_bluestore": "other",
        "crypto_LUKS": "crypto",
        "BitLocker": "crypto",
        "bcache": "other",
        "drbd": "raid",
        "isw_raid_member": "raid",
        "ddf_raid_member": "raid",
        "mpath_member": "",
        "jbd": "other",
        "xfs_external_log": "other",
        "ext4": "filesystem",
    }
    for kind, usage in kinds.items():
        sign(udevd, disk.plug(f"db_{kind}"), TYPE=kind, USAGE=usage)
    units = offered(partitions=[{"matcher": "db_(.*)"}])
    assert {name: unit["healthy"] for (_, name), unit in units.items()} == {
        kind: kind == "ext4" for kind in kinds
    }


def test_a_disk_that_arrives_with_a_signature_is_never_healthy(service, kubelet, disk, udevd):
    disk.plug("db_first")
    service.configure(
        resources=[{"name": "it", "match": {"properties": {"ID_PART_ENTRY_NAME": "db_.*"}}}]
    )
    service.start().wait_until_ready()
    udevd.add_rule('ENV{ID_PART_ENTRY_NAME}=="db_osd", ENV{ID_FS_TYPE}="ceph_bluestore"')
    osd = f"part-{disk.plug('db_osd').guid}"
    wait_until(lambda: osd in kubelet.devices(IT), "the disk to be listed")
    lists = kubelet.manager.connection(IT).lists
    assert {d.health for each in lists for d in each.devices if osd == d.ID} == {"Unhealthy"}


def wait_for_own_signature(service):
    state = service.state_dir / "catalog.json"
    wait_until(lambda: "own_signatures" in state.read_text(), "the signature to be noted")


def test_a_disk_that_its_holder_has_signed_goes_back_to_its_pool(
    service, kubelet, disk, udevd, wait_for_health
):
    partition = disk.plug("db_1")
    udevd.settle()
    service.configure(devices=[by_path(partition.node)]).start()
    wait_for_health(IT, 1)
    kubelet.admit("db", IT)
    sign(udevd, partition, **LUKS)
    wait_for_own_signature(service)
    kubelet.delete_pod("db")
    service.stop()
    service.start().wait_until_ready()
    assert partition.is_reached_by(kubelet.admit("db", IT).answer)
    kubelet.delete_pod("db")

    sign(udevd, partition, **{**LUKS, "UUID": "the-hosts"})
    wait_for_health(IT, 0, "in LUKS, going by its signature")


def test_a_signature_that_was_there_before_its_holder_stays_the_hosts(
    service, kubelet, disk, udevd, wait_for_health
):
    partition = disk.plug("db_1")
    sign(udevd, partition, TYPE="ceph_bluestore")
    service.configure(devices=[by_path(partition.node, allowHostUse=True)]).start()
    wait_for_health(IT, 1)
    kubelet.admit("monitor", IT)
    service.configure(devices=[by_path(partition.node)])
    wait_for_health(IT, 0, "in Ceph")
    assert partition.is_reached_by(kubelet.start_container("monitor"))


def test_a_wiped_signature_without_a_uuid_is_forgotten(
    service, kubelet, disk, udevd, wait_for_health
):
    partition = disk.plug("db_1")
    udevd.settle()
    service.configure(devices=[by_path(partition.node)]).start()
    wait_for_health(IT, 1)
    kubelet.admit("osd", IT)
    sign(udevd, partition, TYPE="ceph_bluestore")
    wait_for_own_signature(service)
    kubelet.delete_pod("osd")
    sign(udevd, partition)
    state = service.state_dir / "catalog.json"
    wait_until(lambda: "own_signatures" not in state.read_text(), "the signature to be forgotten")
    sign(udevd, partition, TYPE="ceph_bluestore")
    wait_for_health(IT, 0, "in Ceph")


def test_the_nodes_in_a_directory_count(service, kubelet, partition, folder, wait_for_health):
    directory = Path("/dev/some-disks")
    (directory / "below").mkdir(parents=True)
    try:
        native = {"name": "native", "match": {"path": str(directory)}, "allowOverlap": True}
        service.configure(devices=[by_path(directory)], resources=[native]).start()
        with mounted(partition, folder):
            for name in (IT, resource("native")):
                wait_for_health(name, 1)
            os.mknod(directory / "below/disk", stat.S_IFBLK | 0o600, partition.device_number)
            for name in (IT, resource("native")):
                wait_for_health(name, 0, "mounted at")
        wait_for_health(IT, 1)
    finally:
        subprocess.run(["rm", "-r", directory], check=True)


def test_every_way_to_a_usb_disk_is_withheld(root, offered, testbed):
    testbed.load("usb-storage")
    testbed.add(gadgets.scsi_generic(testbed.syspath("7:0:0:0")))
    selectors = [{"vendor": "46f4", "product": "0001"}]
    entry = {"resourceName": "a.b/vm", "externalResourceProvider": True, "selectors": selectors}
    ways = [
        by_usb("46f4:0001"),
        by_path("/dev/bus/usb", name="bus"),
        by_path("/dev/sg0", name="sg"),
    ]
    devices = [each | {"allowOverlap": True} for each in ways]
    assert reasons(offered(devices=devices, permittedHostDevices={"usb": [entry]})) == [None] * 4
    with recorded("8:17", TYPE="crypto_LUKS"):
        units = offered(devices=devices, permittedHostDevices={"usb": [entry]})
        assert ["sdb1 in LUKS" in each for each in reasons(units)] == [True] * 4
        allowed = {"usb": [entry | {"allowHostUse": True}]}
        assert reasons(offered(permittedHostDevices=allowed)) == [None]


def test_a_use_through_one_path_to_a_lun_counts_for_all(root, offered, testbed):
    testbed.add(boards.path_to_shared_disk(0, "sdb") + boards.path_to_shared_disk(1, "sdc"))
    with recorded("8:17", TYPE="LVM2_member"):
        for path in ("/dev/sdc", "/dev/sdc1", "/dev/sg32"):
            assert "sdb1 in LVM" in reasons(offered(devices=[by_path(path)]))[0]


def test_a_use_of_one_namespace_counts_for_its_controller_and_not_for_the_other(
    root, offered, testbed
):
    testbed.add(boards.nvme_namespace(0, 1, "eui.01"))
    testbed.add(boards.nvme_namespace(0, 2, "eui.02"))
    names = ("nvme0", "nvme0n1", "ng0n1", "nvme0n2", "ng0n2")
    with recorded("259:1", TYPE="zfs_member"):
        units = offered(devices=[by_path(f"/dev/{n}", name=n, allowOverlap=True) for n in names])
    assert {name for (name, _), unit in units.items() if unit["healthy"]} == {"nvme0n2", "ng0n2"}


@pytest.fixture
def volumes(testbed):
    testbed.add(boards.nvme_namespace(0, 1, "eui.01"))
    testbed.add(boards.nvme_namespace(1, 1, "nvme.1d0f-vol1", model="Amazon Elastic Block Store"))
    testbed.add(boards.nvme_namespace(2, 1, "uuid.03", transport="tcp"))
    testbed.add(boards.iscsi_path(3, "sdb", "naa.6001", labels=["db_1"]))
    testbed.add(boards.scsi_disk(boards.ADAPTER, 5, "sdc", vendor="Google", model="PersistentDisk"))
    testbed.add(boards.fibre_channel_path(0, "sdd", "naa.6002"))
    testbed.add(boards.virtio_disk(1, "vdb", "6f3c0a51-9be2-47d0-8"))
    cinder = "disk/by-id/scsi-0QEMU_QEMU_HARDDISK_6f3c0a52-9be2-47d0-8c11-0242ac120002"
    testbed.add(boards.scsi_disk(boards.ADAPTER, 6, "sde", target=1, vendor="QEMU", links=[cinder]))
    testbed.add(boards.ceph_image(0, "pvc-1") + boards.virtual_disk("nbd0", "43:0", pid=7))


def healthy_nodes(units):
    return sorted(u["nodes"][0]["container_path"][5:] for u in units.values() if u["healthy"])


def test_a_rule_that_does_not_ask_for_network_volumes_gets_none(offered, volumes):
    for match in (
        {"subsystem": "block"},
        {"link": "/dev/disk/by-id/.*"},
        {"name": r"nvme\dn1|sd."},
        {"subsystem": "block", "port": "0000:.*"},
        {"subsystem": "block", "serial": ".{2,}"},
    ):
        assert healthy_nodes(offered(resources=[{"name": "it", "match": match}])) == ["nvme0n1"]
    units = offered(devices=[by_path("/dev/sd?")], partitions=[{"matcher": ".*"}])
    assert healthy_nodes(units) == []
    assert "sdb1 is a network volume (iscsi), which the rule does not ask for" in str(
        reasons(units)
    )
    example = Path(__file__).parents[2] / "examples/raw-nvme/config.yaml"
    assert list(offered("--config", example)) == [("nvme", "disk-S0-n1")]


@pytest.mark.parametrize(("end", "is_asked_for"), [("0x*", False), ("0x6001405*", True)])
def test_a_link_asks_only_by_more_than_its_sort(offered, testbed, end, is_asked_for):
    testbed.add(boards.iscsi_path(3, "sdb", "0x6001405aa"))
    [unit] = offered(devices=[by_path(f"/dev/disk/by-id/wwn-{end}")]).values()
    assert unit["healthy"] == is_asked_for


def test_a_rule_that_asks_for_a_network_volume_gets_it(offered, volumes):
    matches = [
        {"devtype": "disk", "attributes": {"model": "Amazon.*"}},
        {"devtype": "disk", "serial": "S2"},
        {"name": "rbd.*"},
        {"subsystem": "block", "port": ".*-fc-.*"},
        {"subsystem": "block", "transport": "cloud"},
    ]
    units = offered(
        resources=[{"name": "it", "match": matches, "unit": "node"}],
        devices=[by_path("/dev/nbd*", name="nbd")],
        partitions=[{"matcher": "db_(.*)"}],
    )
    assert healthy_nodes(units) == [
        "allocated/example.com/part/1",
        "nbd0",
        "nvme1n1",
        "nvme2n1",
        "rbd0",
        "sdc",
        "sdd",
        "sde",
        "vdb",
    ]


def test_a_virtual_machines_own_virtio_disk_is_local(offered, testbed):
    testbed.add(boards.virtio_disk(1, "vdb", "data1") + boards.virtio_disk(2, "vdc", ""))
    assert healthy_nodes(offered(devices=[by_path("/dev/vd?")])) == ["vdb", "vdc"]
