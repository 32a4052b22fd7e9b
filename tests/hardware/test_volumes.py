"""Disks that are not one node each: LVM, md, LUKS, several paths and several namespaces."""

import contextlib
import os
import shutil
import uuid
from collections import Counter
from pathlib import Path

import pytest

from chassis.state.volumes import Volume, path_of
from discovery.hardware.identity import identity_of
from discovery.hardware.records import RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.hardware.volumes import Volumes, dead_mappings
from discovery.output.volume_links import LinkKeeper
from tests.hardware.disks import (
    mounted,
    node_of,
    wait_for_ids,
    wait_for_problem,
    wait_for_problems,
)
from tests.hardware.pods import admit_with_link
from tests.rigs.guest_hardware import settle
from tests.rigs.machine import run
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

DISK = {"subsystem": "block", "devtype": "disk"}
MATCHES = {
    **{
        name: DISK | {"attributes": {"vendor": name}}
        for name in ("physical", "lun", "vault", "hosts")
    },
    "logical": DISK | {"properties": {"DM_VG_NAME": "pool"}},
    "array": DISK | {"properties": {"MD_LEVEL": "raid1"}},
    "namespace": DISK | {"serial": "BUILTIN1"},
}
CONFIG = {
    "isolation": "shared",  # A dozen plugin processes would swamp the guest.
    "resources": [{"name": name, "match": match} for name, match in MATCHES.items()],
    "partitions": [{"matcher": "^db_(.*)"}],
}


@pytest.fixture
def undo(hardware):
    """For what must end before the disks are unplugged."""
    run("modprobe", "--all", "ext4", "crc32c_generic", "dm_mod", "raid1")
    with contextlib.ExitStack() as stack:
        yield stack


def plug(hardware, image, vendor, target, **options):
    """Returns QEMU's name for the SCSI disk, and its node once udevd has done with it."""
    device = hardware.scsi_disk(image, vendor, vendor=vendor, **options, **{"scsi-id": target})
    folder = Path("/sys/bus/scsi/devices")
    (disk,) = wait_until(lambda: list(folder.glob(f"*:0:{target}:0/block/*")), "the disk")
    wait_until(Path("/dev", disk.name).exists, "its node")
    settle()
    return device, f"/dev/{disk.name}"


def host_path(answer):
    (node,) = answer.devices
    return node.host_path


def check_volumes(service, kubelet, name, link, swap_numbers):
    """Of a resource with two volumes, which `swap_numbers` stops and starts in the other order."""
    ids = wait_for_ids(kubelet, name, 2)
    healthy = dict.fromkeys(ids, "")
    wait_for_problems(service, kubelet, name, healthy)
    own, other = (admit_with_link(kubelet, pod, resource(name), link) for pod in ("own", "other"))
    own_node, other_node = (os.path.realpath(host_path(pod.answer)) for pod in (own, other))
    kubelet.delete_pod("other")
    mark = uuid.uuid4().bytes
    Path(own_node).write_bytes(mark)
    settle()

    with swap_numbers():
        kubelet.wait_for_list(resource(name), unhealthy=ids)
    settle()
    wait_for_problems(service, kubelet, name, healthy)
    path = host_path(kubelet.start_container("own"))
    assert os.path.realpath(path) == other_node
    with open(path, "rb") as volume:
        assert volume.read(len(mark)) == mark

    with mounted(own_node) as reason:
        wait_for_problems(service, kubelet, name, healthy | {other.ids[0]: reason})
    wait_for_problems(service, kubelet, name, healthy)


def test_lvm_volumes_are_known_by_uuid_and_their_disk_is_withheld(hardware, undo, kubelet, service):
    _, disk = plug(hardware, hardware.image(), "physical", 0)
    wait_for_problem(service, kubelet, "physical", "")
    run("wipefs", "--all", disk)
    run("vgcreate", "--physicalextentsize", "1m", "pool", disk)
    undo.callback(run, "vgchange", "--activate", "n", "pool")
    wait_for_problem(service, kubelet, "physical", "in LVM, going by its signature")
    for volume in ("first", "second"):
        run("lvcreate", "--size", "4m", "--name", volume, "pool")
    wait_for_problem(service, kubelet, "physical", "in LVM (pool-")

    @contextlib.contextmanager
    def swap_numbers():
        run("vgchange", "--activate", "n", "pool")
        yield
        for volume in ("second", "first"):
            run("lvchange", "--activate", "y", f"pool/{volume}")

    check_volumes(service, kubelet, "logical", "/by-id/dm-uuid-LVM-", swap_numbers)


