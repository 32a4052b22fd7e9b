"""The ZeroMQ bus from discovery to everybody else.

A message holds the whole state of one topic, so only the latest matters. It carries the
publisher's epoch and a per-topic sequence number, and a heartbeat repeats both, so that even the
loss of the last message is noticed. Subscribing again asks for a replay.

`sequence` is the logic; `publisher` and `subscriber` put it on sockets.
"""

CATALOG_TOPIC = "catalog"  # No resource has this name: theirs hold a slash.
HEARTBEAT_INTERVAL = 2.0
STALE_AFTER = 3 * HEARTBEAT_INTERVAL
# Messages that may wait for one subscriber. Further ones are dropped, and replayed on request.
QUEUE_LENGTH = 8


def topic_frame(topic: str) -> bytes:
    """ZeroMQ matches topics by prefix, so each ends in a NUL."""
    return topic.encode() + b"\0"
