"""The subscribing end of the bus."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import zmq
from loguru import logger

from chassis.bus import QUEUE_LENGTH, STALE_AFTER, topic_frame, trace
from chassis.bus.sequence import Follower
from protos.bus_pb2 import Envelope


class Subscriber:
    """Follows one topic. `on_change` is called when its state or its freshness changes.

    It reads in the loop's own callback: zmq.asyncio would put three turns of the loop between an
    unplug and the kubelet.
    """

    def __init__(self, path: Path, topic: str, on_change: Callable[[], None]) -> None:
        self.follower = Follower()
        self.silent = False
        self.gaps = 0
        self._path = path
        self._name = topic
        self._topic = topic_frame(topic)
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
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        crashed: asyncio.Future[None] = loop.create_future()

        def look(is_overdue: bool = False) -> None:
            try:
                if self._look(socket, is_overdue=is_overdue):
                    expect_more()
            except Exception as error:  # A bug must end the process, not just this callback.
                if not crashed.done():
                    crashed.set_exception(error)

        def expect_more() -> None:
            if self._silence is not None:
                self._silence.cancel()
            self._silence = loop.call_later(STALE_AFTER, look, True)

        with socket:
            socket.setsockopt(zmq.LINGER, 0)
            socket.setsockopt(zmq.RCVHWM, QUEUE_LENGTH)
            socket.setsockopt(zmq.RECONNECT_IVL, 10)
            socket.setsockopt(zmq.RECONNECT_IVL_MAX, 80)
            socket.connect(f"ipc://{self._path}")
            socket.subscribe(self._topic)
            loop.add_reader(socket.fileno(), look)
            try:
                expect_more()
                look()
                await crashed
            finally:
                loop.remove_reader(socket.fileno())
                if self._silence is not None:
                    self._silence.cancel()

    def _position(self) -> tuple[object, ...]:
        return self.follower.epoch, self.follower.sequence, self.staleness, self.gaps

    def _look(self, socket: zmq.Socket[bytes], *, is_overdue: bool) -> bool:
        """True if the silence starts anew."""
        before, batch = self._position(), _waiting(socket)
        is_news = bool(batch) or is_overdue
        must_ask = self._take_in(batch) if batch else is_overdue and self._fall_silent()
        while must_ask:
            socket.subscribe(self._topic)  # Asks for a replay.
            # Any call on the socket can swallow the signal that more has come.
            must_ask = bool(batch := _waiting(socket)) and self._take_in(batch)
        if self._position() != before:
            self._on_change()
        return is_news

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
            trace("bus message received", self._name, message)
            had = self.follower.sequence
            if gap := self.follower.receive(message):
                self.gaps += 1
                logger.warning(
                    "gap on the bus; asking for a replay",
                    reason=gap.value,
                    had=had,
                    got=message.sequence,
                )
        # A backlog means that we stalled, and the newest messages are the ones dropped.
        return self.gaps > gaps_before or self.follower.behind or len(batch) >= QUEUE_LENGTH


def _waiting(socket: zmq.Socket[bytes]) -> list[bytes]:
    batch = []
    while socket.get(zmq.EVENTS):
        socket.recv()  # the topic
        batch.append(socket.recv())
    return batch
