"""A rule from `devices --rule` gives the same hardware once the kernel has renumbered it.

The oracle is the description of the hardware: renumbering changes its text, and so tells what
each node has become.
"""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

from tests.rigs import boards, gadgets
from tests.rigs.gadgets import described
from tests.rigs.testbed import RECORDINGS, Testbed, blocks_of

SEED = int(os.environ.get("DEVHERD_TEST_SEEDS", "0").partition(":")[0])
# What stands before each number that the kernel hands out in order of arrival.
COUNTERS = (
    *("ttyUSB", "video", "media", "renderD", "card|controlC|pcmC", "dvb|adapter", "sg", "sr"),
    *("n?st", "nvme|ng", "input|event|mouse", "dm-", "md", "rbd", "iio:device", "ata", "host"),
    *("bus/usb/00[12]/", "vfio/|iommu_groups/", "uverbs|umad|issm", "i2c-"),
)


def renumbering(seed):
    """Every name moves on by a few, and so passes to other hardware."""
    steps = {counter: random.Random(f"{seed}{counter}").randint(1, 2) for counter in COUNTERS}

    def renumbered(text):
        for counter, step in steps.items():
            text = re.sub(
                rf"\b({counter})(\d+)(?!linux)",
                lambda m, step=step: m[1] + str(int(m[2]) + step).zfill(len(m[2])),
                text,
            )
        return re.sub(r"\b([sv]d)([a-w])(?=\d*\b)", lambda m: m[1] + chr(ord(m[2]) + 1), text)

    return renumbered


def optical_drive(bay, number, serial):
    name, known = f"sr{number}", {"ID_SERIAL_SHORT": serial} if serial else {}
    return boards.sata_disk(bay, name, properties=known)


def tape_drive(number, wwid):
    blocks = boards.tape_drive(number, wwid)
    device = blocks[1].split("\n")[0].removeprefix("P: ")
    node = f"sg{number}", f"21:{number}"
    return [*blocks, described(f"{device}/scsi_generic/sg{number}", "scsi_generic", node=node)]


DESCRIBED = {
    "gadgets": [
        *gadgets.serial_adapter(1, 0, "TWO"),
        *gadgets.serial_adapter(1, 1, "TWO", interface=1),
        *gadgets.serial_adapter(2, 2, None),
        *gadgets.serial_adapter(2, 3, None, interface=1),
        *gadgets.serial_adapter(3, 4, "TWIN"),
        *gadgets.serial_adapter(4, 5, "TWIN"),
        *gadgets.webcam(5, 0, "CAM"),
        *gadgets.webcam(6, 1),
        *gadgets.sound_card(7, 0),
        *gadgets.sound_card(8, 1, "SND"),
        *gadgets.tuner(9, (0, 1), "TV"),
        *gadgets.input_device(10, 0, "Mouse"),
        *gadgets.input_device(10, 1, "Touchpad"),
        *gadgets.gpu("0000:00:02.0", "8086", 0),
        *gadgets.gpu("0000:00:03.0", "8086", 1),
    ],
    "boards": [
        *boards.render_node("fdab0000.npu", 128),
        *boards.render_node("fb000000.gpu", 129),
        *boards.i2c_sensor("fe804000.i2c", 1, 0),
        *boards.i2c_sensor("fe805000.i2c", 2, 1),
        *boards.usb_3_device(1, "1a6e:089a", 2),
    ],
    "drives": [
        *boards.sata_disk(1, "sdb", labels=("one", "two"), wwid="naa.5001"),
        *boards.sata_disk(2, "sdc"),
        *boards.sas_disk(4, 1, "sdd"),
        *boards.fibre_channel_path(1, "sde", "naa.6001"),
        *boards.fibre_channel_path(2, "sdf", "naa.6001"),
        *boards.iscsi_path(7, "sdg", "naa.6002"),
        *optical_drive(3, 0, "OPT1"),
        *optical_drive(5, 1, None),
        *tape_drive(0, "naa.7001"),
        *tape_drive(1, "naa.7002"),
        *boards.virtio_disk(1, "vda", "V1"),
        *(block for n in (1, 2) for block in boards.nvme_namespace(0, n, f"eui.0{n}")),
        *boards.nvme_namespace(1, 1, "eui.11"),
        *boards.logical_volume(0, "a"),
        *boards.logical_volume(1, "b"),
        *boards.raid_array(0, "aa:bb"),
        *boards.ceph_image(0, "image"),
    ],
}
# A rule for a node that fits the first pattern has to give just the nodes that fit the second.
WORK_TOGETHER = {
    "gadgets": {
        "video[01]|media0": "video[01]|media0",
        "video[23]|media1": "video[23]|media1",
        **{f"snd/.*C{n}.*": f"snd/.*C{n}.*" for n in (0, 1)},
        **{f"dvb/adapter{n}/.*": f"dvb/adapter{n}/.*" for n in (0, 1)},
        **{f"dri/card{n}": f"dri/(card{n}|renderD{128 + n})" for n in (0, 1)},
    },
    "drives": {
        **{f"sr{n}": f"sr{n}|sg{boards.disk_number(f'sr{n}')}" for n in (0, 1)},
        **{f"n?st{n}[lma]?": f"n?st{n}[lma]?|sg{n}" for n in (0, 1)},
    },
    "igb-sriov": {"vfio/23": "vfio/(23|vfio)"},
    "rdma-rxe": {"infiniband/uverbs0": "infiniband/(uverbs0|rdma_cm)"},
    "vfio-pci": {"vfio/16": "vfio/(16|vfio)"},
    "vfio-sriov-vfs": {f"vfio/{n}": f"vfio/({n}|vfio)" for n in (16, 17)},
}
OTHER_PATHS = {"/dev/sdf": "/dev/sde", "/dev/sg80": "/dev/sg64"}  # to one LUN
# Their programs need the kernel's own number.
KEEP_THEIR_NUMBER = re.compile(r"/dev/(bus/usb|vfio|infiniband)/")
# A software RDMA device has no ID but its path, and an IOMMU group has KubeVirt's: its number.
NAMED_BY_NUMBER = re.compile(r"/dev/(infiniband/(uverbs|umad|issm)|vfio/)\d")


