"""Exponential back-off."""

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
