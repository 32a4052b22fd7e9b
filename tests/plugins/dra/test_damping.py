"""How few writes a flapping device, or a rival writer, can cause."""

from chassis.process.backoff import Allowance
from plugins.dra.damping import QUIET, Damper

COW = ("example.com/cow", "cow0")


def changes_in_an_hour(period):
    """How often the slices change while a unit is away for half of each period."""
    damper, changes, was_listed = Damper(), 0, True
    for tick in range(36_000):
        now = tick / 10
        healthy = {COW} if now % period < period / 2 else set()
        damper.see(healthy, now)
        is_listed = COW in healthy - damper.held_until.keys()
        changes += is_listed != was_listed
        was_listed = is_listed
    return changes


def test_fast_flapping_costs_five_writes_however_long_it_lasts():
    assert [changes_in_an_hour(period) for period in (0.5, 2, 2 * QUIET - 1)] == [5, 5, 5]


def test_a_rival_writer_gets_a_burst_and_then_two_writes_a_second():
    allowance, now = Allowance(burst=10, refill_every=0.5), 1000.0
    for _ in range(130):
        now += allowance.delay(now)
        allowance.spend(now)
    assert now == 1060