def nodes_in(blocks):
    return {f"/dev/{name}" for name in re.findall(r"(?m)^N: ([^=\n]+)", "\n".join(blocks))}


def nodes_needed(world, node, nodes):
    for asked, given in WORK_TOGETHER.get(world, {}).items():
        if re.fullmatch(f"/dev/({asked})", node):
            return {each for each in nodes if re.fullmatch(f"/dev/({given})", each)}
    return {node} & nodes


def faults_of(world, blocks, renumbered, texts, before, after):
    nodes = nodes_in(blocks)
    yield from (f"{node} has no rule" for node in nodes - texts.keys())
    for name, text in texts.items():
        counts = [len(result[name]["units"]) for result in (before, after)]
        if warnings := before[name]["warnings"] + after[name]["warnings"]:
            yield f"{name}: {warnings} for\n{text}"
        if counts != [1, 1]:
            yield f"{name}: {counts} units for\n{text}"
            continue
        (first,), (later,) = before[name]["units"], after[name]["units"]
        node = OTHER_PATHS.get(name, name)
        given = {OTHER_PATHS.get(each, each) for each in first["nodes"]}
        if given != nodes_needed(world, node, nodes):
            yield f"{name}: {first} for\n{text}"
        paths = {
            renumbered(host): renumbered(inside) if KEEP_THEIR_NUMBER.match(host) else inside
            for host, inside in first["nodes"].items()
        }
        ids = later["ids"] if NAMED_BY_NUMBER.match(name) else first["ids"]
        if later != {"ids": ids, "nodes": paths} or len(set(paths.values())) < len(paths):
            yield f"{name}: {first} became {later} for\n{text}"


def test_every_printed_rule_outlasts_a_renumbering(testbed):
    worlds = {file.stem: blocks_of(file.stem) for file in sorted(RECORDINGS.glob("*.umockdev"))}
    worlds |= DESCRIBED
    renumbered, roots = renumbering(SEED), []
    with contextlib.ExitStack() as beds:
        for blocks in worlds.values():
            for each in (blocks, list(map(renumbered, blocks))):
                bed = beds.enter_context(contextlib.closing(Testbed()))
                bed.add(each)
                roots.append(bed.root)
        trials = subprocess.run(
            [sys.executable, Path(__file__).with_name("rule_trials.py"), *roots],
            env={**os.environ, **testbed.environment},
            stdout=subprocess.PIPE,
            check=True,
        )
    results = map(json.loads, trials.stdout.splitlines())
    faults = [
        f"{world}: {fault}"
        for (world, blocks), result in zip(worlds.items(), results, strict=True)
        for fault in faults_of(world, blocks, renumbered, *result)
    ]
    assert not faults, "\n".join(faults)
