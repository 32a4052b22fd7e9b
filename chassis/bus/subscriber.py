"""The subscribing end of the bus."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from loguru import logger

from chassis.bus import STALE_AFTER, topic_frame, trace
from chassis.bus.connection import Connection
from chassis.bus.sequence import Follower
from protos.bus_pb2 import Envelope


class Subscriber:
    """Follows one topic. `on_change` is called when its state or its freshness changes."""

    def __init__(self, path: Path, topic: str, on_change: Callable[[], None]) -> None:
        self.follower = Follower()
        self.silent = False
        self.gaps = 0
        self._path = path
        self._topic = topic
        self._on_change = on_change
        self._silence: asyncio.TimerHandle | None = None

    @property
    def staleness(self) -> str:
        """Why the state cannot be trusted; empty when it is fresh."""
        if self.follower.state is None:
            return "waiting for discovery"
        if self.silent:
            return "discovery is silent; serving the last known state"
        return "waiting for a replay from discovery" if self.follower.behind else ""

    async def follow(self) -> None:
        loop = asyncio.get_running_loop()
        crashed: asyncio.Future[None] = loop.create_future()
        is_overdue = False

        def receive(batch: list[bytes], was_full: bool) -> bool:
            nonlocal is_overdue
            try:
                if not (batch or is_overdue):
                    return was_full
                is_overdue, before = False, self._position()
                must_ask = self._take_in(batch) if batch else self._fall_silent()
                expect_more()
                if self._position() != before:
                    self._on_change()
            except Exception as error:  # A bug must end the process, not just this callback.
                if not crashed.done():
                    crashed.set_exception(error)
                return False
            return must_ask or was_full

        def on_silence() -> None:
            nonlocal is_overdue
            is_overdue = True
            connection.look()

        def expect_more() -> None:
            if self._silence is not None:
                self._silence.cancel()
            self._silence = loop.call_later(STALE_AFTER, on_silence)

        with Connection.receiving(self._path, topic_frame(self._topic), receive) as connection:
            try:
                expect_more()
                await crashed
            finally:
                if self._silence is not None:
                    self._silence.cancel()

    def _position(self) -> tuple[object, ...]:
        return self.follower.epoch, self.follower.sequence, self.staleness, self.gaps

    def _fall_silent(self) -> bool:
        if not self.silent:
            logger.warning("discovery is silent", seconds=STALE_AFTER)
        self.silent = True
        return True

    def _take_in(self, batch: list[bytes]) -> bool:
        """All that waits at once, so that only the latest is acted on. True: ask again."""
        if self.silent:
            logger.info("discovery is back")
        self.silent = False
        gaps_before = self.gaps
        for frame in batch:
            message = Envelope.FromString(frame)
            trace("bus message received", self._topic, message)
            had = self.follower.sequence
            if gap := self.follower.receive(message):
                self.gaps += 1
                logger.warning(
                    "gap on the bus; asking for a replay",
                    reason=gap.value,
                    had=had,
                    got=message.sequence,
                )
        return self.gaps > gaps_before or self.follower.behind
