"""Which devices a rule takes, and what a pod gets of them."""

import pytest

from tests.discovery.config.test_loading import errors
from tests.rigs import gadgets
from tests.rigs.service import resource


def paths(units):
    return [[node["container_path"] for node in unit["nodes"]] for unit in units]


@pytest.mark.parametrize(
    ("match", "nodes"),
    [
        ({"subsystem": "tty", "usb": "0403:6001"}, "ttyUSB0"),
        ({"subsystem": "tty", "usb": "0x0403:0X6001|10C4:.*"}, "ttyUSB0 ttyUSB7"),
        ({"subsystem": "tty", "usb": "0409:.*"}, ""),  # Its hub.
        ({"subsystem": "tt"}, ""),
        ({"subsystem": "tt.", "driver": "cp210x"}, "ttyUSB7"),
        ({"name": r"ttyUSB\d", "serial": "SER0001"}, "ttyUSB0"),
        ({"subsystem": "tty", "port": "0000:00:14.0-usb-2"}, "ttyUSB7"),
        ({"link": "/dev/disk/by-partlabel/data_.*"}, "nvme0n1p1"),
        ({"subsystem": "block", "devtype": "disk", "pci": "1b36:0010"}, "nvme0n1"),
        (
            {"subsystem": "block", "properties": {"ID_PART_ENTRY_NUMBER": "2|3"}},
            "nvme0n1p2 nvme0n1p3",
        ),
        ({"devtype": "disk", "attributes": {"model": "QEMU NVMe Ctrl"}}, "nvme0n1"),
        ({"subsystem": "tty", "usb": "403:6001"}, "ttyUSB0"),
        ({"subsystem": "tty", "pci": "8086:.*"}, ""),  # Its USB controller.
        ({"path": "/dev/ttyUSB*", "usb": "10c4:ea60"}, "ttyUSB7"),
        (
            [{"name": "ttyUSB7"}, {"path": "/dev/ttyUSB7"}, {"name": "nvme0n1p2"}],
            "nvme0n1p2 ttyUSB7",
        ),
    ],
    ids=str,
)
def test_match(check, testbed, match, nodes):
    other_bus = {"usb1": "usb9", "/1-1": "/9-1", "usb/001": "usb/009", "189:": "190:"}
    testbed.load("usb-serial", replacing=other_bus)
    testbed.load("nvme-gpt")
    testbed.add(gadgets.serial_adapter(2, 7))
    units, _ = check({"name": "it", "match": match})
    assert sorted(paths(units["it"])) == [[f"/dev/{node}"] for node in nodes.split()]


def test_exclude_removes(check, testbed):
    for port in (1, 2, 3):
        testbed.add(gadgets.serial_adapter(port, port, f"S{port}"))
    exclude = [{"serial": "S1"}, {"path": "/dev/serial/by-path/*usb-0:3:*"}]
    units, _ = check({"name": "it", "match": {"subsystem": "tty"}, "exclude": exclude})
    assert paths(units["it"]) == [["/dev/ttyUSB2"]]


def test_a_usb_id_alone_gives_all_nodes_of_the_device_as_one_unit(check, testbed):
    testbed.add(gadgets.serial_adapter(1, 0))
    units, _ = check({"name": "it", "match": {"usb": "10c4:ea60"}})
    assert [unit["ids"] for unit in units["it"]] == [["usb-A1"]]
    assert paths(units["it"]) == [["/dev/bus/usb/001/002", "/dev/ttyUSB0"]]


def test_in_a_whole_device_the_container_path_is_for_the_tty(check, testbed):
    testbed.add(gadgets.serial_adapter(1, 0) + gadgets.serial_adapter(2, 1, "B", ids="1a86:7523"))
    match = [{"usb": "10c4:ea60"}, {"subsystem": "tty", "usb": "1a86:7523"}]
    units, _ = check({"name": "it", "match": match, "containerPath": "/dev/zigbee"})
    assert sorted(paths(units["it"])) == [["/dev/bus/usb/001/002", "/dev/zigbee"], ["/dev/zigbee"]]


