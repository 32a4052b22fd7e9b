"""A ZeroMQ proxy in the place of the bus's socket, which loses the messages it is told to."""

import os
import signal
import threading
from collections import Counter

import zmq

from chassis.bus import topic_frame
from protos.bus_pb2 import Envelope
from tests.rigs.waiting import wait_until


class LossyBus:
    """It stands before one life of discovery: the next binds the path for itself."""

    def __init__(self, service):
        self._service = service
        self._path = service.runtime.bus
        self._real = self._path.with_suffix(".real")
        self._states_to_lose = Counter()
        self._cut = set()
        self._delivered = Counter()
        self._closing = False
        self._context = zmq.Context()
        self._upstream = self._context.socket(zmq.XSUB)
        self._downstream = self._context.socket(zmq.XPUB)
        self._downstream.setsockopt(zmq.XPUB_VERBOSE, 1)
        os.link(self._path, self._real)
        self._upstream.connect(f"ipc://{self._real}")
        draft = self._path.with_suffix(".draft")
        self._downstream.bind(f"ipc://{draft}")
        draft.replace(self._path)
        self._thread = threading.Thread(target=self._forward)
        self._thread.start()

    def capture(self, name, topic=None):
        """Restart a subscriber's process: a connection stays with the socket that it dialled."""
        pid = self._service.pid(name)
        os.kill(pid, signal.SIGKILL)
        self._service.wait_for_new_pid(name, pid)
        wait_until(lambda: self._delivered[topic_frame(topic or name)], f"{name} to subscribe")
        self._service.wait_until_ready()

    def lose(self, topic, count=1):
        """The next messages that hold a state, replays included. Heartbeats pass."""
        self._states_to_lose[topic_frame(topic)] = count

    def wait_until_lost(self, topic):
        wait_until(lambda: not self._states_to_lose[topic_frame(topic)], "messages to lose")

    def cut(self, topic):
        self._cut.add(topic_frame(topic))

    def mend(self, topic):
        self._cut.discard(topic_frame(topic))

    def close(self):
        self._real.replace(self._path)
        self._closing = True
        self._thread.join()
        self._context.destroy(linger=0)

    def _forward(self):
        while not self._closing:
            readable, _, _ = zmq.select([self._upstream, self._downstream], [], [], 0.02)
            if self._downstream in readable:
                self._upstream.send(self._downstream.recv())
            if self._upstream in readable:
                self._pass_on(*self._upstream.recv_multipart())

    def _pass_on(self, topic, message):
        if self._states_to_lose[topic] and Envelope.FromString(message).HasField("state"):
            self._states_to_lose[topic] -= 1
        elif topic not in self._cut:
            self._downstream.send_multipart([topic, message])
            self._delivered[topic] += 1
