"""An API server, or a proxy before it, that answers late, wrongly or too soon."""

import itertools

import pytest

from tests.rigs.dra_node import DRA
from tests.rigs.waiting import wait_until


@pytest.fixture
def cow(node, sticks):
    unit = sticks.plug("cow")
    node.start(sticks.rule("cow"))
    return node.wait_for_units(unit)[unit]


def wait_for_problem(service, text):
    service.wait_for_status(lambda status: text in str(status.problems), f"a problem with {text!r}")


def test_a_wipe_that_overtakes_the_answer_to_our_write_is_mended(node, cow, api, service):
    answer, creates = api.answer, itertools.count()

    def wiping_first(call, body):
        answered = answer(call, body)
        if call.verb == "create" and not next(creates):
            api.wipe()
            api.create({**body, "metadata": {**body["metadata"], "name": "marker"}}, call.version)
            api.wipe()
            wait_until(lambda: service.logs(slice="marker"), "both deletions to be seen")
        return answered

    api.answer = wiping_first
    api.wipe()
    wait_until(lambda: api.count("create") >= 3 and node.pool(), "the slice to be made again")


def test_a_watch_that_keeps_ending_is_backed_off_from(cow, api, service):
    api.watch = lambda call: iter(())
    api.end_watches()
    wait_for_problem(service, "keeps ending our watch")
    assert api.count("watch") <= api.count("list") + 1


def test_a_404_for_the_whole_api_is_not_a_deleted_claim(node, cow, api):
    claim = node.claim("mine", cow)
    prepared = node.prepare(claim)
    api.versions = []
    assert node.prepare(claim) == prepared


@pytest.mark.parametrize(
    ("verb", "odd"), [("list", {"metadata": {}, "items": []}), ("get", {}), ("create", {})]
)
def test_an_answer_that_is_no_object_is_a_failure_and_no_crash(node, cow, api, service, verb, odd):
    pid, answer = service.pid(DRA), api.answer
    api.answer = lambda call, body: odd if call.verb == verb else answer(call, body)
    api.wipe_unseen()
    service.wait_for_log(message="cannot publish slices; will keep trying")
    api.answer = answer
    wait_until(node.pool, "the slice")
    assert service.pid(DRA) == pid
