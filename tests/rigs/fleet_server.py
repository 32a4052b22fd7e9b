"""An API server on loopback with stand-in nodes, which is enough for the real kubectl.

It serves discovery, `get`, `logs`, and `exec` over a WebSocket. No process runs behind an exec:
each devherd is a table of answers.
"""

import base64
import contextlib
import hashlib
import json
import struct
import threading
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.rigs import fleet_objects

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_STDOUT, _STDERR, _OUTCOME = 1, 2, 3
_KINDS = {"nodes": "Node", "pods": "Pod", "events": "Event"}


@dataclass
class Devherd:
    """`answers` has a text or JSON, or that with an exit code and stderr, by command line."""

    answers: dict = field(default_factory=dict)
    log: list = field(default_factory=list)
    delay: float = 0  # before each answer
    hangs: bool = False
    is_unreachable: bool = False
    meeting: threading.Barrier | None = None  # It answers only when all of these are being asked.


class FleetServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects = {kind: [] for kind in _KINDS}
        self.devherds = {}  # by pod
        self.forbidden = set()  # paths
        self.users = set()  # that requests have impersonated
        self.followers = 0
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def add_node(self, name, status=None, *, labels=None, is_silent=False, **behaviour):
        """With a devherd, if it has a status."""
        node = fleet_objects.node(name, status, labels=labels, is_silent=is_silent)
        self.objects["nodes"].append(node)
        return status and self.add_devherd(name, status, **behaviour)

    def add_devherd(self, node, status, *, release="devherd", namespace="kube-system", **behaviour):
        pod = fleet_objects.devherd_pod(node, release=release, namespace=namespace)
        self.objects["pods"].append(pod)
        answers = {"status --json": (status, 0 if status["ready"] else 1, "")}
        self.devherds[pod["metadata"]["name"]] = made = Devherd(answers, **behaviour)
        return made

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # kubectl has been killed.
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        self.server.users.add(self.headers["Impersonate-User"])
        if url.path in self.server.forbidden:
            return self._fail(HTTPStatus.FORBIDDEN, f"{url.path} is forbidden")
        match url.path.strip("/").split("/"):
            case ["api"]:
                self._send({"kind": "APIVersions", "versions": ["v1"]})
            case ["apis"]:
                self._send({"kind": "APIGroupList", "apiVersion": "v1", "groups": []})
            case ["api", "v1"]:
                resources = [
                    {"name": name, "kind": kind, "namespaced": kind != "Node", "verbs": ["list"]}
                    for name, kind in _KINDS.items()
                ]
                self._send(
                    {"kind": "APIResourceList", "groupVersion": "v1", "resources": resources}
                )
            case ["api", "v1", kind] if kind in _KINDS:
                self._list(kind, None, query)
            case ["api", "v1", "namespaces", namespace, kind]:
                self._list(kind, namespace, query)
            case ["api", "v1", "namespaces", namespace, "pods", name, *rest]:
                self._serve_pod(namespace, name, rest, query)
            case _:
                self._fail(HTTPStatus.NOT_FOUND, "not found")
        return None

    def do_POST(self):
        """kubectl tries SPDY once a WebSocket has been refused."""
        self.do_GET()

    def _list(self, kind, namespace, query):
        def wanted(selector):
            terms = ",".join(query.get(selector, ())).split(",")
            return dict(each.split("=") for each in terms if each)

        node = wanted("fieldSelector").get("spec.nodeName")
        items = [
            each
            for each in self.server.objects[kind]
            if namespace in (None, each["metadata"].get("namespace"))
            and wanted("labelSelector").items() <= each["metadata"].get("labels", {}).items()
            and node in (None, each.get("spec", {}).get("nodeName"))
        ]
        self._send({"apiVersion": "v1", "kind": f"{_KINDS[kind]}List", "items": items})

    def _serve_pod(self, namespace, name, rest, query):
        pods = self.server.objects["pods"]
        found = {(p["metadata"]["namespace"], p["metadata"]["name"]): p for p in pods}
        if (namespace, name) not in found:
            self._fail(HTTPStatus.NOT_FOUND, f'pods "{name}" not found')
        elif not rest:
            self._send(found[namespace, name])
        elif (devherd := self.server.devherds[name]).is_unreachable:
            self._fail(HTTPStatus.INTERNAL_SERVER_ERROR, "error dialing backend: no route to host")
        else:
            self.server.closing.wait(None if devherd.hangs else devherd.delay)
            self.close_connection = True
            if devherd.meeting:
                devherd.meeting.wait()
            if rest == ["log"]:
                self._log(devherd, follows="follow" in query)
            else:
                self._exec(devherd.answers[" ".join(query["command"][1:])])

    def _log(self, devherd, *, follows):
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        for line in devherd.log:
            text = line if isinstance(line, str) else json.dumps(line)
            self.wfile.write(f"2026-01-01T00:00:00.000000000Z {text}\n".encode())
        if follows:
            with _COUNTING:
                self.server.followers += 1
            with contextlib.suppress(ConnectionError):
                self.rfile.read()  # until kubectl has gone
            with _COUNTING:
                self.server.followers -= 1

    def _exec(self, answer):
        content, code, stderr = answer if isinstance(answer, tuple) else (answer, 0, "")
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_GUID).encode())
        self.send_response(HTTPStatus.SWITCHING_PROTOCOLS)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(proof.digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.end_headers()
        causes = [{"reason": "ExitCode", "message": str(code)}]
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
        for channel, text in (
            (_STDOUT, content if isinstance(content, str) else json.dumps(content)),
            (_STDERR, stderr),
            (_OUTCOME, json.dumps(failure if code else {"status": "Success"})),
        ):
            self.wfile.write(_frame(0x82, bytes([channel]) + text.encode()))
        self.wfile.write(_frame(0x88, struct.pack("!H", 1000)))
        self.rfile.read()  # Closing with unread data would reset the connection.

    def _fail(self, code, message):
        reason = code.phrase.replace(" ", "")
        failure = {"status": "Failure", "code": code, "reason": reason, "message": message}
        self._send({"apiVersion": "v1", "kind": "Status", **failure}, code)

    def _send(self, content, code=HTTPStatus.OK):
        body = json.dumps(content).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


_COUNTING = threading.Lock()


def _frame(kind, payload):
    if (size := len(payload)) < 126:
        return struct.pack("!BB", kind, size) + payload
    layout, mark = ("!BBH", 126) if size < 2**16 else ("!BBQ", 127)
    return struct.pack(layout, kind, mark, size) + payload
