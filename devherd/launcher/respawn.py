"""How long a dead child waits for its next start."""

import os
import signal
from collections import deque

from chassis.process.backoff import Backoff

_LONGEST_DELAY = 10.0
_FORGIVEN_AFTER = 30.0
# More kills than this are a loop too, as when the kernel kills for memory.
_FREE_KILLS = 10
_KILL_WINDOW = 5.0


class RespawnPolicy:
    """At once after a kill or a first crash, then ever later, and never not at all."""

    def __init__(self) -> None:
        self._crashes = Backoff(first=0.25, cap=_LONGEST_DELAY, free=1)
        self._kills: deque[float] = deque(maxlen=_FREE_KILLS)
        self._in_kill_loop = False

    def delay_after(self, wait_status: int, *, lived: float, now: float) -> float:
        if lived > _FORGIVEN_AFTER:
            self._crashes.reset()
        if os.waitstatus_to_exitcode(wait_status) in (0, -signal.SIGKILL, -signal.SIGTERM):
            self._kills.append(now)
            too_many = len(self._kills) == _FREE_KILLS and now - self._kills[0] < _KILL_WINDOW
            self._in_kill_loop = too_many or (self._in_kill_loop and lived < 1.0)
            if not self._in_kill_loop:
                return 0.0
        return self._crashes.next_delay()
