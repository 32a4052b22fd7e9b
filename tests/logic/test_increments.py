"""Looking only at what has changed gives what looking at everything would."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from discovery.catalog.catalog import Catalog
from discovery.catalog.entries import Memory
from discovery.catalog.holders import Holders
from tests.logic.made_devices import FORGET_AFTER, Pipeline, disk, partition, rules_of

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
        [(plain(loser), plain(owner)) for loser, owner in findings.overruled],
        [rule.label for rule in findings.idle_rules],
        findings.notices,
        findings.polled,
    )


def holders_of(pipeline, answer):
    if answer in ("not asked", "unknown"):
        return pipeline.holders if answer == "not asked" else None
    held = {
        name: {each: {"pod"} for unit in listing.units for each in unit.ids}
        for name, listing in pipeline.catalog.listings.items()
    }
    return Holders(pipeline.now, held if answer == "all is held" else {})


def history_of(config, history):
    pipeline = Pipeline(config)
    yield pipeline
    for plugged, unplugged, seconds, answer in history:
        pipeline.now += seconds
        pipeline.holders = holders_of(pipeline, answer)
        pipeline.change(plugged=plugged, unplugged=unplugged)
        yield pipeline


@given(configs, st.lists(steps, max_size=12))
@settings(max_examples=100, deadline=None)
def test_findings_are_those_of_a_fresh_start(config, history):
    for pipeline in history_of(config, history):
        findings = pipeline.rules.findings
        assert summary(findings) == summary(rules_of(config).evaluate(pipeline.hardware))


@given(configs, st.lists(steps, max_size=12))
@settings(max_examples=100, deadline=None)
def test_groups_give_what_a_rule_gives_when_it_is_shown_all_its_devices(config, history):
    for pipeline in history_of(config, history):
        ungrouped = rules_of(config)
        for rule in ungrouped.rules:
            rule.group_of = lambda _: ""
        assert summary(pipeline.rules.findings) == summary(ungrouped.evaluate(pipeline.hardware))


@given(configs, st.lists(steps, max_size=20))
@settings(max_examples=100, deadline=None)
def test_listings_are_those_of_a_catalog_that_judges_everything_each_time(config, history):
    thorough = None
    for pipeline in history_of(config, history):
        rules, catalog = pipeline.rules, pipeline.catalog
        thorough = thorough or Catalog(rules.rules, Memory(), forget_after=FORGET_AFTER)
        thorough._unsettled.update(thorough.memory.rosters)
        holders = pipeline.holders and replace(pipeline.holders)
        thorough.update(rules.findings.candidates, holders, pipeline.now)
        for aspect in ("listings", "notices", "memory", "recheck_at", "awaits_holders"):
            assert getattr(catalog, aspect) == getattr(thorough, aspect)
