"""The ZeroMQ bus from discovery to everybody else.

Discovery alone publishes: a topic for each resource, and one each for the catalog of them, their
holders and their volumes. It binds only once every topic has its state. A message holds the whole
state of one topic, so only the latest matters. It carries the publisher's epoch and a per-topic
sequence number, and a heartbeat repeats both, so that even the loss of the last message is noticed.

A subscriber may assume that both ends run the same release. It must expect any message to be lost,
and ask for a replay by subscribing again. While discovery is silent, it serves the last state that
it had and reports itself out of sync.

`sequence` is the logic; `publisher`, `subscriber` and its `connection` put it on sockets.
"""

from loguru import logger

from chassis.process import logs
from protos.bus_pb2 import Envelope

# No resource has these names: theirs hold a slash.
CATALOG_TOPIC = "catalog"
HOLDERS_TOPIC = "holders"
VOLUMES_TOPIC = "volumes"
HEARTBEAT_INTERVAL = 2.0
STALE_AFTER = 3 * HEARTBEAT_INTERVAL
# Messages that may wait for one subscriber. Further ones are dropped, and replayed on request.
QUEUE_LENGTH = 8


def topic_frame(topic: str) -> bytes:
    """ZeroMQ matches topics by prefix, so each ends in a NUL."""
    return topic.encode() + b"\0"


def trace(event: str, topic: str, message: Envelope) -> None:
    """The epoch and the sequence number follow a message from one process's log to another's."""
    if not logs.shows_debug():
        return
    numbers = {"epoch": message.epoch, "sequence": message.sequence}
    logger.debug(event, topic=topic, **numbers, heartbeat=not message.HasField("state"))
