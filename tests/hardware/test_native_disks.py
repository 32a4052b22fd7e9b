"""Our own `resources` on disks that the host uses, or that die in place."""

import contextlib
import os
from pathlib import Path

from tests.hardware.disks import mounted, node_of, wait_for_problem
from tests.rigs.guest_hardware import settle
from tests.rigs.machine import run

DISK = {"subsystem": "block", "devtype": "disk"}
# Each has hardware of its own, as a rule leaves alone what an earlier one has taken.
MATCHES = {
    "nvme-disk": DISK | {"serial": "NVME0001"},
    "nvme-controller": {"subsystem": "nvme", "serial": "NVME0002"},
    "multipath-controller": {"subsystem": "nvme", "serial": "MULTI0001"},
    "scsi-disk": DISK | {"attributes": {"vendor": "BLOCK"}},
    "scsi-generic": {"subsystem": "scsi_generic", "attributes": {"vendor": "GENERIC"}},
}
CONFIG = {
    "isolation": "shared",  # Six plugin processes can swamp the guest.
    "resources": [
        *({"name": name, "match": match} for name, match in MATCHES.items()),
        {"name": "opted-in", "match": DISK | {"serial": "STICK0001"}, "allowHostUse": True},
    ],
}


@contextlib.contextmanager
def swapped_on(node):
    run("mkswap", node)
    settle()
    run("swapon", node)
    try:
        yield f"the host swaps on {os.path.basename(node)}"
    finally:
        run("swapoff", node)


@contextlib.contextmanager
def in_lvm(node):
    """A mapping as LVM makes it."""
    name = f"pool-{os.path.basename(node)}"
    table = f"0 2048 linear {node} 0"
    run("dmsetup", "create", name, "--noudevsync", "--uuid", f"LVM-{name}", "--table", table)
    try:
        yield f"the host uses {os.path.basename(node)} in LVM ({name})"
    finally:
        settle()
        run("dmsetup", "remove", "--noudevsync", "--retry", name)


def plug_scsi_disks(hardware, images):
    for target, (name, vendor) in enumerate(
        {"scsi-disk": "BLOCK", "scsi-generic": "GENERIC"}.items()
    ):
        hardware.scsi_disk(images[name], vendor, vendor=vendor, **{"scsi-id": target})


def test_a_disk_is_withheld_by_every_node_while_the_host_uses_it(hardware, kubelet, service):
    run("modprobe", "--all", "ext4", "crc32c_generic", "dm_mod")
    # The opted-in disk goes first, so its use has been seen once the others' has.
    images = {name: hardware.image("data") for name in ("opted-in", *MATCHES)}
    images["multipath-controller"] = hardware.multipath_image("data")
    hardware.multipath_controller()
    hardware.nvme(images["nvme-disk"], "NVME0001")
    hardware.nvme(images["nvme-controller"], "NVME0002")
    hardware.usb_disk(images["opted-in"], "STICK0001", port=1)
    plug_scsi_disks(hardware, images)
    nodes = {name: node_of(image) for name, image in images.items()}
    for name in nodes:
        wait_for_problem(service, kubelet, name, "")

    for use in (mounted, swapped_on, in_lvm):
        with contextlib.ExitStack() as uses:
            reasons = {name: uses.enter_context(use(node)) for name, node in nodes.items()}
            for name in MATCHES:
                wait_for_problem(service, kubelet, name, reasons[name])
            wait_for_problem(service, kubelet, "opted-in", "")
        for name in MATCHES:
            wait_for_problem(service, kubelet, name, "")


def test_an_offline_scsi_disk_is_unhealthy_until_it_runs_again(hardware, kubelet, service):
    images = {name: hardware.image("data") for name in ("scsi-disk", "scsi-generic")}
    plug_scsi_disks(hardware, images)
    for name, image in images.items():
        disk = os.path.basename(node_of(image)).removesuffix("1")
        settle()
        for state, problem in (("running", ""), ("offline", "is offline"), ("running", "")):
            Path(f"/sys/block/{disk}/device/state").write_text(f"{state}\n")
            wait_for_problem(service, kubelet, name, problem)
        image.assert_reached_by(image.link("data"), "data")


def test_explain_tells_why_a_node_beside_a_used_disk_is_withheld(hardware, kubelet, service):
    image = hardware.image("data")
    hardware.scsi_disk(image, "GENERIC", vendor="GENERIC", **{"scsi-id": 1})
    with swapped_on(node_of(image)) as reason:
        wait_for_problem(service, kubelet, "scsi-generic", reason)
        explained = service.cli_json("explain", "/dev/sg0")
    assert not explained["offered"]
    assert reason in explained["resources"][0]["units"][0]["reason"]
