"""Looking only at what has changed gives what looking at everything would."""

from dataclasses import replace
from enum import Enum

from hypothesis import given, settings
from hypothesis import strategies as st

from discovery.catalog.deciding import decide
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory, Unsettled
from discovery.hardware.devices import Device, FileKind, PathMatch
from discovery.hardware.footprints import Footprint
from discovery.hardware.view import Hardware
from discovery.rules.rule import Rule
from discovery.rules.unit import Unit
from tests.discovery.made_devices import FORGET_AFTER, Node, disk, match_of, partition, rules_of

BLOCK = {"subsystem": "block"}
DB = {**BLOCK, "properties": {"ID_PART_ENTRY_NAME": "db_.*"}}
# They overlap in every way: on a node, above and below each other, and in container paths.
NATIVE = [
    {"name": "disks", "match": [{**BLOCK, "devtype": "disk"}], "containerPath": "/dev/it"},
    {"name": "second", "match": [{**BLOCK, "name": "sd.2"}], "containerPath": "/dev/it"},
    {"name": "all-but-db", "match": [BLOCK], "exclude": [DB], "expect": 2},
    {"name": "as-{label}", "match": [DB], "api": "dra"},
    {"name": "any", "match": [BLOCK]},
    {"name": "by-path", "match": [{"path": "/dev/sda1"}], "shares": 2},
    {"name": "by-glob", "match": [{"path": "/dev/sd*"}, {"path": "/dev/sda1"}]},
    {"name": "by-both", "match": [{"path": "/dev/sda"}, DB]},
    {"name": "whole", "match": [BLOCK], "unit": "hardware"},
    {"name": "whole-by-glob", "match": [{"path": "/dev/sd?[12]"}], "unit": "hardware"},
]
BORROWED = {
    "partitions": [{"matcher": "db_(a)"}, {"matcher": "_(a|b)"}],
    "batchPartitions": [{"name": "batch", "matcher": "db_b", "count": 2}],
    "devices": [{"name": "node", "groups": [{"paths": [{"path": "/dev/sdb1"}]}]}],
}

configs = st.builds(
    lambda native, keys: {"resources": native, **{key: BORROWED[key] for key in keys}},
    st.lists(st.sampled_from(NATIVE), min_size=1, unique_by=id),
    st.sets(st.sampled_from(sorted(BORROWED))),
)
disk_names = st.sampled_from(["sda", "sdb"])
devices = st.builds(disk, disk_names) | st.builds(
    partition,
    disk_names,
    st.integers(1, 2),
    st.sampled_from(["db_a", "db_b", "other"]),
    st.sampled_from(["one", "two", "three"]),
)
# At one port and with no serial, they are one disk under several names.
devices |= st.builds(
    lambda name, port: replace(disk(name), port=port),
    st.sampled_from(["sda", "sd9", "sd10"]),
    st.sampled_from(["usb-1", "usb-2"]),
)
devices |= st.builds(
    lambda device, bus: replace(device, hardware_path=f"/sys/devices/{bus}"),
    devices,
    st.sampled_from(["1-1", "1-2"]),
)
# What comes, what goes, the time that passes, and what the kubelet says if it is asked.
steps = st.tuples(
    st.lists(devices, max_size=3),
    st.lists(devices, max_size=2),
    st.sampled_from([0, 0, 0.3, 1.5, FORGET_AFTER]),
    st.sampled_from(["not asked", "not asked", "unknown", "all is held", "all is free"]),
)


def summary(findings):
    def plain(candidate):
        return candidate.resource, candidate.rule.label, candidate.unit

    return (
        {name: list(map(plain, each)) for name, each in findings.candidates.items()},
        [(plain(loser), plain(owner)) for loser, owner in findings.review.overruled],
        [rule.label for rule in findings.review.idle_rules],
        findings.review.notices,
        findings.polled,
    )


def holders_of(node, answer):
    if answer in ("not asked", "unknown"):
        return node.holders if answer == "not asked" else None
    held = {
        name: {each: {"pod"} for unit in listing.units for each in unit.ids}
        for name, listing in node.decision.listings.items()
    }
    return Holders(node.now, held if answer == "all is held" else {})