def test_md_arrays_are_known_by_uuid_and_their_members_are_withheld(
    hardware, undo, kubelet, service
):
    mirrors = {"left": ("a1", "b1"), "right": ("a2", "b2")}
    members = {}
    for target, (vendor, labels) in enumerate(mirrors.items()):
        image = hardware.image(*(f"db_{label}" for label in labels))
        plug(hardware, image, vendor, target)
        members |= {label: node_of(image, f"db_{label}") for label in labels}
    first, second = (
        [members[label] for label in pair] for pair in zip(*mirrors.values(), strict=True)
    )

    def wait_for_members(problem):
        for label in members:
            wait_for_problem(service, kubelet, f"part-{label}", problem)

    def reasons(status, known):
        units = (u for r in status.resources for u in r.units if u["name"] in members)
        return Counter(each for unit in units for each in known if each in unit["problem"])

    def stop():
        settle()
        run("mdadm", "--stop", "--scan")

    @contextlib.contextmanager
    def swap_numbers():
        stop()
        # The stopped array that a pod holds keeps its members for that pod.
        wanted = Counter({"in RAID, going by its signature": 2, "default/own holds": 2})
        service.wait_for_status(lambda status: reasons(status, wanted) == wanted, "idle members")
        yield
        run("mdadm", "--assemble", "/dev/md126", *first)
        run("mdadm", "--assemble", "/dev/md127", *second)

    wait_for_members("")
    undo.callback(stop)
    for array, nodes in (("/dev/md127", first), ("/dev/md126", second)):
        options = ("--run", "--level=1", "--raid-devices=2", "--assume-clean")
        run("mdadm", "--create", array, *options, *nodes)
    wait_for_members("in RAID (md12")
    check_volumes(service, kubelet, "array", "/by-id/md-uuid-", swap_numbers)


@pytest.mark.parametrize(
    ("name", "vendor", "label", "wwn"),
    [
        ("lun", "lun", "data", 0x5000000000000011),
        ("part-lun", "other", "db_lun", 0x5000000000000012),
    ],
    ids=["resources", "partitions"],
)
def test_two_paths_to_a_scsi_disk_are_one_unit(
    hardware, undo, kubelet, service, name, vendor, label, wwn
):
    image = hardware.image(label)
    paths = dict(plug(hardware, image, vendor, target, wwn=wwn) for target in (0, 1))
    for disk in paths.values():
        wait_for_problem(service, kubelet, name, "")
        with mounted(f"{disk}1") as reason:
            wait_for_problem(service, kubelet, name, reason)
    wait_for_problem(service, kubelet, name, "")

    link = host_path(admit_with_link(kubelet, "holder", resource(name), "/dev/disk/by-").answer)
    taken = os.path.realpath(link).removesuffix("1")
    hardware.unplug(next(device for device, disk in paths.items() if disk == taken))
    wait_until(lambda: not os.path.exists(taken), f"{taken} to go")
    settle()
    wait_for_problem(service, kubelet, name, "")
    path = host_path(kubelet.start_container("holder"))
    image.assert_reached_by(f"{path}-part1" if name == "lun" else path, label)


def test_the_mapping_of_a_raw_volume_is_dead_once_its_disk_has_been_unplugged(hardware, undo):
    """The kubelet maps a volume like this. A loop partition cannot be removed while it is open."""
    image, point = hardware.image("data"), Path("/run/volumeDevices/volume/pod")
    device, node = plug(hardware, image, "mapped", 0)
    point.parent.mkdir(parents=True)
    point.touch()
    run("modprobe", "loop")
    run("mount", "--bind", f"{node}1", point)
    undo.callback(run, "umount", "--lazy", point)
    undo.callback(run, "losetup", "--detach", run("losetup", "--find", "--show", point).strip())
    assert dead_mappings() == set()

    hardware.unplug(device)
    wait_until(lambda: not os.path.exists(node), f"{node} to go")
    # So the old mapping leads to no other disk, and neither does its path.
    assert plug(hardware, image, "mapped", 0)[1] != node
    assert dead_mappings() == {("volume", "pod")}


