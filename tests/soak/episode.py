"""One fault, and those that overlap it, from the start to the proof that all has healed."""

import contextlib
import time

_DEADLINE = 40
_LONGEST_GAP = 0.05


def play(world, episode):
    """The seconds from the start of the last blow, or of the fault's end, until it had healed."""
    with contextlib.closing(episode.fault.steps(world)) as steps:
        next(steps)
        for other in episode.during:
            _strike(world, other)
        started = time.monotonic()
        condition = next(steps, None)
        for other in episode.after:
            time.sleep(world.chance.uniform(0, _LONGEST_GAP))
            started = _strike(world, other)
        healed = _wait_until_healed(world, condition)
        next(steps, None)
    world.prove()
    return max(healed - started, 0)


def _strike(world, fault):
    with contextlib.closing(fault.steps(world)) as steps:
        next(steps)
        started = time.monotonic()
        next(steps, None)
    return started


def _wait_until_healed(world, condition):
    """A list counts from when the kubelet got it; a condition from when we saw it hold."""
    deadline, held_at = time.monotonic() + _DEADLINE, 0
    while time.monotonic() < deadline:
        if condition and condition():
            condition, held_at = None, time.monotonic()
        with world.kubelet.changed:
            if not condition and not world.untruths():
                connections = map(world.kubelet.manager.connection, world.truth)
                return max(held_at, *(each.listed_at for each in connections))
            world.kubelet.changed.wait(0.005 if condition else 0.1)
    unmet = "the fault's own condition is unmet; " if condition else ""
    raise AssertionError(f"not healed in {_DEADLINE} s: {unmet}{world.account()}")
