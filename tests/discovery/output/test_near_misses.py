"""What `check` and `explain` say of a rule that all but matches."""

from tests.rigs import boards, gadgets
from tests.rigs.gadgets import described

SLIPS = {
    "glob": ({"label": "data_?"}, "label 'data_1', not 'data_?': this key is a regular expr"),
    "pattern": ({"path": "/dev/nvme0n1p."}, "this key is a glob"),
    "case": (
        {"subsystem": "TTY", "serial": "ab1"},
        "serial 'AB1', not 'ab1': they differ in upper",
    ),
    "path-case": ({"path": "/dev/ttyusb*"}, "they differ in upper and lower case"),
    "padding": ({"label": "data_1 "}, "they differ in spaces at the ends"),
    "stem": ({"name": "ttyUSB"}, "must match the whole value"),
    "npu": ({"pci": "1e60:2864"}, "match its 'path', such as /dev/hailo0"),
    "bt": ({"subsystem": "bluetooth"}, "hci0: it has no device node, and none below it"),
    "parent": ({"subsystem": "usb-serial"}, "match one below it: /dev/ttyUSB0"),
    "nic": ({"pci": "8086:10d3"}, "add 'subsystem: net'"),
}


def test_each_slip_is_named_and_an_absent_device_is_none(service, testbed):
    for recording in ("nvme-gpt", "nic-e1000e"):
        testbed.load(recording)
    npu = {"vendor": "0x1e60", "device": "0x2864"}
    testbed.add(
        [
            *gadgets.serial_adapter(1, 0, "AB1"),
            described(f"{gadgets.ROOT_HUB}/1-1/1-1:1.0/bluetooth/hci0", "bluetooth"),
            described("/devices/pci0000:00/0000:00:09.0", "pci", driver="hailo", **npu),
            described("/devices/virtual/hailo/hailo0", "hailo", node=("hailo0", "234:0")),
        ]
    )
    rules = [{"name": name, "match": match} for name, (match, _) in SLIPS.items()]
    rules.append({"name": "absent", "match": {"subsystem": "tty", "serial": "AB"}})
    checked = service.configure(resources=rules, partitions=[{"matcher": "^DATA"}]).cli_json(
        "check"
    )
    said = {each.partition(": ")[0].partition("/")[2]: each for each in checked["warnings"]}
    for name, (_, words) in SLIPS.items():
        assert words in said[name]
    assert "upper and lower case" in said["part-{label}"]
    assert "absent" not in said
    assert len(checked["rules_matching_nothing"]) == len(rules) + 1
    explained = service.cli_json("explain", "npu")
    assert "no device node" in explained["misses"][0]["reason"]
    assert said["npu"] in explained["notes"]


def test_strict_fails_on_a_warning_or_a_rule_that_matches_nothing(service, testbed):
    testbed.load("misc-nodes")
    fuse = {"name": "fuse", "match": {"path": "/dev/fuse"}}
    absent = {"name": "absent", "groups": [{"paths": [{"path": "/dev/absent"}]}]}
    assert service.configure(resources=[fuse]).cli("check", "--strict").returncode == 0
    done = service.configure(resources=[fuse], devices=[absent]).cli("check", "--strict")
    assert (done.returncode, "matches nothing: devices 'absent'" in done.stdout) == (1, True)
    service.configure(resources=[{**fuse, "shares": None}])
    assert service.cli("check", "--strict").returncode == 1


def test_a_padded_serial_a_label_and_no_matcher_give_their_units(service, testbed):
    testbed.add(gadgets.usb_device(5, "0764:0501", "UPS1  "))
    testbed.add(boards.sata_disk(1, "sdb", labels=("one", "two")))
    ups = {"vendor": "0764", "product": "0501", "serial": "UPS1  "}
    checked = service.configure(
        devices=[{"name": "ups", "groups": [{"usb": [ups]}]}],
        partitions=[{"domain": "", "allowOverlap": True}],
        resources=[{"name": "second", "match": {"label": "two"}}],
    ).cli_json("check")
    units = {each["name"].partition("/")[2]: len(each["units"]) for each in checked["resources"]}
    assert units == {"ups": 1, "part-one": 1, "part-two": 1, "second": 1}


def test_only_a_wwid_that_singles_out_a_network_volume_asks_for_it(check, testbed):
    testbed.add(boards.iscsi_path(7, "sdg", "naa.6002"))
    rules = (
        {"name": name, "match": {"subsystem": "block", "wwid": wwid}, "allowOverlap": True}
        for name, wwid in {"exact": r"naa\.6002", "broad": r"naa\..*"}.items()
    )
    units, _ = check(*rules)
    assert "does not ask for" not in str(units["exact"][0]["reason"])
    assert "does not ask for" in units["broad"][0]["reason"]
