"""`devherd devices`, `explain` and `status`: the answers to "why zero?"."""

import json
import re
import subprocess

import pytest
import yaml

from tests.rigs import gadgets
from tests.rigs.service import DEVHERD, resource

ZIGBEE = {"name": "zigbee", "match": {"subsystem": "tty", "usb": "10c4:ea60"}}


@pytest.fixture
def hardware(testbed):
    for recording in ("nvme-gpt", "serial-8250", "nic-e1000e", "misc-nodes"):
        testbed.load(recording)
    testbed.add(gadgets.serial_adapter(1, 0, "A.1", ids="10c4:ea70"))
    testbed.add(gadgets.serial_adapter(2, 1, None, ids="1a86:7523"))
    return testbed


def test_devices_lists_what_can_be_matched_and_who_has_each(service, hardware):
    service.configure(resources=[{"name": "ch340", "match": {"usb": "1a86:7523"}}])
    table = service.cli("devices", "--subsystem", "tty").stdout
    assert re.search(
        r"/dev/ttyUSB0 +tty +cp210x +10c4:ea70 +A\.1 +0000:00:14.0-usb-1 .* -\n", table
    )
    assert re.search(r"/dev/ttyUSB1 .* example.com/ch340\n", table)
    assert "nvme" not in table
    assert re.search(r"OWNER +GROUP +MODE +RESOURCE\n.* \d+\S* +\d+\S* +0[0-7]{3} ", table)
    (node := hardware.root / "dev/nvme0n1p1").chmod(0o1640)
    shown = service.cli_json("devices", "/dev/disk/by-partlabel/data_1")
    owners = node.stat().st_uid, node.stat().st_gid
    assert (shown["uid"], shown["gid"], shown["mode"][1:]) == (*owners, "640")
    assert (shown["node"], shown["label"], shown["serial"]) == (
        "/dev/nvme0n1p1",
        "data_1",
        "NVME0001",
    )
    assert (shown["attributes"]["model"], shown["properties"]["PARTN"]) == ("QEMU NVMe Ctrl", "1")
    assert "did you mean 'ttyUSB0'?" in service.cli("devices", "ttyUBS0").stderr
    assert "there are block, " in service.cli("devices", "--subsystem", "disk").stderr


@pytest.mark.parametrize(
    "name",
    ["ttyUSB0", "ttyUSB1", "ttyUSB2", "ttyS0", "nvme0n1", "nvme0n1p2", "enp130s0", "tun", "1-2"],
)
def test_a_printed_rule_gives_that_device_and_no_other(service, hardware, name):
    hardware.add(gadgets.serial_adapter(3, 2, "A.1", ids="10c4:ea70"))
    del service.environment["DEVHERD_CONFIG"]
    printed = service.cli("devices", name, "--rule").stdout
    service.config.write_text(printed)
    devices = service.cli_json("devices", "--config", service.config)["devices"]
    assert [each["name"] for each in devices if each["resources"]] == [name]
    assert "ttyUSB" not in str(yaml.safe_load(printed)["resources"][0]["match"])


def test_a_miss_shows_the_nearest_devices_with_wanted_and_found_side_by_side(service, hardware):
    done = service.configure(resources=[ZIGBEE]).cli("explain", "zigbee")
    assert done.returncode == 1
    assert "example.com/zigbee: nothing matches" in done.stdout
    assert re.search(
        r"ttyUSB0 does not match.*\n.*\n.*\n +usb +10c4:ea60 +10c4:ea70 +no\n", done.stdout
    )
    misses = service.cli_json("explain", "zigbee")["misses"]
    assert [miss["device"]["name"] for miss in misses[:2]] == ["ttyUSB0", "ttyUSB1"]
    (miss,) = service.cli_json("explain", "/dev/ttyUSB1")["misses"]
    assert miss["conditions"][1] == {
        "key": "usb",
        "wanted": "10c4:ea60",
        "found": "1a86:7523",
        "holds": False,
    }


def test_misses_are_explained_in_the_borrowed_dialects_and_for_paths(service, hardware, sticks):
    sticks.plug("modem0")
    service.configure(
        partitions=[{"matcher": "^date_(.*)"}],
        devices=[{"name": "sdr", "groups": [{"usb": [{"vendor": "1a86", "product": "7522"}]}]}],
        resources=[sticks.rule("modme"), {"name": "lost", "match": {"path": "/dev/nowhere/*"}}],
    )

    def nearest(name):
        return service.cli_json("explain", name)["misses"][0]["conditions"][-1]["found"]

    assert nearest("part-1") == "data_1"
    assert nearest("sdr") == "1a86:7523"
    assert nearest("modme") == f"{sticks.folder}/modem0"
    assert "note: there is no directory /dev/nowhere" in service.cli("explain", "lost").stdout


def test_a_device_that_matches_and_is_left_out_says_why(service, hardware):
    ttys = {"subsystem": "tty", "name": "ttyUSB.*"}
    first = {"name": "first", "match": ttys, "exclude": {"usb": "1a86:.*"}}
    service.configure(resources=[first, {"name": "second", "match": ttys}])
    assert "ttyUSB1 matches resources 'first', but: excluded by usb: 1a86:.*" in (
        service.cli("explain", "first").stdout
    )
    assert "but: 'ttyUSB-A.1' of example.com/first has this hardware" in (
        service.cli("explain", "second").stdout
    )


def test_a_unit_of_the_service_shows_health_since_answer_and_holder(service, kubelet, sticks):
    device_id = sticks.plug("tty0")
    service.configure(resources=[sticks.rule("tty", containerPath="/dev/modem")]).start()
    kubelet.wait_for_list(resource("tty"), [device_id])
    kubelet.admit("web", resource("tty"))
    done = service.cli("explain", f"{sticks.folder}/tty0")
    assert done.returncode == 0
    assert re.search(rf"{device_id}: Healthy since 20\d\d-.*Z\n", done.stdout)
    assert f"held by: default/web\n    node: {sticks.folder}/tty0 at /dev/modem (rw)" in done.stdout
    assert "variable: EXAMPLE_COM_TTY_PATHS=/dev/modem" in done.stdout
    sticks.unplug("tty0")
    kubelet.wait_for_list(resource("tty"), unhealthy=[device_id])
    done = service.cli("explain", "tty")
    assert done.returncode == 1
    assert re.search("Unhealthy since .*: the device is gone", done.stdout)
    assert service.cli("explain", "no-such-thing").returncode == 2


def test_status_names_rules_that_match_nothing_and_can_be_watched(service, kubelet, sticks):
    service.configure(resources=[sticks.rule("tty")], partitions=[{"matcher": "^nothing_(.*)"}])
    command = [DEVHERD, "status", "--watch", "--json"]
    with subprocess.Popen(command, env=service.environment, stdout=subprocess.PIPE) as watch:
        try:
            states = map(json.loads, watch.stdout)
            assert "not running" in next(states)["problems"][0]
            service.start()
            assert (
                len(next(each for each in states if each["ready"])["rules_matching_nothing"]) == 2
            )
            hint = "matches nothing: partitions '^nothing_(.*)'; see `devherd explain 'example.com/"
            assert hint in service.cli("status").stdout
            assert service.cli("explain", "example.com/part-{label}").returncode == 1
            sticks.plug("tty0")
            state = next(each for each in states if each["resources"][0]["healthy"])
            assert len(state["rules_matching_nothing"]) == 1
        finally:
            watch.kill()