def test_a_volumes_link_stays_with_its_disk_by_any_path_and_never_goes_to_a_clone(hardware, undo):
    def scanned(*volumes):
        settle()
        scanner = Scanner(UdevReader(open_context(), RecordOwners({})), Path("/var/lib/kubelet"))
        scanner.take_volumes(Volumes({each.name: each for each in volumes}))
        return scanner

    def kept():
        """As at a start, with no memory of which disk came first."""
        (keeper := LinkKeeper(scanned(volume))).keep()
        undo.callback(keeper.close)
        return os.path.realpath(volume.path) if os.path.lexists(volume.path) else None

    image, copy = hardware.image("data"), hardware.image()
    shutil.copyfile(image.path, copy.path)
    link, paths = image.link("data"), [plug(hardware, image, "own", 0, wwn=0x5000000000000031)]
    identity = identity_of(scanned().device_numbered(True, os.stat(link).st_rdev))
    volume = Volume("volume", path_of("volume"), identity=identity, udev_link=link, is_ours=True)
    paths.append(plug(hardware, image, "own", 1, wwn=0x5000000000000031))
    own = [f"{node}1" for _, node in paths]
    assert kept() in own

    _, clone = plug(hardware, copy, "clone", 2, wwn=0x5000000000000032)
    assert os.path.realpath(link) == f"{clone}1"
    assert os.path.realpath(volume.path) in own
    assert kept() in own
    image.assert_reached_by(volume.path, "data")

    for device, node in paths:
        hardware.unplug(device)
        wait_until(lambda n=node: not os.path.exists(n), f"{node} to go")
    _, stranger = plug(hardware, hardware.image("other"), "stranger", 3, wwn=0x5000000000000033)
    assert f"{stranger}1" in own
    assert not os.path.exists(volume.path)  # Although nobody has looked.
    assert kept() is None
    plug(hardware, image, "own", 0, wwn=0x5000000000000031)
    kept()
    image.assert_reached_by(volume.path, "data")


def test_each_nvme_namespace_has_its_own_link_and_its_own_use(hardware, undo, kubelet, service):
    images = dict(
        zip(("disk-BUILTIN1-n1", "disk-BUILTIN1-n2"), hardware.built_in_nvme("data"), strict=True)
    )
    nodes = {unit: node_of(image) for unit, image in images.items()}
    settle()
    healthy = dict.fromkeys(images, "")
    wait_for_problems(service, kubelet, "namespace", healthy)
    for name in ("first", "second"):
        pod = admit_with_link(kubelet, name, resource("namespace"), "/by-id/")
        (unit,), link = pod.ids, host_path(pod.answer)
        disk = os.path.basename(nodes[unit]).removesuffix("p1")
        wwid = Path("/sys/block", disk, "wwid").read_text().strip()
        assert link == f"/dev/disk/by-id/nvme-{wwid}"
        images[unit].assert_reached_by(f"{link}-part1", "data")
    for name in ("first", "second"):
        kubelet.delete_pod(name)

    for unit, node in nodes.items():
        with mounted(node) as reason:
            wait_for_problems(service, kubelet, "namespace", healthy | {unit: reason})


def luks_format(disk):
    """With a small header and a cheap key. Returns the digits of its UUID."""
    volume = uuid.uuid4()
    options = ("--offset=4096", "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000")
    run("cryptsetup", "luksFormat", *options, f"--uuid={volume}", disk, "-", input="key")
    return volume.hex


@contextlib.contextmanager
def unlocked(disk, name):
    run("cryptsetup", "open", "--key-file=-", disk, name, input="key")
    try:
        yield
    finally:
        settle()
        run("cryptsetup", "close", name)


def test_a_luks_disk_is_withheld_unless_its_holder_made_it_one(hardware, undo, kubelet, service):
    plug(hardware, hardware.image(), "vault", 0, wwn=0x5000000000000021)
    _, hosts = plug(hardware, hardware.image(), "hosts", 1, wwn=0x5000000000000022)
    for name in ("vault", "hosts"):
        wait_for_problem(service, kubelet, name, "")
    disk = host_path(admit_with_link(kubelet, "first", resource("vault"), "/by-id/").answer)
    volume = luks_format(disk)

    # A mapping outlives the container that opened it.
    with unlocked(disk, "database"):
        wait_until(
            lambda: any(volume in each.read_text() for each in service.state_dir.glob("*.json")),
            "devherd to note the holder's signature",
        )
        kubelet.delete_pod("first")
        service.wait_for_status(
            lambda status: not any(each.holders for each in status.resources), "no holder"
        )
        # Once this shows, the other disk too has been judged without its holder.
        luks_format(hosts)
        wait_for_problem(service, kubelet, "hosts", "in LUKS, going by its signature")
        wait_for_problem(service, kubelet, "vault", "")
    with unlocked(hosts, "secrets"):
        wait_for_problem(service, kubelet, "hosts", "in secrets")
    wait_for_problem(service, kubelet, "vault", "")
    with unlocked(host_path(kubelet.admit("second", resource("vault")).answer), "database"):
        assert kubelet.start_container("second")
