"""smarter-device-manager's resources, on recorded hardware and through the whole tree."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from devherd.demo.kubelet import Rejected
from discovery.rules.ruleset import RuleSet
from tests.devherd.test_read_only_root import container
from tests.discovery.config.test_loading import load
from tests.rigs import gadgets
from tests.rigs.foreign import ForeignPlugin
from tests.rigs.waiting import wait_until


def smarter(name):
    return f"smarter-devices/{name}"


def entries(*pairs):
    return [{"devicematch": pattern, "nummaxdevices": count} for pattern, count in pairs]


def as_its_file(service, *pairs):
    service.config.write_text(json.dumps(entries(*pairs)))
    return service


def units_of(checked):
    return {each["name"].partition("/")[2]: each["units"][0] for each in checked["resources"]}


def test_names_ids_and_nodes_are_those_of_the_old_plugin(service, testbed):
    testbed.load("misc-nodes")
    testbed.add(gadgets.serial_adapter(1, 0) + gadgets.sound_card(2, 0))
    (testbed.root / "dev/vhost:net").symlink_to("vhost-net")
    (testbed.root / "sys/devices/gpu.0").mkdir()
    pairs = [("^(fuse|kvm|vhost.net)", 3), ("tun$", 1), ("^snd$", 1), ("by-id/usb-|^ttyUSB", 1)]
    later = [("^fuse$", 2), ("kvm|vhost-", 0), ("nvidia-gpu", 2)]
    checked = as_its_file(service, *pairs, *later).cli_json("check")
    units = units_of(checked)
    gpu = units.pop("nvidia-gpu0")
    assert (gpu["ids"], gpu["nodes"]) == (["0", "1"], [])
    assert gpu["env"] == {"NVIDIA_VISIBLE_DEVICES": "0"}
    (link,) = (f"serial/by-id/{each.name}" for each in testbed.root.glob("dev/serial/by-id/*"))
    wanted = {
        "fuse": ("fuse", "01"),
        "net_tun": ("net/tun", "0"),
        "snd": ("snd", "0"),
        "ttyUSB0": ("ttyUSB0", "0"),
        "vhost_net": ("vhost:net", "012"),
        link.replace("/", "_"): (link, "0"),
    }
    assert units.keys() == wanted.keys()
    for name, (path, ids) in wanted.items():
        node = {"host_path": f"/dev/{path}", "container_path": f"/dev/{path}", "permissions": "rw"}
        unit = units[name]
        assert (unit["ids"], unit["nodes"], unit["env"]) == (list(ids), [node], {})
        assert unit["healthy"]
    assert any("two pods can get one device" in each for each in checked["warnings"])


def test_a_name_that_is_invalid_or_ambiguous_is_not_offered(service, testbed):
    testbed.load("misc-nodes")
    for link, target in {"net_tun": "kvm", ".fuse": "fuse", "fuse" * 16: "fuse"}.items():
        (testbed.root / "dev" / link).symlink_to(target)
    checked = as_its_file(service, ("tun$|.fuse", 1)).cli_json("check")
    assert {name: unit["reason"] for name, unit in units_of(checked).items()} == {
        "net_tun": "/dev/kvm, /dev/net/tun all have this ID"
    }
    assert sum("gives no valid resource name" in each for each in checked["warnings"]) == 2


def test_each_resource_is_its_own_entrys():
    pairs = [("^tty", 1), ("^ttyS[0-9]$", 1), ("^net/tun$", 1), ("nvidia-gpu", 1), ("^kvm$", 0)]
    rules = RuleSet.of(load(json.dumps(entries(*pairs))).config).rules
    owners = {"ttyUSB0": [0], "ttyS0": [1], "net_tun": [2], "nvidia-gpu0": [3], "kvm": []}
    for name, positions in owners.items():
        assert [n for n, rule in enumerate(rules) if rule.covers(smarter(name))] == positions
    assert not rules[0].covers("example.com/tty")
    families = ["tty*", "ttyS*", "net_tun", "nvidia-gpu*", "kvm"]
    assert [rule.families for rule in rules] == [[smarter(each)] for each in families]


def test_an_entry_for_some_nodes_overrides_nothing_on_the_others():
    everywhere, on_some = entries(("^fuse$", 1), ("fuse", 0))
    config = load(json.dumps([everywhere, on_some | {"nodeSelector": {"a": "b"}}])).config
    assert RuleSet.of(config).rules[0].covers(smarter("fuse"))


def test_check_says_what_a_pattern_just_misses(service, testbed):
    testbed.load("misc-nodes")
    testbed.load("usb-serial")
    advice = {
        "^tun$": "write its directory too",
        "^net_tun$": "not the resource's name",
        "^ttyUSB$": "put [0-9]* before the $",
        "^ttyUSB*$": "write .* for any text",
        "^ttyusb0$": "upper and lower case",
        "/dev/kvm": "leave out /dev/",
    }
    checked = as_its_file(service, *((each, 1) for each in (*advice, "^hci[0-9]*$"))).cli_json(
        "check"
    )
    near = [each for each in checked["warnings"] if "a near miss" in each]
    assert len(near) == len(advice) == len(checked["rules_matching_nothing"]) - 1
    for pattern, text in advice.items():
        assert any(f"not '{pattern}'" in each and text in each for each in near)


def test_a_new_node_is_a_new_resource_and_a_removed_one_is_unhealthy(service, kubelet, testbed):
    first, second = smarter("ttyUSB0"), smarter("ttyUSB1")
    service.configure(smarterDevices=entries(("^ttyUSB[0-9]*$", 1))).start().wait_until_ready()
    testbed.add(gadgets.serial_adapter(1, 0))
    kubelet.wait_for_list(first, ["0"])
    assert kubelet.admit("pod", first).answer.devices[0].host_path == "/dev/ttyUSB0"
    assert service.cli_json("explain", "/dev/ttyUSB0")["resources"][0]["name"] == first
    assert service.cli_json("explain", second)["misses"][0]["reason"] == f"it gives {first}"
    testbed.remove(testbed.syspath("1-1"))
    kubelet.wait_for_list(first, unhealthy=["0"])

    # Another stick takes the name, and ours comes back under the next.
    testbed.add(gadgets.serial_adapter(2, 0, "B2") + gadgets.serial_adapter(1, 1))
    kubelet.wait_for_list(second, unhealthy=["0"])
    with pytest.raises(Rejected):
        kubelet.start_container("pod")
    kubelet.delete_pod("pod")
    kubelet.wait_for_list(first, ["0"])
    kubelet.wait_for_list(second, ["0"])


class OldPlugin(ForeignPlugin):
    def Allocate(self, request, context):
        answer = super().Allocate(request, context)
        for each in answer.container_responses:
            each.Clear()
            each.devices.add(host_path="/dev/zero", container_path="/dev/zero", permissions="rw")
        return answer


def test_it_takes_over_in_the_old_plugins_container(root, service, kubelet):
    """That has no capabilities, and none of the mounts that devherd's chart adds."""
    zero, late = smarter("zero"), Path("/dev/made/later/node")
    old = OldPlugin(kubelet.plugin_directory, zero, ["0", "1"]).register()
    try:
        kubelet.wait_for_list(zero, ["0", "1"])
        kubelet.admit("pod", zero)
        for count, differences in ((3, ["1 ID would be new: 2"]), (2, [])):
            as_its_file(service, ("^zero$", count), ("later/", 1))
            (compared,) = service.cli_json("check", "--against-kubelet")["against_kubelet"]
            assert compared["differences"] == differences
    finally:
        old.close()
    wait_until(lambda: kubelet.devices(zero) is None, "the old plugin to go")
    del service.environment["DEVHERD_STATE_DIR"]
    service.environment |= dict.fromkeys(("DEVHERD_RUNTIME_DIR", "TMPDIR"), "/run/devherd")
    no_capabilities = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
    service.start(wrapper=[*container(kubelet, has_shm=True), *no_capabilities])
    kubelet.wait_for_list(zero, ["0", "1"])
    assert kubelet.start_container("pod").devices[0].host_path == "/dev/zero"

    late.parent.mkdir(parents=True)  # No uevent tells of these.
    try:
        late.with_name("file").touch()
        os.mknod(late, stat.S_IFCHR, os.makedev(1, 7))
        kubelet.wait_for_list(smarter("made_later_node"), ["0"])
    finally:
        shutil.rmtree("/dev/made")
    kubelet.wait_for_list(smarter("made_later_node"), unhealthy=["0"])
    assert kubelet.devices(smarter("made_later_file")) is None
