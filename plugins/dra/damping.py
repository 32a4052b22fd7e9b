"""Keeping a flapping device out of the slices. No I/O, and times are passed in."""

from collections import deque
from collections.abc import Set

UnitKey = tuple[str, str]  # resource and unit name

_FAILURES = 3
_WINDOW = 60.0
QUIET = 10.0


class Damper:
    """Bad news goes out at once. A unit that keeps failing returns only after a quiet spell."""

    def __init__(self) -> None:
        self.held_until: dict[UnitKey, float] = {}
        self._healthy: Set[UnitKey] = frozenset()
        self._failures: dict[UnitKey, deque[float]] = {}

    def see(self, healthy: Set[UnitKey], now: float) -> None:
        for key in self._healthy - healthy:
            self._failures.setdefault(key, deque(maxlen=_FAILURES)).append(now)
        for key in healthy - self._healthy:
            failures = self._failures.get(key, deque())
            if len(failures) == _FAILURES and now - failures[0] < _WINDOW:
                self.held_until[key] = now + QUIET
        self._healthy = healthy
        self._failures = {k: each for k, each in self._failures.items() if now - each[-1] < _WINDOW}
        self.held_until = {
            k: end for k, end in self.held_until.items() if k in healthy and end > now
        }
