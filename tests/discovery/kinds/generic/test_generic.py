"""generic-device-plugin's devices, flags, variables and metrics."""

import hashlib
import json

import pytest

from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

FUSE = "name: fuse\ngroups:\n  - count: 2\n    paths:\n      - path: /dev/fuse\n"
ZERO = {"name": "zero", "groups": [{"paths": [{"path": "/dev/zero"}]}]}
FTDI = {"name": "ftdi", "groups": [{"usb": [{"vendor": "0403", "product": "6001"}]}]}


def sha1(*parts):
    return hashlib.sha1("".join(map(str, parts)).encode()).hexdigest()


def units_of(service, *groups):
    service.configure(devices=[{"name": "it", "groups": groups}])
    return service.cli_json("check")["resources"][0]["units"]


def files(folder, *names):
    for name in names:
        (folder / name).touch()


def test_the_ids_are_those_of_the_old_plugin(service, testbed):
    testbed.load("misc-nodes")
    testbed.load("usb-serial", replacing={"bus/usb/001/003": "bus/usb/003/014"})
    checked = service.configure().cli_json("check", "--device", FUSE, "--device", json.dumps(FTDI))
    ftdi, fuse = (each["units"][0] for each in checked["resources"])
    assert fuse["ids"] == [
        "a68db766f638034740111848aafee2d2dcd6b642",
        "e599ef874758d327fa12ad6d44bcd43b1af19dfb",
    ]
    assert fuse["nodes"] == [
        {"host_path": "/dev/fuse", "container_path": "/dev/fuse", "permissions": "mrw"}
    ]
    assert (fuse["env"], fuse["numa_node"]) == ({}, None)
    assert ftdi["ids"] == ["b2ec54a5efda0370096e2d20258d35c2319b5634"]
    path = "/dev/bus/usb/003/014"
    assert ftdi["nodes"] == [{"host_path": path, "container_path": path, "permissions": "rw"}]


@pytest.mark.parametrize(
    ("paths", "units"),
    [
        ([{"path": "a*"}], ["a10", "a2", "aB"]),
        ([{"path": "a*"}, {"path": "b*"}], ["a10 b1", "a2 b2"]),
        ([{"path": "c", "limit": 10}, {"path": "a[^B]*"}], ["c a10", "c a2"]),
        ([{"path": "a*"}, {"path": "b?", "limit": 2}], ["a10 b1", "a2 b2", "aB b1"]),
        ([{"path": "c", "limit": 2}, {"path": "a*"}], ["c a10", "c a2"]),
        ([{"path": "c"}, {"path": "none"}], []),
        ([{"path": "none", "optional": True}, {"path": "./x/../c"}], ["c"]),
        ([{"path": "none", "optional": True}], []),
    ],
)
def test_path_groups(service, folder, paths, units):
    files(folder, "a2", "aB", "a10", "b1", "b2", "c")
    specs = [{**spec, "path": f"{folder}/{spec['path']}"} for spec in paths]
    found = {
        unit["ids"][0]: [node["host_path"] for node in unit["nodes"]]
        for unit in units_of(service, {"paths": specs})
    }
    wanted = [[f"{folder}/{name}" for name in unit.split()] for unit in units]
    assert found == {sha1(0, *each): each for each in wanted}


def test_mounts_directories_links_and_mount_paths(service, folder):
    (folder / "snd").mkdir()
    (folder / "by-id").symlink_to("/dev/null")
    (unit,) = units_of(
        service,
        {
            "paths": [
                {"path": f"{folder}/snd", "mountPath": "/dev/snd", "permissions": "rw"},
                {"path": f" {folder}/by-id ", "mountPath": "/dev/serial/"},
                {"path": f"{folder}/snd/", "type": "Mount", "readOnly": True, "mountPath": "/m"},
            ]
        },
    )
    assert [tuple(node.values()) for node in unit["nodes"]] == [
        (f"{folder}/snd", "/dev/snd", "rw"),
        (f"{folder}/by-id", "/dev/serial/by-id", "mrw"),
    ]
    assert [tuple(mount.values()) for mount in unit["mounts"]] == [(f"{folder}/snd", "/m", True)]
    assert unit["ids"] == [sha1(0, folder / "snd", folder / "by-id", folder / "snd")]


