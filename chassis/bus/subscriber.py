"""The subscribing end of the bus."""

from collections.abc import Callable
from pathlib import Path

import zmq
import zmq.asyncio
from loguru import logger

from chassis.bus import QUEUE_LENGTH, STALE_AFTER, topic_frame
from chassis.bus.sequence import Follower
from protos.bus_pb2 import Envelope


class Subscriber:
    """Follows one topic. `on_change` is called when its state or its freshness changes."""

    def __init__(self, path: Path, topic: str, on_change: Callable[[], None]) -> None:
        self.follower = Follower()
        self.silent = False
        self.gaps = 0
        self._path = path
        self._topic = topic_frame(topic)
        self._on_change = on_change

    @property
    def staleness(self) -> str:
        """Why the state cannot be trusted; empty when it is fresh."""
        if self.follower.state is None:
            return "waiting for discovery"
        if self.silent:
            return "discovery is silent; serving the last known state"
        return "waiting for a replay from discovery" if self.follower.behind else ""

    async def follow(self) -> None:
        with zmq.asyncio.Context.instance().socket(zmq.SUB) as socket:
            socket.setsockopt(zmq.LINGER, 0)
            socket.setsockopt(zmq.RCVHWM, QUEUE_LENGTH)
            socket.setsockopt(zmq.RECONNECT_IVL, 10)
            socket.setsockopt(zmq.RECONNECT_IVL_MAX, 80)
            socket.setsockopt(zmq.RCVTIMEO, int(STALE_AFTER * 1000))
            socket.connect(f"ipc://{self._path}")
            socket.subscribe(self._topic)
            while True:
                before = self._position()
                if await self._receive(socket):
                    socket.subscribe(self._topic)  # Asks for a replay.
                if self._position() != before:
                    self._on_change()

    def _position(self) -> tuple[object, ...]:
        return self.follower.epoch, self.follower.sequence, self.staleness, self.gaps

    async def _receive(self, socket: zmq.asyncio.Socket) -> bool:
        """Take in everything that waits, so that only the latest is acted on. True: ask again."""
        try:
            batch = [await socket.recv_multipart()]
        except zmq.Again:
            if not self.silent:
                logger.warning("discovery is silent", seconds=STALE_AFTER)
            self.silent = True
            return True
        while socket.getsockopt(zmq.EVENTS) == zmq.POLLIN:
            batch.append(await socket.recv_multipart())
        if self.silent:
            logger.info("discovery is back")
        self.silent = False
        gaps_before = self.gaps
        for _, frame in batch:
            message = Envelope.FromString(frame)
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
