"""Hearing that a network link has changed. Up, down and carrier have no uevent."""

import asyncio
import socket
from collections.abc import Callable

_RTMGRP_LINK = 1
_BATCH = 256


class LinkListener:
    """Any message means "read sysfs again", and so does an overflow, so none is parsed."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
        self._socket = socket.socket(socket.AF_NETLINK, kind, socket.NETLINK_ROUTE)
        self._socket.bind((0, _RTMGRP_LINK))
        asyncio.get_running_loop().add_reader(self._socket, self._drain)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def _drain(self) -> None:
        for _ in range(_BATCH):
            try:
                self._socket.recv(1)  # The rest of the message is discarded.
            except BlockingIOError:
                break
            except OSError:  # ENOBUFS, which reading it has cleared.
                continue
        self._on_change()
