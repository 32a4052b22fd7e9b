"""What the operator sees of DRA resources."""

import pytest
import yaml

from chassis.process.memory import DRA_DRIVER, Budget
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def test_status_explain_probes_and_metrics_cover_both_apis(node, service, sticks):
    claimed = sticks.plug("claimed")
    sticks.plug("plain")
    node.start(sticks.rule("claimed"), sticks.rule("plain", api="device-plugin"))
    name = node.wait_for_units(claimed)[claimed]
    node.prepare(node.claim("mine", name))
    node.kubelet.claim_users["reader"] = "mine"

    explained = service.cli_json("explain", "claimed")["resources"][0]
    assert explained["api"] == "dra"
    assert explained["units"][0]["holders"] == ["claim default/mine"]
    assert explained["units"][0]["dra"]["devices"] == [name]
    assert f"DRA device: {name}" in service.cli("explain", "claimed").stdout

    service.wait_for_status(lambda s: s.ready and s.resources[0].holders, "the holder")
    status = service.cli_json("status")
    assert [(each["api"], each["in_sync"]) for each in status["resources"]] == [
        ("dra", True),
        ("device-plugin", True),
    ]
    driver = {"driver": "devherd.example.com", "api_version": "v1", "publishes": True, "claims": 1}
    assert status["dra"] == driver
    assert status["resources"][0]["units"][0]["pods"] == ["default/reader"]
    printed = service.cli("status").stdout
    for part in ("Node node-1", "default/reader, claim default/mine", "API v1, 1 claim prepared"):
        assert part in printed
    assert service.metric("devherd_unit_info", namespace="default", pod="reader") == 1
    assert service.metric("devherd_dra_claims") == service.metric("devherd_dra_publishing") == 1
    assert service.metric("devherd_dra_calls_total", verb="prepare", result="ok") == 1
    assert service.metric("devherd_dra_api_calls_total", verb="create", result="ok") == 1
    assert service.metric("devherd_allocations_total", resource=resource("claimed")) == 1

    with node.api.outage():
        wait_until(lambda: "cannot reach the API" in service.http("/readyz")[1], "the reason")
        assert service.http("/readyz")[0] == 503
        assert service.metric("devherd_in_sync", resource=resource("claimed")) == 0
        assert service.metric("devherd_in_sync", resource=resource("plain")) == 1

    before = service.pids()
    assert service.cli("restart", "claimed").returncode == 0
    assert {name for name, pid in service.pids().items() if pid != before[name]} == {"dra"}


@pytest.mark.parametrize(
    ("recording", "config", "attributes"),
    [
        (
            "usb-serial",
            {"resources": [{"name": "a", "match": {"subsystem": "tty", "usb": "0403:6001"}}]},
            {"subsystem": "tty", "vendor": "0403", "product": "6001", "serial": "SER0001"},
        ),
        (
            "nvme-gpt",
            {"partitions": [{"matcher": "data_(.*)"}]},
            {"subsystem": "block", "model": "QEMU NVMe Ctrl", "serial": "NVME0001", "numaNode": 1},
        ),
        (
            "usb-serial",
            {"devices": [{"name": "a", "groups": [{"paths": [{"path": "/dev/ttyUSB0"}]}]}]},
            {"subsystem": "tty", "serial": "SER0001"},
        ),
        (
            "vfio-pci",
            {"resources": [{"name": "a", "unit": "iommu-group", "match": {"pci": "8086:10d3"}}]},
            {"subsystem": "pci", "vendor": "8086", "product": "10d3"},
        ),
    ],
    ids=["serial", "partition", "path", "vfio"],
)
def test_each_dialect_gives_its_hardwares_attributes(
    service, testbed, recording, config, attributes
):
    testbed.load(recording)
    found = service.configure(api="dra", **config).cli_json("check")
    described = found["resources"][0]["units"][0]["dra"]
    assert attributes.items() <= described["attributes"].items()
    assert described["attributes"]["pciAddress"].startswith("0000:")
    assert (described["size"] != "0") == (attributes["subsystem"] == "block")
    assert found["memory_mib"] == Budget(helpers=[DRA_DRIVER]).needed_mib(0)


def test_device_classes_come_from_the_config_alone(service):
    service.configure(
        dra_driver="devices.example.org",
        resources=[
            {"name": "zigbee", "match": {"usb": "10c4:ea60"}, "api": "DRA"},
            {"name": "Big_Disk", "match": {"subsystem": "block"}, "api": "dra"},
            {"name": "plain", "match": {"path": "/dev/null"}},
        ],
        partitions=[{"matcher": "db_(.*)", "api": "dra"}],
    )
    printed = service.cli("device-classes", "--api-version", "v1beta2").stdout
    parts, zigbee, disk = yaml.safe_load_all(printed)
    start = 'device.driver == "devices.example.org" && device.attributes["devices.example.org"]'
    assert zigbee == {
        "apiVersion": "resource.k8s.io/v1beta2",
        "kind": "DeviceClass",
        "metadata": {"name": "zigbee.example.com"},
        "spec": {"selectors": [{"cel": {"expression": f'{start}.family == "example.com/zigbee"'}}]},
    }
    assert parts["metadata"]["name"] == "part-any.example.com"
    pattern = '.family == "example.com/part-*"'
    assert parts["spec"]["selectors"][0]["cel"]["expression"] == start + pattern
    assert disk["metadata"]["name"].startswith("big-disk-example-com-")


@pytest.mark.parametrize(
    ("config", "code", "said"),
    [
        ({}, 1, "add 'api: dra'"),
        ({"api": "claims"}, 2, "write 'device-plugin', 'dra' or 'volume'"),
        ({"api": "dra", "dra_driver": "1st.example.com"}, 2, "starts with a letter"),
    ],
)
def test_device_classes_says_what_is_wrong(service, config, code, said):
    service.configure(resources=[{"name": "a", "match": {"path": "/dev/null"}}], **config)
    done = service.cli("device-classes")
    assert (done.returncode, done.stdout) == (code, "")
    assert said in done.stderr
