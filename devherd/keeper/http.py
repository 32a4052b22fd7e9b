"""A small HTTP server on the loop. It needs no new thread, and its memory is bounded."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import h11
from loguru import logger

TEXT = "text/plain; charset=utf-8"
_MOST_CLIENTS = 256
_CLIENT_PATIENCE = 10.0
_CHUNK = 16 * 1024  # also the most that a request, or a socket's buffer, may take


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = TEXT


# Given the path. The response is sent within the context.
Route = Callable[[str], contextlib.AbstractAsyncContextManager[Response]]


def listen(address: tuple[str, int]) -> socket.socket:
    is_dual = not address[0] and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in address[0] else socket.AF_INET
    listener = socket.create_server(
        address, family=family, backlog=_MOST_CLIENTS, dualstack_ipv6=family == socket.AF_INET6
    )
    for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):  # The cgroup is charged for them.
        listener.setsockopt(socket.SOL_SOCKET, buffer, _CHUNK)
    return listener


async def serve(listener: socket.socket, route: Route) -> None:
    clients: dict[asyncio.StreamWriter, None] = {}  # the oldest first

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients[writer] = None
        if len(clients) > _MOST_CLIENTS:  # So that idle clients cannot fail a probe.
            del clients[oldest := next(iter(clients))]
            oldest.transport.abort()
        try:
            await _Exchange(reader, writer).run(route)
        except (OSError, h11.RemoteProtocolError):  # A client that hangs up is no news.
            writer.transport.abort()
        except Exception:
            logger.exception("an HTTP request failed")
        finally:
            clients.pop(writer, None)
            writer.close()

    server = await asyncio.start_server(answer, sock=listener, limit=_CHUNK, backlog=_MOST_CLIENTS)
    with contextlib.closing(server):
        await asyncio.get_running_loop().create_future()


class _Exchange:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._protocol = h11.Connection(h11.SERVER, max_incomplete_event_size=_CHUNK)
        writer.transport.set_write_buffer_limits(0)

    async def run(self, route: Route) -> None:
        async with asyncio.timeout(_CLIENT_PATIENCE):
            while (request := self._protocol.next_event()) is h11.NEED_DATA:
                self._protocol.receive_data(await self._reader.read(_CHUNK))
        if not isinstance(request, h11.Request):
            return
        if request.method not in (b"GET", b"HEAD"):
            await self._send(Response(HTTPStatus.NOT_IMPLEMENTED, b"use GET\n"), has_body=True)
            return
        async with route(request.target.partition(b"?")[0].decode()) as response:
            await self._send(response, has_body=request.method == b"GET")

    async def _send(self, response: Response, *, has_body: bool) -> None:
        status, body, content_type = response
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(body)),
            "Connection": "close",
        }
        head = h11.Response(status_code=status, reason=status.phrase, headers=list(headers.items()))
        async with asyncio.timeout(_CLIENT_PATIENCE):
            self._writer.write(self._protocol.send(head))
            for start in range(0, len(body) if has_body else 0, _CHUNK):
                await self._writer.drain()
                self._writer.write(body[start : start + _CHUNK])
            await self._writer.drain()
