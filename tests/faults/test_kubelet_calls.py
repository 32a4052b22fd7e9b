"""Register is refused or hangs, and streams end or never open."""

import itertools
import threading
from datetime import datetime

from chassis.process.backoff import Backoff
from tests.rigs import kubelet_faults as faults
from tests.rigs.healing import Offered, start_offering
from tests.rigs.waiting import wait_until


def setbacks(service, offered):
    return [record for record in service.logs(resource=offered.name) if "retry_in" in record]


def wait_for_delay(service, offered, longer_than):
    """Returns the delays that the plugin has announced."""

    def delays():
        announced = [record["retry_in"] for record in setbacks(service, offered)]
        return announced and announced[-1] > longer_than and announced

    announced = wait_until(delays, f"a delay of over {longer_than} s")
    # Only a lower bound, which no slow machine can break: each delay was really kept.
    for earlier, later in itertools.pairwise(setbacks(service, offered)):
        gap = datetime.fromisoformat(later["time"]) - datetime.fromisoformat(earlier["time"])
        assert gap.total_seconds() >= earlier["retry_in"] * 0.9
    return announced


def test_delays_double_with_jitter_up_to_the_cap():
    backoff = Backoff(first=1, cap=10, free=1)
    delays = [backoff.next_delay() for _ in range(2000)]
    for delay, bound in zip(delays, [0, 1, 2, 4, 8] + [10] * 1995, strict=True):
        assert 0.75 * bound <= delay <= bound
    assert len(set(delays[5:])) > 1
    backoff.reset()
    assert backoff.next_delay() == 0


def test_a_refusal_backs_off_until_there_is_a_new_kubelet(service, kubelet, sticks):
    offered, other = Offered(kubelet, sticks), Offered(kubelet, sticks, "other")
    with faults.refusing(kubelet, offered.name) as calls:
        service.configure(resources=[offered.rule, other.rule]).start()
        delays = wait_for_delay(service, offered, 0.5)
        assert delays == sorted(delays)
        assert len(calls) < 12
        assert len({call.endpoint for call in calls}) == len(calls)
        service.wait_for_status(lambda status: "not today" in str(status.problems), "the reason")
        other.prove_healed()

        seen = len(setbacks(service, offered))
        kubelet.restart()
        wait_until(
            lambda: any(each["retry_in"] == 0 for each in setbacks(service, offered)[seen:]),
            "the back-off to start afresh",
        )
    offered.prove_healed()
    other.prove_healed()


def test_a_hung_register_and_a_missing_stream_each_end_in_a_new_cycle(service, kubelet, sticks):
    hung, mute, other = (Offered(kubelet, sticks, name) for name in ("hung", "mute", "other"))
    with (
        faults.hanging(kubelet, hung.name) as hung_calls,
        faults.opening_no_stream(kubelet, mute.name) as mute_calls,
    ):
        service.configure(resources=[hung.rule, mute.rule, other.rule]).start()
        wait_until(lambda: hung_calls and mute_calls, "both to call Register")
        other.prove_healed()
        assert service.http("/readyz")[0] == 503
    hung.prove_healed()
    mute.prove_healed()
    service.wait_for_log(resource=hung.name, reason="Register was not answered in 5 s")
    service.wait_for_log(resource=mute.name, reason="the kubelet opened no stream in 5 s")


def test_sigterm_cuts_both_waits_short(service, kubelet, sticks):
    hung, mute = Offered(kubelet, sticks, "hung"), Offered(kubelet, sticks, "mute")
    with (
        faults.hanging(kubelet, hung.name) as hung_calls,
        faults.opening_no_stream(kubelet, mute.name) as mute_calls,
    ):
        service.configure(resources=[hung.rule, mute.rule]).start()
        wait_until(lambda: hung_calls and mute_calls, "both to call Register")
        assert service.stop() == 0
    assert "SIGKILL" not in service.output.read_text()
    assert not service.logs(message="registration failed")
    assert not list(kubelet.plugin_directory.glob("devherd-*"))


def test_streams_that_keep_ending_cause_no_tight_loop(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    start_offering(service, offered)
    pid = service.pid(offered.name)
    with faults.ending_every_stream(kubelet, offered.name) as calls:
        faults.end_stream(kubelet, offered.name)
        wait_for_delay(service, offered, 0.25)
        assert len(calls) < 12
    offered.prove_healed()
    assert {each["cause"] for each in setbacks(service, offered)} == {"stream_ended"}
    assert service.pid(offered.name) == pid


def test_a_send_that_is_cut_off_is_logged_as_that(service, kubelet, sticks):
    """The kubelet stops reading, so a long list is stuck half sent when it hangs up."""
    offered = Offered(kubelet, sticks, plugged=7)
    offered.rule["shares"] = 9999
    hung_up = threading.Event()
    kubelet.after_list = lambda connection: hung_up.wait(60)
    service.configure(resources=[offered.rule]).start().wait_until_ready()
    pid, old = service.pid(offered.name), kubelet.manager.connection(offered.name)
    try:
        for left in range(6, 0, -1):
            offered.unplug()
            service.wait_for_status(
                lambda s, n=left: s.ready and len(s.resources[0].healthy_ids) == n * 9999,
                "the plugin to have the change",
            )
        faults.end_stream(kubelet, offered.name)
    finally:
        hung_up.set()
    loss = service.wait_for_log(message="registration lost", cause="stream_ended")
    assert "sending the list failed" in loss["reason"]
    kubelet.wait_for_new_connection(old)
    assert len(kubelet.manager.healthy(offered.name)) == 9999
    kubelet.admit("pod", offered.name)
    offered.unplug()
    wait_until(lambda: not kubelet.manager.healthy(offered.name), "the next change")
    assert service.pid(offered.name) == pid