def history_of(config, history):
    node = Node(config)
    yield node
    for plugged, unplugged, seconds, answer in history:
        node.now += seconds
        node.holders = holders_of(node, answer)
        node.change(plugged=plugged, unplugged=unplugged)
        yield node


@given(configs, st.lists(steps, max_size=12))
@settings(max_examples=100, deadline=None)
def test_findings_are_those_of_a_fresh_start(config, history):
    for node in history_of(config, history):
        findings = node.rules.findings
        assert summary(findings) == summary(rules_of(config).evaluate(node.hardware))


@given(configs, st.lists(steps, max_size=12))
@settings(max_examples=100, deadline=None)
def test_groups_give_what_a_rule_gives_when_it_is_shown_all_its_devices(config, history):
    for node in history_of(config, history):
        ungrouped = rules_of(config, lambda rule: replace(rule, group_of=lambda _: ""))
        assert summary(node.rules.findings) == summary(ungrouped.evaluate(node.hardware))


@given(configs, st.lists(steps, max_size=20))
@settings(max_examples=100, deadline=None)
def test_listings_are_those_of_a_catalog_that_judges_everything_each_time(config, history):
    memory = Memory()
    for node in history_of(config, history):
        found, holders = node.rules.findings, node.holders
        # With every listing due, none is reused.
        memory = memory.draft()
        memory.last.unsettled = dict.fromkeys(memory.resources, Unsettled(0, False))
        thorough = decide(found, memory, holders, node.now, forget_after=FORGET_AFTER)
        assert node.decision == thorough
        memory = thorough.memory


@given(configs, st.lists(steps, max_size=12))
@settings(max_examples=50, deadline=None)
def test_a_decision_changes_no_earlier_memory(config, history):
    kept = []
    for node in history_of(config, history):
        kept.append((node.decision.memory, in_full(node.decision.memory)))
    assert [in_full(memory) for memory, _ in kept] == [then for _, then in kept]


def in_full(value):
    """All that can be reached from it, but for its rules and what a property has cached."""
    if isinstance(value, dict):
        return [(key, in_full(each)) for key, each in value.items()]
    if isinstance(value, list | tuple | set):
        return list(map(in_full, value))
    if isinstance(value, Rule | Unit | Footprint | Enum) or not hasattr(value, "__dict__"):
        return value
    return in_full(vars(value))


def test_a_node_in_a_matched_directory_is_in_its_hardwares_unit_once():
    nodes = [replace(partition("sda", n, "db_a"), hardware_path="/sys/1-1") for n in (1, 2)]
    directory = PathMatch("/dev/d", "/dev/d", FileKind.DIRECTORY, contents=(match_of(nodes[0]),))
    hardware = Hardware({each.syspath: each for each in nodes}, {"/dev/d": (directory,)})
    config = {"resources": [{"name": "it", "match": [{"path": "/dev/d"}, DB], "unit": "hardware"}]}
    (candidates,) = rules_of(config).evaluate(hardware).candidates.values()
    assert [[node.container_path for node in each.unit.nodes] for each in candidates] == [
        ["/dev/d"],
        ["/dev/sda1", "/dev/sda2"],
    ]


def test_a_usb_set_that_is_left_to_virt_handler_keeps_its_partners():
    def stick(ids, port):
        node, name = f"/dev/bus/usb/001/00{port}", f"1-{port}"
        return Device(f"/sys/{name}", "usb", name, "usb_device", node=node, usb=ids, port=name)

    first, second = ({"vendor": "1111", "product": each} for each in ("000a", "000b"))
    sets = [
        {"resourceName": "a.b/theirs", "selectors": [first, second]},
        {"resourceName": "a.b/ours", "selectors": [second], "externalResourceProvider": True},
    ]
    node = Node({"permittedHostDevices": {"usb": sets}})
    sticks = [stick(f"1111:000{each}", port) for port, each in enumerate("abab", start=1)]
    node.change(plugged=sticks)
    node.change(unplugged=sticks[:1])
    assert [unit.name for unit in node.decision.listings["a.b/ours"].units] == ["1111:000b@1-2"]
