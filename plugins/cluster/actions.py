"""Doing each thing once, however often it is found to be due, and trying a failed one again."""

import enum
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from http import HTTPStatus

from loguru import logger

from chassis.process.backoff import Backoff
from plugins.cluster.client import ApiFailure, Client
from plugins.cluster.pods import Pod
from plugins.cluster.troubles import Troubles

# The object has gone, or another has its name.
_MOOT = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class Outcome(enum.Enum):
    DONE = enum.auto()  # just now
    THROTTLED = enum.auto()  # For an eviction, this means that a disruption budget refuses.
    NOTHING = enum.auto()


@dataclass
class _Attempts:
    next_at: float = 0.0
    retries: Backoff = field(default_factory=lambda: Backoff(first=1.0, cap=30.0))


class Actions:
    def __init__(self, client: Client, troubles: Troubles) -> None:
        self.client = client
        self.counts: Counter[str] = Counter()  # by kind
        self.wake_at = math.inf
        self._troubles = troubles
        self._earlier: dict[Hashable, _Attempts] = {}
        self._due: dict[Hashable, _Attempts] = {}

    def begin_round(self) -> None:
        """What was not due in the last round is forgotten."""
        self._earlier, self._due, self.wake_at = self._due, {}, math.inf

    def has_come(self, when: float) -> bool:
        """If it has not, there is a round when it does."""
        if time.monotonic() >= when:
            return True
        self.wake_at = min(self.wake_at, when)
        return False

    async def delete(self, kind: str, pod: Pod) -> Outcome:
        options = {"preconditions": {"uid": pod.uid}}
        return await self.once(
            kind, pod.uid, "delete pods", lambda: self.client.request("delete", pod.path, options)
        )

    async def once(
        self, kind: str, subject: Hashable, right: str, call: Callable[[], Awaitable[object]]
    ) -> Outcome:
        """`call` gives False if it has found nothing to do."""
        key = kind, subject
        attempts = self._due.setdefault(key, self._earlier.get(key) or _Attempts())
        if not self.has_come(attempts.next_at):
            return Outcome.NOTHING
        attempts.next_at = math.inf
        try:
            if await call() is False:
                return Outcome.NOTHING
        except ApiFailure as failure:
            if failure.code in _MOOT:
                return Outcome.NOTHING
            delay = max(attempts.retries.next_delay(), failure.retry_after)
            attempts.next_at = time.monotonic() + delay
            self.has_come(attempts.next_at)
            self._troubles.note_failure(right, failure)
            if failure.code == HTTPStatus.TOO_MANY_REQUESTS:
                return Outcome.THROTTLED
            if failure.code != HTTPStatus.FORBIDDEN:
                logger.warning("a request failed; will keep trying", request=right, reason=failure)
            return Outcome.NOTHING
        self._troubles.note_success(right)
        self.counts[kind] += 1
        return Outcome.DONE
