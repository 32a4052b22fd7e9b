"""One config for mixed nodes."""

import pytest

from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

COWS, GOATS, ANY = resource("cow"), resource("goat"), resource("any")
BARN, FIELD = {"farm.example/place": "barn"}, {"farm.example/place": "field"}
pytestmark = pytest.mark.usefixtures("udevd")


def wait_for_resources(service, *names):
    def has_them(status):
        return status.ready and [each.name for each in status.resources] == list(names)

    return service.wait_for_status(has_them, f"the resources {names}")


def test_entries_follow_the_nodes_labels_and_warn_only_where_they_apply(
    node, api, core, service, kubelet, sticks
):
    cow, goat = sticks.plug("cow"), sticks.plug("goat")
    core.set_node_labels(BARN)
    rules = sticks.rule("cow", nodeSelector=BARN), sticks.rule("goat", nodeSelector=FIELD, expect=2)
    node.configure(*rules, api="device-plugin").start()
    kubelet.wait_for_list(COWS, [cow])
    assert wait_for_resources(service, COWS).warnings == []
    shown = service.cli_json("status")
    assert shown["node"] == "node-1"
    [other] = shown["rules_for_other_nodes"]
    assert other["resource"] == GOATS
    assert "farm.example/place is 'barn', not 'field'" in other["reason"]
    assert other["reason"] in service.cli("explain", "goat").stdout
    assert [each["name"] for each in service.cli_json("check")["resources"]] == [COWS]

    core.set_node_labels(FIELD)
    kubelet.wait_for_list(GOATS, [goat])
    wait_for_resources(service, GOATS)
    service.wait_for_warning("expected 2, found 1")
    wait_until(lambda: not kubelet.manager.healthy(COWS), "the cows to be withdrawn")

    with api.outage():  # As after a reboot.
        service.stop()
        service.start()
        assert "labels" not in str(wait_for_resources(service, GOATS).warnings)


def test_while_the_labels_are_unknown_an_entry_waits_and_what_was_offered_stays(
    node, api, core, service, kubelet, sticks
):
    cow, _ = sticks.plug("cow0"), sticks.plug("goat")
    core.set_node_labels(BARN)
    with api.outage():
        node.start(sticks.rule("cow"), api="device-plugin")
        kubelet.wait_for_list(COWS, [cow])
        new = sticks.plug("calf")
        cows = {**sticks.rule("c"), "name": "cow", "nodeSelector": BARN}
        shared = {**cows, "shares": 3, "nodeSelector": FIELD}
        node.configure(shared, cows, sticks.rule("goat", nodeSelector=BARN), api="device-plugin")
        service.wait_for_warning(
            f"{GOATS}: an entry with a nodeSelector waits for the node's labels"
        )
        assert wait_for_resources(service, COWS).resources[0].healthy_ids == {cow}
    kubelet.wait_for_list(COWS, [cow, new])
    wait_for_resources(service, COWS, GOATS)
    wait_until(lambda: not service.status().warnings, "the warnings to clear")


@pytest.mark.parametrize(
    ("labels", "in_the_end"), [(BARN, {ANY: 1, COWS: 2}), (FIELD, {ANY: 3})], ids=["here", "away"]
)
def test_a_later_entry_gets_no_new_device_that_a_waiting_one_matches(
    node, api, core, service, sticks, labels, in_the_end
):
    def wait_for_healthy(wanted):
        def holds(status):
            return status.ready and {e.name: len(e.healthy_ids) for e in status.resources} == wanted

        service.wait_for_status(holds, f"healthy IDs: {wanted}")

    cows, others = sticks.rule("cow", nodeSelector=BARN), {**sticks.rule(""), "name": "any"}
    sticks.plug("cow0")
    core.set_node_labels(labels)
    with api.outage():
        node.start(others, api="device-plugin")
        wait_for_healthy({ANY: 1})
        node.configure(cows, others, api="device-plugin")
        service.wait_for_warning("waits for the node's labels")
        sticks.plug("cow1")
        sticks.plug("goat")
        wait_for_healthy({ANY: 2})
        said = service.cli("explain", str(sticks.folder / "cow1")).stdout
        assert "comes first, and waits for the node's labels" in said
        service.stop()
        service.start()
        wait_for_healthy({ANY: 2})
    wait_for_healthy(in_the_end)


def test_one_name_can_mean_other_hardware_on_other_nodes(node, core, kubelet, sticks):
    _, goat = sticks.plug("cow"), sticks.plug("goat")
    core.set_node_labels(FIELD | {"node-role.kubernetes.io/worker": ""})
    on_field = {**FIELD, "node-role.kubernetes.io/worker": ""}
    goats = {**sticks.rule("goat", nodeSelector=on_field), "name": "cow"}
    node.configure(sticks.rule("cow", nodeSelector=BARN), goats, api="device-plugin").start()
    kubelet.wait_for_list(COWS, [goat])


def test_a_selector_that_could_never_match_or_would_match_all_is_refused(service):
    service.config.write_text(
        "domain: a.b\nresources:\n"
        "- {name: a, match: {path: /dev/null}, nodeSelector: {zone: 'eu-.*', 'a b': c, role: }}\n"
        "- {name: b, match: {path: /dev/null}, nodeSelector: }\n"
    )
    said = service.cli("check").stderr
    for part in ("no pattern", "a node label's name", "role has no", "nodeSelector has no value"):
        assert part in said
    for config in (
        {"devices": [{"name": "c", "nodeSelectors": BARN}]},
        {"partitions": [{"regex": "a"}]},
    ):
        assert service.configure(**config).cli("check").returncode == 2
