"""Slowing down: exponential back-off, and a token bucket."""

import random


class Backoff:
    """The first `free` retries are immediate; then the delay doubles from `first` up to `cap`."""

    def __init__(self, *, first: float, cap: float, free: int = 0) -> None:
        self._first = first
        self._cap = cap
        self._free = free
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def next_delay(self) -> float:
        self._failures += 1
        if self._failures <= self._free:
            return 0.0
        doublings = min(self._failures - self._free - 1, 30)
        # Jitter keeps processes that failed together from retrying together.
        return min(self._first * (1 << doublings), self._cap) * random.uniform(0.75, 1.0)


class Allowance:
    """A token bucket. Times are passed in."""

    def __init__(self, burst: int, refill_every: float) -> None:
        self._burst, self._refill_every = burst, refill_every
        self._full_at = 0.0

    def is_full(self, now: float) -> bool:
        return now >= self._full_at

    def delay(self, now: float) -> float:
        return max(self._full_at - now - (self._burst - 1) * self._refill_every, 0.0)

    def spend(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self._refill_every
