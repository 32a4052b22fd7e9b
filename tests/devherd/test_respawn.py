"""How long a dead child waits."""

import signal

from devherd.launcher.respawn import RespawnPolicy

CRASHED = 1 << 8


def test_crashes_back_off_to_a_cap_and_a_long_life_forgives_them():
    policy = RespawnPolicy()
    delays = [policy.delay_after(CRASHED, lived=0.1, now=turn) for turn in range(2000)]
    assert delays[0] == 0
    assert 0 < delays[1] < delays[2] < delays[3] < 2
    assert all(7.5 <= delay <= 10 for delay in delays[10:])
    assert policy.delay_after(CRASHED, lived=60, now=3000) == 0


def test_kills_cost_nothing_until_they_are_a_loop():
    policy = RespawnPolicy()
    assert not any(policy.delay_after(signal.SIGKILL, lived=0.7, now=n * 0.7) for n in range(50))
    now = 100
    for _ in range(30):
        delay = policy.delay_after(signal.SIGKILL, lived=0.05, now=now)
        now += delay + 0.05
    assert delay >= 7.5
    assert policy.delay_after(signal.SIGKILL, lived=5, now=now + 5) == 0
