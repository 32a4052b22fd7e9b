"""The read-only HTTP routes: probes and metrics."""

import contextlib
import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from loguru import logger
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from chassis.errors import UserError
from chassis.settings import RuntimeDirectory
from chassis.text import printable
from devherd.keeper.metrics import render_metrics
from devherd.keeper.status import collect_status
from devherd.keeper.supervisord import Supervisord

_TEXT = "text/plain; charset=utf-8"
_MOST_CLIENTS = 64


class HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = _MOST_CLIENTS

    def __init__(self, address: tuple[str, int], runtime: RuntimeDirectory) -> None:
        self.runtime = runtime
        self._clients: list[socket.socket] = []
        self._clients_lock = threading.Lock()
        host, _ = address
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__(address, _Handler)
        self.socket.setblocking(False)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()

    def process_request(self, request: Any, client_address: Any) -> None:
        """At the limit the oldest client is hung up on, so idle ones cannot fail a probe."""
        with self._clients_lock:
            self._clients.append(request)
            if len(self._clients) > _MOST_CLIENTS:
                with contextlib.suppress(OSError):
                    self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        with self._clients_lock, contextlib.suppress(ValueError):
            self._clients.remove(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is no news.
            logger.exception("an HTTP request failed")


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = 10

    def do_GET(self) -> None:
        self.wfile.write(self._send_headers())

    def do_HEAD(self) -> None:
        self._send_headers()

    def _send_headers(self) -> bytes:
        try:
            code, content_type, body = self._answer(self.path.partition("?")[0])
        except UserError as error:
            code, content_type, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, _lines([str(error)])
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def _answer(self, route: str) -> tuple[HTTPStatus, str, bytes]:
        runtime = self.server.runtime
        if route in ("/healthz", "/health"):
            # supervisord mends everything else. As PID 1, no watchdog can kill it: this must.
            Supervisord(runtime).call("getState")
            return HTTPStatus.OK, _TEXT, b"ok\n"
        if route == "/readyz":
            status = collect_status(runtime)
            in_sync = [f"{each.name}: in sync" for each in status.resources if not each.out_of_sync]
            code = HTTPStatus.OK if status.ready else HTTPStatus.SERVICE_UNAVAILABLE
            verdict = "ready" if status.ready else "not ready"
            return code, _TEXT, _lines([verdict, *status.problems, *in_sync])
        if route == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, render_metrics(collect_status(runtime))
        return HTTPStatus.NOT_FOUND, _TEXT, b"the routes are /healthz, /readyz and /metrics\n"

    def log_message(self, format: str, *args: Any) -> None:
        """Probes are no change of state."""


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{printable(line)}\n" for line in lines).encode()