def test_what_reaches_an_excluded_node_is_left_out_too(check, testbed):
    testbed.load("nvme-gpt")
    testbed.add(gadgets.serial_adapter(1, 0))
    match = [{"usb": "10c4:.*"}, {"subsystem": "block"}]
    units, _ = check({"name": "it", "match": match, "exclude": {"name": "ttyUSB0|.*p[123]"}})
    assert paths(units["it"]) == [["/dev/nvme0n1p4"]]


def test_the_first_rule_takes_the_device_and_what_overlaps_it(check, testbed):
    testbed.load("nvme-gpt")
    testbed.add(gadgets.serial_adapter(1, 0))
    units, _ = check(
        {"name": "first", "match": [{"name": "nvme0n1p2"}, {"subsystem": "tty"}]},
        {"name": "rest", "match": [{"subsystem": "block"}, {"subsystem": "usb|tty"}]},
        partitions=[{"matcher": "data_(1)"}],
    )
    assert sorted(paths(units["first"])) == [["/dev/nvme0n1p2"], ["/dev/ttyUSB0"]]
    assert paths(units["rest"]) == [["/dev/nvme0n1p3"], ["/dev/nvme0n1p4"]]
    units, _ = check({"name": "all", "match": {"subsystem": "block"}})
    assert paths(units["all"]) == [["/dev/nvme0n1"]]


def test_a_node_that_lies_beside_its_disk_goes_with_that_disk(check, testbed):
    testbed.load("scsi-gpt")
    testbed.load("nvme-multipath")
    testbed.add(gadgets.scsi_generic(testbed.syspath("0:0:0:0")))
    disks = {"name": "disks", "match": {"subsystem": "block", "devtype": "disk"}}
    raw = {"name": "raw", "match": {"subsystem": "scsi_generic|nvme"}}
    units, _ = check(disks, raw)
    assert (len(units["disks"]), units["raw"]) == (2, [])
    units, _ = check(raw, disks)
    assert (len(units["raw"]), units["disks"]) == (2, [])


def test_names_paths_and_variables_take_the_devices_values(check, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "A1") + gadgets.serial_adapter(2, 1, None))
    rule = {
        "name": "stick-{serial}",
        "match": {"subsystem": "tty"},
        "containerPath": "/dev/{vendor}/{product}/",
        "env": {"STICK_{serial}": "{{{name}}} at {port}", "MISSING": "{properties.NONE}"},
        "extraNodes": ["/dev/null", {"path": "/dev/none", "optional": True}],
        "mounts": [{"path": "/etc", "containerPath": "/host-etc"}],
        "permissions": "r",
    }
    units, warnings = check(rule)
    (unit,) = units.pop("stick-A1")
    assert not units
    assert [(n["container_path"], n["permissions"]) for n in unit["nodes"]] == [
        ("/dev/10c4/ea60/ttyUSB0", "r"),
        ("/dev/null", "r"),
    ]
    assert unit["mounts"] == [
        {"host_path": "/etc", "container_path": "/host-etc", "read_only": True}
    ]
    assert unit["env"] == {
        "EXAMPLE_COM_STICK_A1_PATHS": "/dev/10c4/ea60/ttyUSB0,/dev/null",
        "MISSING": "",
        "STICK_A1": "{ttyUSB0} at 0000:00:14.0-usb-1",
    }
    assert warnings == [
        "example.com/stick-{serial}: a device is left out: /dev/ttyUSB1 has no {serial}"
    ]


def test_a_serial_stays_text_in_paths_variables_and_ids(check, testbed):
    testbed.add(gadgets.serial_adapter(1, 0, "../../etc/x y=%s"))
    rule = {"name": "it", "match": {"subsystem": "tty"}, "containerPath": "/dev/s/{serial}"}
    units, _ = check({**rule, "env": {"S_{serial}": "{serial}"}})
    (unit,) = units["it"]
    assert paths([unit]) == [["/dev/s/_._.._etc_x_y=_s"]]
    assert unit["env"]["S_______ETC_X_Y__S"] == "../../etc/x y=%s"
    assert unit["ids"][0].startswith("ttyUSB-.._.._etc_x_y_s-")
    units, warnings = check({**rule, "name": "it-{serial}"})
    assert (units, len(warnings)) == ({}, 1)


