"""The socket on which systemd hears that a service is ready."""

import contextlib
import socket

from tests.rigs.waiting import wait_until


class NotifySocket:
    def __init__(self, address):
        """As systemd writes it: a path, or "@" and an abstract name."""
        self.address = str(address)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.bind("\0" + self.address[1:] if self.address[0] == "@" else self.address)

    def take(self):
        """The next message, or None."""
        with contextlib.suppress(BlockingIOError):
            return self._socket.recv(4096)

    def wait_for_ready(self):
        assert wait_until(self.take, "a word to systemd", 60) == b"READY=1"

    def close(self):
        self._socket.close()