def test_groups_that_overlap_give_each_id_once(service):
    zero = [{"path": "/dev/zero"}]
    units = units_of(service, {"paths": zero, "count": 3}, {"paths": zero, "count": 2})
    ids = sorted(each for unit in units for each in unit["ids"] if unit["healthy"])
    assert ids == sorted(sha1(copy, "/dev/zero") for copy in range(3))


def test_paths_are_followed_by_event_before_their_directory_exists(service, kubelet, folder):
    link, name = folder / "serial/by-id/usb-stick", resource("it")
    groups = [{"paths": [{"path": f"{folder}/serial/by-id/usb-*"}]}]
    service.configure(devices=[{"name": "it", "groups": groups}]).start()
    kubelet.wait_for_list(name)
    link.parent.mkdir(parents=True)
    files(folder, "tty0")
    link.symlink_to("../../tty0")
    kubelet.wait_for_list(name, [sha1(0, link)])

    link.with_name("new").symlink_to("../../later/tty1")
    link.with_name("new").replace(link)
    kubelet.wait_for_list(name, unhealthy=[sha1(0, link)])
    (folder / "later").mkdir()
    files(folder, "later/tty1")
    kubelet.wait_for_list(name, [sha1(0, link)])

    (folder / "serial").rename(folder / "elsewhere")
    kubelet.wait_for_list(name, unhealthy=[sha1(0, link)])


def test_an_id_stays_when_an_optional_path_comes_or_goes(service, kubelet, folder):
    files(folder, "sda")
    paths = [{"path": f"{folder}/{name}", "optional": True} for name in ("sda", "sdb")]
    service.configure(devices=[{"name": "it", "groups": [{"paths": paths}]}]).start()
    connection = kubelet.wait_for_list(resource("it"), [sha1(0, folder / "sda")])
    files(folder, "sdb")
    service.wait_for_log(host_paths=f"{folder}/sda,{folder}/sdb")
    (folder / "sda").unlink()
    service.wait_for_log(host_paths=f"{folder}/sdb")
    assert service.cli("restart", "discovery").returncode == 0
    service.wait_until_ready()
    assert [d.host_path for d in kubelet.admit("pod", resource("it")).answer.devices] == [
        f"{folder}/sdb"
    ]
    assert len(connection.lists) == 1


def test_a_usb_id_stays_through_a_replug_and_passes_to_no_other_unit(service, kubelet, testbed):
    testbed.load("usb-serial")
    groups = [
        {"usb": [{"vendor": "403", "product": "0x6001", "serial": s}]} for s in ("SER0001", "B")
    ]
    service.configure(devices=[{"name": "ftdi", "groups": groups}]).start()
    device_id = sha1("0/dev/bus/usb/001/003")
    kubelet.wait_for_list(resource("ftdi"), [device_id])
    testbed.remove(testbed.syspath("1-1.1"))
    kubelet.wait_for_list(resource("ftdi"), unhealthy=[device_id])
    testbed.load(
        "usb-serial",
        replacing={"001/003": "001/009", "189:2": "189:8", "USB0": "USB1", "188:0": "188:1"},
    )
    kubelet.wait_for_list(resource("ftdi"), [device_id])
    pod = kubelet.admit("pod", resource("ftdi"))
    assert pod.answer.devices[0].host_path == "/dev/bus/usb/001/009"

    testbed.load(
        "usb-serial",
        replacing={"1-1.1": "1-1.2", "SER0001": "B", "188:0": "188:2", "189:2": "189:4"},
    )
    wait_until(lambda: len(kubelet.manager.healthy(resource("ftdi"))) == 2, "a second ID")
    other = kubelet.admit("other", resource("ftdi"))
    assert other.answer.devices[0].host_path == "/dev/bus/usb/001/003"


def write_checkpoint(kubelet, registered):
    data = {"Data": {"PodDeviceEntries": None, "RegisteredDevices": registered}}
    (kubelet.plugin_directory / "kubelet_internal_checkpoint").write_text(json.dumps(data))