def test_colliding_paths_and_variables_are_noted_and_no_warning(service, testbed):
    for port in (1, 2, 3):
        testbed.add(gadgets.serial_adapter(port, port, f"S{port}"))
    common = {"containerPath": "/dev/modem", "env": {"TTY": "{name}", "SAME": "1"}}
    rules = [
        {"name": "one", "match": {"subsystem": "tty", "serial": "S1"}, **common},
        {"name": "two", "match": {"subsystem": "tty"}, **common},
    ]
    checked = service.configure(resources=rules).cli_json("check")
    assert [each for each in checked["warnings"] if "udevd not found" not in each] == []
    assert [each.split(";")[0] for each in checked["notes"]] == [
        f"resources collide: example.com/one, example.com/two set {what}"
        for what in ("$TTY", "/dev/modem")
    ]
    checked = service.configure(resources=rules[1:]).cli_json("check")
    assert "finds them at /dev/modem, /dev/modem-2" in checked["notes"][0]
    assert "/dev/modem" not in str(checked["warnings"])


def test_numa_hints_are_for_all_units_or_none(check, testbed):
    rule = {"name": "gpu", "match": {"subsystem": "drm"}, "unit": "hardware"}
    testbed.add(gadgets.gpu("0000:00:02.0", "8086", 0, numa_node=1))
    assert [unit["numa_node"] for unit in check(rule)[0]["gpu"]] == [1]
    testbed.add(gadgets.gpu("0000:03:00.0", "1002", 1))
    assert [unit["numa_node"] for unit in check(rule)[0]["gpu"]] == [None, None]


@pytest.mark.parametrize(("placement", "devices"), [("spread", 2), ("pack", 1)])
def test_two_shares_are_spread_or_packed(service, kubelet, sticks, placement, devices):
    ids = [sticks.plug(name) for name in ("tty0", "tty1")]
    service.configure(resources=[sticks.rule("tty", shares=2, placement=placement)]).start()
    kubelet.wait_for_list(resource("tty"), [*ids, *(f"{each}#1" for each in ids)])
    assert len(kubelet.admit("pod", resource("tty"), count=2).answer.devices) == devices


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("match: {}", "this would match every device"),
        ("match: {subsystem: tty, serial: }", "resources[0].match.serial has no value"),
        ("match: {name: a}, exclude: [{properties: {ID_X: ~}, name: b}]", "ID_X has no value"),
        ("match: []", "give at least one entry"),
        ("match: {usb: 10c4}", "2:36: resources[0].match.usb is '10c4': write vendor:product"),
        ("match: [{name: a}, {nmae: b}]", "in resources[0].match[1]; did you mean 'name'?"),
        ("match: {name: 'tty*+'}", "not a regular expression"),
        ("match: {attributes: {../x: a}}", "name a file in the device's sysfs directory"),
        ("match: {name: a}, containerPath: '/dev/{seriall}'", "did you mean {serial}?"),
        ("match: {name: a}, containerPath: '/dev/{serial'", "a '{' stands alone"),
        ("match: {name: a}, containerPath: '{serial}'", "write an absolute path"),
        ("match: {name: a}, env: {1A: b}", "a variable's name has letters"),
        ("match: {name: a}, extraNodes: [kfd]", "write an absolute path"),
        ("match: {name: a}, unit: all", "write 'node', 'hardware', "),
        ("match: {name: a}, unit: usb-set, shares: 2", "settles what a pod gets; remove shares"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, said):
    (line,) = errors(f"domain: a.b\nresources: [{{name: a, {rule}}}]")
    assert said in line
