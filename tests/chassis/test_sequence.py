"""Numbering the bus's messages, and finding the gaps."""

from hypothesis import given
from hypothesis import strategies as st

from chassis.bus.sequence import Follower, Gap, Journal


def heartbeat(journal, topic="a"):
    return dict(journal.heartbeats())[topic]


def following(journal):
    follower = Follower()
    assert follower.receive(journal.record("a", b"first")) is None
    return follower


def test_each_topic_is_numbered_by_itself_and_only_when_it_changes():
    journal = Journal("one")
    assert journal.record("a", b"x").sequence == 1
    assert journal.record("a", b"x") is None
    assert journal.record("a", b"y").sequence == 2
    assert journal.record("b", b"y").sequence == 1


def test_an_empty_state_is_a_state_and_a_heartbeat_is_none():
    journal, follower = Journal("one"), Follower()
    message = journal.record("a", b"")
    follower.receive(heartbeat(journal))
    assert (follower.state, follower.behind) == (None, True)
    follower.receive(type(message).FromString(message.SerializeToString()))
    assert (follower.state, follower.behind) == (b"", False)


def test_joining_late_is_no_gap():
    journal, follower = Journal("one"), Follower()
    journal.record("a", b"x")
    assert follower.receive(journal.record("a", b"y")) is None
    assert follower.state == b"y"


def test_replays_and_heartbeats_of_what_is_known_change_nothing():
    follower = following(journal := Journal("one"))
    assert follower.receive(journal.latest("a")) is None
    assert follower.receive(heartbeat(journal)) is None
    assert (follower.state, follower.behind) == (b"first", False)


def test_the_next_message_shows_a_loss_and_makes_up_for_it():
    follower = following(journal := Journal("one"))
    journal.record("a", b"lost")
    assert follower.receive(journal.record("a", b"next")) is Gap.MISSED
    assert (follower.state, follower.behind) == (b"next", False)


def test_a_heartbeat_shows_the_loss_of_the_last_message_once():
    follower = following(journal := Journal("one"))
    journal.record("a", b"lost")
    assert follower.receive(heartbeat(journal)) is Gap.MISSED
    assert follower.receive(heartbeat(journal)) is None
    assert (follower.state, follower.behind) == (b"first", True)
    assert follower.receive(journal.latest("a")) is None
    assert (follower.state, follower.behind) == (b"lost", False)


def test_an_older_message_is_ignored():
    follower = following(journal := Journal("one"))
    older = journal.latest("a")
    follower.receive(journal.record("a", b"newer"))
    assert follower.receive(older) is None
    assert (follower.state, follower.behind) == (b"newer", False)


def test_a_new_epoch_is_a_gap_even_at_the_same_number_and_the_old_state_is_kept_meanwhile():
    follower = following(Journal("one"))
    restarted = Journal("two")
    restarted.record("a", b"anew")
    assert follower.receive(heartbeat(restarted)) is Gap.NEW_EPOCH
    assert (follower.state, follower.behind) == (b"first", True)
    assert follower.receive(restarted.latest("a")) is None
    assert (follower.state, follower.behind) == (b"anew", False)


def test_a_topic_that_comes_back_is_believed_by_one_who_remembers_its_numbers():
    follower = following(journal := Journal("one"))
    follower.receive(journal.record("a", b"last"))
    journal.retire("a")
    assert not list(journal.heartbeats())
    follower.receive(journal.record("a", b"back"))
    assert follower.state == b"back"


STEPS = st.sampled_from(["change", "heartbeat", "replay", "restart", "retire"])


@given(st.lists(st.tuples(STEPS, st.booleans())))
def test_after_any_losses_one_heartbeat_tells_whether_the_state_is_the_latest(steps):
    follower = following(journal := Journal("first"))
    for number, (step, arrives) in enumerate(steps):
        if step == "restart":
            journal = Journal(f"epoch {number}")
        if step == "retire":
            journal.retire("a")
        if step not in ("heartbeat", "replay"):
            journal.record("a", b"%d" % number)
        if arrives:
            follower.receive(heartbeat(journal) if step == "heartbeat" else journal.latest("a"))
    follower.receive(heartbeat(journal))
    assert follower.behind == (follower.state != journal.latest("a").state)
    follower.receive(journal.latest("a"))
    assert (follower.state, follower.behind) == (journal.latest("a").state, False)