def test_identical_usb_devices_keep_whichever_id_the_old_plugin_chose(service, kubelet, testbed):
    testbed.load("usb-serial")
    twin = {
        "1-1.1": "1-1.2",
        "001/003": "001/004",
        "189:2": "189:3",
        "USB0": "USB1",
        "188:0": "188:1",
    }
    testbed.load("usb-serial", replacing=twin)
    paths = ["/dev/bus/usb/001/003", "/dev/bus/usb/001/004"]
    assert units_of(service, *FTDI["groups"])[0]["ids"] == [sha1(0, *paths)]
    write_checkpoint(kubelet, {resource("it"): [sha1(0, *reversed(paths))]})
    assert units_of(service, *FTDI["groups"])[0]["ids"] == [sha1(0, *reversed(paths))]


@pytest.mark.parametrize(
    ("known", "domain", "reason"),
    [
        ({}, "devic.es", "it is the default"),
        ({"squat.ai/zero": []}, "squat.ai", "the kubelet knows these resources under it"),
        ({"squat.ai/other": [], "devices.kubevirt.io/zero": []}, "devic.es", "it is the default"),
    ],
)
def test_without_a_domain_the_one_that_the_kubelet_knows_is_kept(
    service, kubelet, known, domain, reason
):
    write_checkpoint(kubelet, known)
    del service.environment["DEVHERD_CONFIG"]
    # As its manifests do: options, and no command.
    service.start("--device", json.dumps(ZERO), wrapper=["sh", "-c", 'shift; exec "$0" "$@"'])
    kubelet.wait_for_list(f"{domain}/zero", [sha1("0/dev/zero")])
    service.wait_for_log(message="no domain is given", domain=domain, reason=reason)


def test_a_flag_beats_a_variable_which_beats_the_file(service, kubelet, folder):
    service.config.write_text(json.dumps({"Domain": "file.example", "DEVICES": [ZERO]}))

    def offered(*arguments):
        return [each["name"] for each in service.cli_json("check", *arguments)["resources"]]

    assert offered() == ["file.example/zero"]
    service.environment["DOMAIN"] = "neonvm"
    assert offered() == ["neonvm/zero"]
    assert offered("--domain=flag.example", "--device", FUSE) == ["flag.example/fuse"]

    for option in ("PLUGIN_DIRECTORY", "LISTEN", "CONFIG"):
        del service.environment[f"DEVHERD_{option}"]
    in_file = {"plugin-directory": str(kubelet.plugin_directory), "listen": "127.0.0.1:1"}
    (folder / "config.yaml").write_text(
        json.dumps({"devices": [ZERO], "log-level": "none", **in_file})
    )
    service.environment |= {"LISTEN": "127.0.0.1:0", "LOG_LEVEL": "error"}
    service.start("--log-level", "all", cwd=folder)
    kubelet.wait_for_list("neonvm/zero", [sha1("0/dev/zero")])
    assert service.http("/health")[0] == 200
    service.wait_for_log(listen="127.0.0.1:0")
    assert service.logs(level="debug")


def test_its_three_metrics(service, kubelet):
    device = {"name": "zero", "groups": [{"count": 3, "paths": [{"path": "/dev/zero"}]}]}
    service.configure(devices=[device]).start().wait_until_ready()
    connection = kubelet.manager.connection(resource("zero"))
    kubelet.admit("pod", resource("zero"))
    kubelet.restart()
    kubelet.wait_for_new_connection(connection)

    def values():
        names = ("devices", "allocations_total", "restarts_total")
        return [
            service.metric(f"generic_device_plugin_{n}", resource=resource("zero")) for n in names
        ]

    wait_until(lambda: values() == [3, 1, 1], lambda: f"the metrics; they are {values()}")


def test_a_bad_flag_is_named_by_its_number(service):
    done = service.configure().cli("check", "--device", FUSE, "--device", FUSE.replace("2", "two"))
    assert done.returncode == 2
    assert "--device #2:3:12: devices[1].groups[0].count is 'two'" in done.stderr
