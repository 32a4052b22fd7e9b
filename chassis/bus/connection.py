"""A socket on the bus, and the topics that come through it."""

import asyncio
import contextlib
import contextvars
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import zmq

from chassis.bus import QUEUE_LENGTH

# Called with all that waited, and whether more may have been dropped. True asks for a replay.
Receiver = Callable[[list[bytes], bool], bool]

# A socket takes two descriptors, and 256 resources must fit in 1,024. But its topics share one
# short queue.
_MOST_TOPICS = 2


class Connection:
    """It reads in the loop's own callback.

    zmq.asyncio would put three turns of the loop between an unplug and the kubelet.
    """

    _open: list[Self] = []  # noqa: RUF012

    def __init__(self, path: Path) -> None:
        self._path = path
        self._receivers: dict[bytes, Receiver] = {}
        self._subscriptions: Counter[bytes] = Counter()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.RCVHWM, QUEUE_LENGTH)
        self._socket.setsockopt(zmq.RECONNECT_IVL, 10)
        self._socket.setsockopt(zmq.RECONNECT_IVL_MAX, 80)
        self._socket.connect(f"ipc://{path}")
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self.look)

    @classmethod
    @contextlib.contextmanager
    def receiving(cls, path: Path, topic: bytes, receiver: Receiver) -> Iterator[Self]:
        usable = (each for each in cls._open if each._has_room_for(path, topic))
        if (connection := next(usable, None)) is None:
            cls._open.append(connection := cls(path))
        context = contextvars.copy_context()  # It names the resource in the log.
        connection._receivers[topic] = lambda batch, was_full: context.run(
            receiver, batch, was_full
        )
        try:
            connection.look(asking_for=topic)
            yield connection
        finally:
            del connection._receivers[topic]
            for _ in range(connection._subscriptions.pop(topic, 0)):
                connection._socket.unsubscribe(topic)
            connection.look()
            if not connection._receivers:
                cls._open.remove(connection)
                asyncio.get_running_loop().remove_reader(connection._socket.fileno())
                connection._socket.close()

    def look(self, asking_for: bytes | None = None) -> None:
        """Any call on the socket can swallow the signal that more has come, so each ends here."""
        to_ask = [asking_for] if asking_for else []
        while True:
            for topic in to_ask:
                self._socket.subscribe(topic)  # Each time, discovery sends its state.
                self._subscriptions[topic] += 1
            batches: dict[bytes, list[bytes]] = {}
            while self._socket.get(zmq.EVENTS):
                batches.setdefault(self._socket.recv(), []).append(self._socket.recv())
            # A backlog means that we stalled, and the newest messages are the ones dropped.
            was_full = sum(map(len, batches.values())) >= QUEUE_LENGTH
            receivers = self._receivers.items()
            to_ask = [topic for topic, take in receivers if take(batches.get(topic, []), was_full)]
            if not to_ask:
                return

    def _has_room_for(self, path: Path, topic: bytes) -> bool:
        has_room = len(self._receivers) < _MOST_TOPICS
        return has_room and path == self._path and topic not in self._receivers
