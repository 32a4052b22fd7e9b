"""Numbering messages and finding the gaps, without I/O."""

import enum
from collections.abc import Iterator

from protos.bus_pb2 import Envelope


class Journal:
    """The publisher's side: the latest message of each topic."""

    def __init__(self, epoch: str) -> None:
        self.epoch = epoch
        self._latest: dict[str, Envelope] = {}
        # A retired topic may come back to a subscriber that remembers its numbers.
        self._highest_retired = 0

    def record(self, topic: str, state: bytes) -> Envelope | None:
        """The message to send, or None if nothing has changed."""
        before = self._latest.get(topic)
        if before is not None and before.state == state:
            return None
        sequence = (self._highest_retired if before is None else before.sequence) + 1
        self._latest[topic] = Envelope(epoch=self.epoch, sequence=sequence, state=state)
        return self._latest[topic]

    def retire(self, topic: str) -> None:
        self._highest_retired = max(self._highest_retired, self._latest.pop(topic).sequence)

    def latest(self, topic: str) -> Envelope | None:
        return self._latest.get(topic)

    def heartbeats(self) -> Iterator[tuple[str, Envelope]]:
        for topic, latest in self._latest.items():
            yield topic, Envelope(epoch=self.epoch, sequence=latest.sequence)


class Gap(enum.Enum):
    MISSED = "messages were lost"
    NEW_EPOCH = "discovery restarted"


class Follower:
    """A subscriber's side: the latest state of one topic, and whether a later one is known."""

    def __init__(self) -> None:
        self.state: bytes | None = None
        self.epoch = ""
        self.sequence = 0
        self._announced = ("", 0)

    @property
    def behind(self) -> bool:
        return self._announced != (self.epoch, self.sequence)

    def receive(self, message: Envelope) -> Gap | None:
        """Take in a message or a heartbeat. Each gap is returned once."""
        epoch, highest = self._announced
        has_state = message.HasField("state")
        gap = None
        if message.epoch != epoch:
            gap = Gap.NEW_EPOCH if epoch else None
        elif message.sequence < highest:
            return None
        elif message.sequence > highest + has_state:
            gap = Gap.MISSED
        self._announced = (message.epoch, message.sequence)
        if has_state:
            self.state, self.epoch, self.sequence = message.state, message.epoch, message.sequence
        return gap
