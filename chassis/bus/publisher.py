"""The publishing end of the bus."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

import zmq

from chassis.bus import HEARTBEAT_INTERVAL, QUEUE_LENGTH, topic_frame, trace
from chassis.bus.sequence import Journal
from chassis.process.wakeup import Wakeup, until_tick
from protos.bus_pb2 import Envelope

_SUBSCRIBE = b"\x01"


class Publisher:
    """The caller must hold a lock: a second bind to a live path silently succeeds."""

    def __init__(self, path: Path) -> None:
        self.journal = Journal(epoch=secrets.token_hex(6))
        self._path = path
        self._wakeup = Wakeup()
        # XPUB drops rather than blocks, so a send needs none of zmq.asyncio's futures.
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.XPUB)
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)  # Report repeated subscriptions too.
        self._socket.setsockopt(zmq.SNDHWM, QUEUE_LENGTH)
        self._socket.setsockopt(zmq.LINGER, 0)

    @contextlib.contextmanager
    def bound(self) -> Iterator[None]:
        """Bind once every topic has its state, or early subscriptions would go unanswered."""
        self._socket.bind(f"ipc://{self._path}")
        loop = asyncio.get_running_loop()
        loop.add_reader(self._socket.fileno(), self._wakeup.notify)
        try:
            yield
        finally:
            loop.remove_reader(self._socket.fileno())
            self._socket.close()
            self._path.unlink(missing_ok=True)

    def publish(self, topic: str, state: bytes) -> None:
        if (message := self.journal.record(topic, state)) is not None:
            self._send(topic, message)

    async def answer_subscriptions(self) -> None:
        while True:
            try:
                request = self._socket.recv(zmq.DONTWAIT)
            except zmq.Again:
                await self._wakeup.wait()
                continue
            if request.startswith(_SUBSCRIBE):
                topic = request[1:-1].decode(errors="replace")
                if (message := self.journal.latest(topic)) is not None:
                    self._send(topic, message)

    async def send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(until_tick(HEARTBEAT_INTERVAL))
            for topic, heartbeat in self.journal.heartbeats():
                self._send(topic, heartbeat)

    def _send(self, topic: str, message: Envelope) -> None:
        self._socket.send(topic_frame(topic), zmq.SNDMORE)
        self._socket.send(message.SerializeToString())
        trace("bus message sent", topic, message)
        self._wakeup.notify()  # A send can take the sign of a subscription off the descriptor.
