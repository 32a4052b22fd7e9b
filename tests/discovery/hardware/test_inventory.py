"""Orders of events that are hard to bring about with real devices."""

import itertools

import pytest

from discovery.hardware.inventory import Inventory
from tests.discovery.hardware.fake_udev import Drive, FakeUdev, syspath_of

FIRST, SECOND = syspath_of(1), syspath_of(2)


@pytest.fixture
def udev():
    return FakeUdev()


@pytest.fixture
def inventory(udev):
    return Inventory(udev, frozenset({"block"}))


def turn(udev, inventory, *, now=0.0, steps=1000):
    udev.deliver(inventory, now)
    budget = itertools.count(steps, -1)
    inventory.work(now, lambda: next(budget) > 0)


def plug(udev, inventory, syspath, drive):
    udev.plug(syspath, drive)
    udev.run_udevd()
    turn(udev, inventory)


def test_a_new_device_waits_for_udevd_but_not_for_ever(udev, inventory):
    udev.plug(FIRST, Drive("uuid", "label"))
    for now in (0, 2):
        turn(udev, inventory, now=now)
        assert not inventory.devices
    turn(udev, inventory, now=6)
    assert FIRST in inventory.devices


def test_a_removal_during_a_scan_is_believed_although_sysfs_lingers(udev, inventory):
    plug(udev, inventory, FIRST, Drive("uuid", "label"))
    inventory.start_scan(counts_drift=True)
    udev.announce(FIRST, "remove")
    turn(udev, inventory)
    assert not inventory.devices


def test_many_events_for_a_device_cost_one_reading(udev, inventory):
    plug(udev, inventory, FIRST, Drive("uuid", "label"))
    for _ in range(10_000):
        udev.announce(FIRST)
    udev.run_udevd()
    udev.reads = 0
    turn(udev, inventory)
    assert udev.reads == 1


def test_a_storm_that_udevd_is_slow_to_repeat_costs_a_reading_now_and_then(udev, inventory):
    drive = Drive("uuid", "label")
    plug(udev, inventory, FIRST, drive)
    for _ in range(1000):
        udev.announce(FIRST)
    udev.reads = 0
    for step in range(1000):
        drive.label = f"label-{step}"
        udev.run_udevd(1)
        turn(udev, inventory, now=step / 100)
    assert udev.reads < 30
    assert inventory.devices[FIRST].properties["ID_PART_ENTRY_NAME"] == "label-999"


def test_a_storm_does_not_hold_up_a_scan(udev, inventory):
    plug(udev, inventory, FIRST, Drive("noisy", "noisy"))
    udev.plug(SECOND, Drive("unheard", "unheard"))
    udev.run_udevd()
    udev.drop_events()
    inventory.events_were_lost(0)
    for _ in range(3):
        udev.announce(FIRST)
        udev.run_udevd()
        turn(udev, inventory, steps=1)
    assert SECOND in inventory.devices


def test_a_link_that_udevd_passes_on_after_a_removal_is_noticed(udev, inventory):
    plug(udev, inventory, FIRST, Drive("one", "label"))
    plug(udev, inventory, SECOND, Drive("two", "label"))
    udev.unplug(SECOND)
    turn(udev, inventory)
    udev.run_udevd()
    turn(udev, inventory)
    assert inventory.devices[FIRST].live_links == inventory.devices[FIRST].links


def test_a_link_that_a_rival_wins_back_on_a_change_is_noticed(udev, inventory):
    plug(udev, inventory, FIRST, Drive("one", "label"))
    plug(udev, inventory, SECOND, Drive("two", "label"))
    udev.announce(FIRST)
    udev.run_udevd()
    turn(udev, inventory)
    assert inventory.devices[SECOND].live_links == ("/dev/disk/by-partuuid/two",)


def test_a_device_that_moved_unheard_is_never_there_twice(udev, inventory):
    drive = Drive("uuid", "label")
    plug(udev, inventory, SECOND, drive)
    udev.unplug(SECOND)
    udev.plug(FIRST, drive)
    udev.run_udevd()
    udev.drop_events()
    inventory.events_were_lost(0)
    turn(udev, inventory, steps=1)
    assert list(inventory.devices) == [FIRST]


@pytest.mark.parametrize(("event_follows", "drift"), [(True, 0), (False, 1)])
def test_a_change_is_drift_only_if_no_event_was_on_its_way(udev, inventory, event_follows, drift):
    udev.plug(FIRST, Drive("uuid", "label"))
    udev.run_udevd()
    inventory.start_scan(counts_drift=True)
    inventory.work(0, lambda: True)
    if not event_follows:
        udev.drop_events()
    turn(udev, inventory)
    assert (inventory.drift, inventory.deaf) == (drift, not event_follows)
