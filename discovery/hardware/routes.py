"""The interfaces that have a default route, from rtnetlink.

/proc/net/route would show only the first next hop, and only the main table of IPv4.
"""

import contextlib
import socket
import struct
import weakref
from collections.abc import Iterator

_RTMGRP_LINK, _RTMGRP_IPV4_IFADDR, _RTMGRP_IPV4_ROUTE, _RTMGRP_IPV6_ROUTE = 0x1, 0x10, 0x40, 0x400
_RTM_NEWROUTE, _RTM_DELROUTE, _RTM_GETROUTE = 24, 25, 26
_NLM_F_REQUEST_DUMP = 0x301
_RTA_OIF, _RTA_MULTIPATH = 4, 9
_RTN_UNICAST = 1
_MESSAGE = struct.Struct("=IH10x")  # length and type
_ROUTE = struct.Struct("=BB5xB4x")  # family, length of the prefix, and type
_ATTRIBUTE = struct.Struct("=HH")  # length and type
_NEXT_HOP = struct.Struct("=H2xi")  # length and interface
_BUFFER = 65536


class RouteWatch:
    """A router has a million routes, so they are listed only after a change that can matter."""

    def __init__(self) -> None:
        self._socket = _rtnetlink(socket.SOCK_NONBLOCK)
        weakref.finalize(self, self._socket.close)
        # IPv4 routes go unannounced with their link or their address.
        silent_causes = _RTMGRP_LINK | _RTMGRP_IPV4_IFADDR
        self._socket.bind((0, silent_causes | _RTMGRP_IPV4_ROUTE | _RTMGRP_IPV6_ROUTE))

    def has_news(self) -> bool:
        """Whether a link or a default route may have changed since the last call."""
        has_news = False
        while True:
            try:
                data = self._socket.recv(_BUFFER)
            except BlockingIOError:
                return has_news
            except OSError:  # ENOBUFS, which reading it has cleared.
                has_news = True
                continue
            has_news = has_news or any(
                kind not in (_RTM_NEWROUTE, _RTM_DELROUTE) or _is_default(body)
                for kind, body in _records(data, _MESSAGE)
            )


def default_route_interfaces() -> set[str]:
    names = set()
    for index in {index for route in _routes() if _is_default(route) for index in _hops(route)}:
        with contextlib.suppress(OSError):  # It has gone since.
            names.add(socket.if_indextoname(index))
    return names


def _rtnetlink(flags: int = 0) -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | flags, socket.NETLINK_ROUTE)


def _routes() -> Iterator[bytes]:
    size = _MESSAGE.size + _ROUTE.size
    with _rtnetlink() as kernel:
        kernel.send(
            struct.pack("=IHH", size, _RTM_GETROUTE, _NLM_F_REQUEST_DUMP).ljust(size, b"\0")
        )
        while True:
            for kind, body in _records(kernel.recv(_BUFFER), _MESSAGE):
                if kind != _RTM_NEWROUTE:
                    return
                yield body


def _is_default(route: bytes) -> bool:
    family, prefix_length, kind = _ROUTE.unpack_from(route)
    return family in (socket.AF_INET, socket.AF_INET6) and (prefix_length, kind) == (
        0,
        _RTN_UNICAST,
    )


def _hops(route: bytes) -> Iterator[int]:
    for kind, value in _records(route[_ROUTE.size :], _ATTRIBUTE):
        if kind == _RTA_OIF:
            yield from struct.unpack("=i", value)
        elif kind == _RTA_MULTIPATH:
            yield from (index for index, _ in _records(value, _NEXT_HOP))


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Each starts with its length and one more number, and is padded to four bytes."""
    start = 0
    while start + header.size <= len(data):
        length, number = header.unpack_from(data, start)
        yield number, data[start + header.size : start + length]
        start += (length + 3) & ~3
