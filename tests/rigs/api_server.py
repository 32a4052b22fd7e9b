"""A fake Kubernetes API server on loopback, for the calls that devherd makes."""

import contextlib
import http
import json
import re
import socket
import ssl
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.rigs.api_core import CoreObjects
from tests.rigs.api_objects import NODE, Objects, Refusal, in_version, is_selected

WRITES = ("create", "update", "delete")
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_PATH = re.compile(
    r"/(api/v1|apis/resource\.k8s\.io/(?P<version>\w+))(/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<kind>\w+)(/(?P<name>[^/]+))?(/(?P<part>\w+))?"
)


@dataclass
class Call:
    verb: str
    kind: str
    version: str | None
    namespace: str | None
    name: str | None
    part: str | None
    query: dict
    code: int | None = None  # None until it is answered


class ApiServer(Objects):
    def __init__(self, folder):
        super().__init__()
        self.versions = ["v1", "v1beta2", "v1beta1"]
        self.core = CoreObjects(self)
        self.calls = []  # the DRA driver's own
        # Called with each Call before it is served. It may block, or raise a Refusal.
        self.before_call = lambda call: None
        self.kubeconfig = folder / "kubeconfig"
        self.tls = None  # an SSLContext, which counts from the next start
        self._token_file = folder / "token"
        self._watches_ended = 0
        self._oldest_version = 0
        self._server = None
        self.port = 0
        self.rotate_token()
        self.start()
        self._write_kubeconfig()

    def start(self):
        self._server = _Server(self, self.port)
        self.port = self._server.server_port
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        """Connections are cut, and new ones refused."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.cut_connections()
            self.end_watches()
            server.server_close()

    @contextlib.contextmanager
    def outage(self):
        self.close()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def hanging(self, kind):
        """Calls for this kind wait until the end. Yields those that came."""
        released, held = threading.Event(), []

        def hold(call):
            if call.kind == kind:
                held.append(call)
                released.wait()

        self.before_call = hold
        try:
            yield held
        finally:
            self.before_call = lambda call: None
            released.set()

    def refuse(self, code, verbs, times=1):
        """Answer the next calls with these verbs so. Returns the list of those refused."""
        refused = []

        def refuse(call):
            if call.verb in verbs and len(refused) < times:
                refused.append(call)
                raise Refusal(code, http.HTTPStatus(code).phrase)

        self.before_call = refuse
        return refused

    def rotate_token(self):
        self.token = uuid.uuid4().hex
        draft = self._token_file.with_suffix(".draft")
        draft.write_text(self.token)
        draft.replace(self._token_file)

    def end_watches(self):
        with self.changed:
            self._watches_ended += 1
            self.changed.notify_all()

    def watch_ends(self):
        """Gives a function that tells whether a watch which begins now has been ended."""
        ended = self._watches_ended
        return lambda: self._watches_ended != ended or not self._server

    def wipe_unseen(self):
        """Watches miss the deletions, and cannot be resumed: they are told 410."""
        with self.changed:
            self.end_watches()
            self.wipe()
            self._oldest_version = self.version

    def count(self, *verbs, **fields):
        return sum(
            (not verbs or call.verb in verbs) and fields.items() <= vars(call).items()
            for call in list(self.calls)
        )

    def answer(self, call, body):
        if call.kind == "nodes" and call.name == NODE:
            return self.node
        if call.kind == "resourceclaims" and (
            claim := self.claims.get((call.namespace, call.name))
        ):
            return claim | {"apiVersion": f"resource.k8s.io/{call.version}"}
        if call.kind != "resourceslices":
            raise Refusal(404, f'{call.kind} "{call.name}" not found')
        if call.verb == "list":
            with self.changed:
                items = [in_version(each, call.version) for each in self._selected(call)]
                metadata = {"resourceVersion": str(self.version)}
            return {"kind": "ResourceSliceList", "metadata": metadata, "items": items}
        arguments = (body, call.version) if call.verb in ("create", "update") else (call.name,)
        return in_version(getattr(self, call.verb)(*arguments), call.version)

    def watch(self, call):
        with self.changed:
            has_ended = self.watch_ends()
            seen = int(call.query.get("resourceVersion") or 0)
            events = [] if seen else [("ADDED", each) for each in self._selected(call)]
            seen = seen or self.version
        if seen < self._oldest_version:
            yield {"type": "ERROR", "object": _status(410, "too old resource version")}
            return
        while True:
            for kind, stored in events:
                if is_selected(stored, call.query.get("fieldSelector", "")):
                    yield {"type": kind, "object": in_version(stored, call.version)}
            with self.changed:
                while self.version <= seen and not has_ended():
                    self.changed.wait()
                if has_ended():
                    return
                events, seen = self.events[seen - 1 :], self.version

    def _selected(self, call):
        selector = call.query.get("fieldSelector", "")
        return [each for each in self.slices.values() if is_selected(each, selector)]

    def _write_kubeconfig(self):
        entries = {
            "cluster": {"server": f"http://127.0.0.1:{self.port}"},
            "user": {"tokenFile": str(self._token_file)},
            "context": {"cluster": "fake", "user": "fake"},
        }
        config = {f"{key}s": [{"name": "fake", key: each}] for key, each in entries.items()}
        self.kubeconfig.write_text(json.dumps({"current-context": "fake", **config}))


def _status(code, message):
    reason = http.HTTPStatus(code).phrase.replace(" ", "")
    failure = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return {"apiVersion": "v1", "kind": "Status", "metadata": {}, **failure}


class _Server(ThreadingHTTPServer):
    def __init__(self, api, port):
        self.api = api
        self._connections = set()
        super().__init__(("127.0.0.1", port), _Handler)

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self._connections.discard(request)
        super().shutdown_request(request)

    def cut_connections(self):
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # The driver was killed.
            super().handle()

    def log_message(self, *arguments):
        pass

    def _serve(self):
        api, call = self.server.api, self._call()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        is_core = api.core.serves(call)
        served = api.core if is_core else api
        served.calls.append(call)
        try:
            if self.headers["Authorization"] != f"Bearer {api.token}":
                raise Refusal(401, "Unauthorized")
            served.before_call(call)
            if call.version and call.version not in api.versions:
                raise Refusal(404, "the server could not find the requested resource")
            if call.verb == "watch":
                self._stream(call, served.watch(call))
            else:
                self._send(call, 201 if call.verb == "create" else 200, served.answer(call, body))
        except Refusal as refusal:
            self._send(call, refusal.args[0], _status(*refusal.args))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _call(self):
        url = urlsplit(self.path)
        parts, query = _PATH.fullmatch(url.path).groupdict(), dict(parse_qsl(url.query))
        reading = "watch" if query.get("watch") else "get" if parts["name"] else "list"
        return Call(verb=_VERBS.get(self.command, reading), query=query, **parts)

    def _begin(self, call, code, headers):
        call.code = code
        self.send_response(code)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, call, code, answer):
        data = json.dumps(answer).encode()
        wait = {"Retry-After": 1} if code == 429 else {}
        self._begin(call, code, {"Content-Length": len(data), **wait})
        self.wfile.write(data)

    def _stream(self, call, events):
        self._begin(call, 200, {"Transfer-Encoding": "chunked"})
        for event in events:
            line = json.dumps(event).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")
