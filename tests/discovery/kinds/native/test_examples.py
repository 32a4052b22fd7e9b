"""Every example gives its pod what that asks for, and passes the editors' schema."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.rigs import cdi, gadgets
from tests.rigs.waiting import wait_until

ROOT = Path(__file__).parents[4]
# Their claims need a scheduler, so the cluster's tests run them.
DRA_EXAMPLE = ROOT / "examples/dra"
WITH_CLAIMS = {DRA_EXAMPLE, ROOT / "examples/statefulset"}
EXAMPLES = sorted({path.parent for path in ROOT.glob("examples/*/config.yaml")} - WITH_CLAIMS)
SCHEMA = json.loads((ROOT / "docs/config.schema.json").read_text())

CONTAINER_PATHS = {
    "amd-gpu": "/dev/dri/card2 /dev/dri/renderD130 /dev/kfd",
    "fuse": "/dev/fuse",
    "graphics": "/dev/dri/card0 /dev/dri/renderD128",
    "intel-gpu": "/dev/dri/card0 /dev/dri/renderD128",
    "kvm": "/dev/kvm /dev/vhost-net",
    "raw-nvme": "/dev/disks/NVME0001-1",
    "sdr-twins": "/dev/bus/usb/001/004 /dev/bus/usb/001/005",
    "tun": "/dev/net/tun",
    "webcam": "/dev/media0 /dev/video0 /dev/video1",
    "zigbee": "/dev/zigbee",
}


def workload_of(example):
    [path] = (each for each in example.iterdir() if each.name != "config.yaml")
    return path


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_pod_gets_its_device(service, kubelet, testbed, example):
    testbed.load("misc-nodes")
    testbed.load("nvme-gpt")
    testbed.add(gadgets.serial_adapter(1, 0) + gadgets.webcam(2, 0))
    testbed.add(
        gadgets.gpu("0000:00:02.0", "8086", 0, driver="i915")
        + gadgets.gpu("0000:03:00.0", "10de", 1)
    )
    if example.name == "amd-gpu":
        testbed.add(gadgets.gpu("0000:04:00.0", "1002", 2, driver="amdgpu"))
        testbed.add([gadgets.described("/devices/virtual/kfd/kfd", "kfd", node=("kfd", "236:0"))])
    for port in (3, 4):
        testbed.add(gadgets.usb_device(port, "0bda:2838", "00000001"))
    config = example / "config.yaml"
    jsonschema.validate(yaml.safe_load(config.read_text()), SCHEMA)
    workload = yaml.safe_load(workload_of(example).read_text())
    pod = workload["spec"].get("template", workload)
    ((name, count),) = pod["spec"]["containers"][0]["resources"]["limits"].items()
    service.start("--config", config)
    wait_until(lambda: kubelet.devices(name), "the list")
    answer = kubelet.admit("pod", name, count).answer
    specs = [cdi.entries(service.cdi_dir)[each.name] for each in answer.cdi_devices]
    paths = [node.container_path for node in answer.devices]
    paths += [node["path"] for edits in specs for node in edits["deviceNodes"]]
    assert " ".join(paths) == CONTAINER_PATHS[example.name]
    assert [each for each in service.wait_until_ready().warnings if "udevd" not in each] == []


def test_the_committed_schema_is_current(service):
    assert json.loads(service.cli("schema").stdout) == SCHEMA, "run `make schema`"


def test_the_schema_takes_borrowed_files_and_finds_mistakes():
    paths = "[{paths: [{path: /a, type: Mount}]}, {usb: [{vendor: 0403, product: 2838}]}]"
    jsonschema.validate(
        yaml.safe_load(f"{{x-a: 1, devices: [{{name: a, groups: {paths}}}]}}"), SCHEMA
    )
    for mistake in ({"name": "a"}, {"name": "a", "match": {"usb": "a:b"}, "sharez": 2}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"resources": [mistake]}, SCHEMA)
