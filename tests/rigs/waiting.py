"""Waiting on conditions, with a deadline that only a broken run reaches."""

import os
import time

# Multiplies every deadline, for slow machines.
PATIENCE = float(os.environ.get("DEVHERD_TEST_PATIENCE") or 1)


def wait_until(condition, what, timeout=30):
    """Return the first truthy value of `condition()`. `what` is text, or a function giving it."""
    timeout *= PATIENCE
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.1 * PATIENCE)
    return value
