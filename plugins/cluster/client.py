"""Requests to the API server, with lightkube's kubeconfig, credentials and TLS.

Its typed calls are not used: its delete takes no precondition, and its watch reopens with no pause.
"""

import asyncio
import contextlib
import json
import os
import socket
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import user_auth, verify_cluster
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import NameValue, User
from msgspec.structs import replace

Object = dict[str, Any]

_TIMEOUT = 10.0
_LONGEST_RETRY_AFTER = 60
# A watch is silent at rest, so only the kernel can tell that its far end has vanished.
_KEEPALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
# The last two are for an answer that is not JSON, and a credential command's that has no token.
_EXPECTED = (httpx2.HTTPError, ConfigError, OSError, ValueError, KeyError)
_NO_OBJECT = "the API server's answer is not a Kubernetes object"


class ApiFailure(Exception):
    def __init__(self, reason: str, code: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.code = code  # HTTP's; 0 if no answer came
        self.retry_after = retry_after


class Client:
    def __init__(self, kubeconfig: str, *, idle_connections: int) -> None:
        self._limits = httpx2.Limits(
            max_connections=100, max_keepalive_connections=idle_connections
        )
        self.calls: Counter[tuple[str, str]] = Counter()  # by verb and result
        self._kubeconfig = kubeconfig
        self._http: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def aclose(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            await http.aclose()

    async def request(
        self, verb: str, path: str, body: object = None, query: Mapping[str, str] | None = None
    ) -> Object:
        """To patch, `body` is a list for a JSON patch, or else a merge patch."""
        patch = "json-patch" if isinstance(body, list) else "merge-patch"
        headers = {"Content-Type": f"application/{patch}+json"} if verb == "patch" else {}
        async with self._call(verb) as http:
            method = _METHODS.get(verb, "GET")
            response = await http.request(method, path, json=body, params=query, headers=headers)
            _check(response)
            return checked(response.json())

    async def watch(
        self, path: str, query: Mapping[str, str]
    ) -> AsyncGenerator[tuple[str, Object]]:
        """Each change and its object. The first is OPENED. It only ever ends in a failure."""
        params, timeout = {**query, "watch": "true"}, httpx2.Timeout(_TIMEOUT, read=None)
        async with (
            self._call("watch") as http,
            http.stream("GET", path, params=params, timeout=timeout) as response,
        ):
            if not response.is_success:
                await response.aread()
                _check(response)
            yield "OPENED", {}
            # Not `aiter_lines`, which also splits at U+2028, and JSON strings may hold that.
            rest = b""
            async for chunk in response.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, filter(None, lines)):
                    if not isinstance(event, dict) or not isinstance(event.get("object"), dict):
                        raise ApiFailure(_NO_OBJECT)
                    if event["type"] == "ERROR":
                        raise _refusal(event["object"].get("code") or 0, event["object"])
                    yield event["type"], checked(event["object"], "name")
        raise ApiFailure("the API server keeps ending our watch", HTTPStatus.GONE)

    @contextlib.asynccontextmanager
    async def _call(self, verb: str) -> AsyncIterator[httpx2.AsyncClient]:
        async with self._opening:
            self._http = http = self._http or await asyncio.to_thread(self._open)
        result = "ok"
        try:
            yield http
        except (ApiFailure, *_EXPECTED) as error:
            said = str(error) or type(error).__name__
            unanswered = ApiFailure(f"cannot reach the API server ({said})")
            failure = error if isinstance(error, ApiFailure) else unanswered
            result = str(failure.code or "unanswered")
            # The kubeconfig may have been renewed.
            if (isinstance(error, httpx2.ConnectError) or result == "401") and http is self._http:
                await self.aclose()
            raise failure from None
        except RuntimeError as error:
            if http is self._http:
                raise
            result = "unanswered"  # Another call has found the credentials bad, and closed it.
            raise ApiFailure("the connection to the API server was closed") from error
        finally:
            self.calls[verb, result] += 1

    def _open(self) -> httpx2.AsyncClient:
        path = self._kubeconfig or os.environ.get("KUBECONFIG")
        try:
            found = KubeConfig.from_file(path) if path else KubeConfig.from_service_account()
            if (config := found.get()) is None or config.user is None:
                raise ConfigError("its context has no user")
            trusted = verify_cluster(config.cluster, config.user, config.abs_file)
            return httpx2.AsyncClient(
                base_url=config.cluster.server,
                auth=_auth_of(config, config.user),
                transport=httpx2.AsyncHTTPTransport(
                    verify=trusted, limits=self._limits, socket_options=_KEEPALIVE
                ),
                timeout=_TIMEOUT,
                trust_env=False,
            )
        except Exception as error:  # lightkube lets a bad file raise whatever it happens to.
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            if path:
                raise ApiFailure(f"cannot use the kubeconfig {path} ({cause})") from error
            advice = "give the pod a service account token, or pass --kubeconfig"
            raise ApiFailure(f"no credentials for the API server ({cause}); {advice}") from error


class _TokenFile(httpx2.Auth):
    """lightkube reads it again only after a 401, and the API server accepts a replaced token for
    up to a year, while it audits each use as stale."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, Any, None]:
        request.headers["Authorization"] = f"Bearer {self._path.read_text().strip()}"
        yield request


def _auth_of(config: SingleConfig, user: User) -> httpx2.Auth | None:
    if user.token_file:
        return _TokenFile(Path(config.abs_file(user.token_file)))
    if command := user.exec:
        # lightkube refuses v1, whose answer is the same. A command learns the version from this.
        asked = {"apiVersion": command.apiVersion, "kind": "ExecCredential"}
        info = NameValue(
            "KUBERNETES_EXEC_INFO", json.dumps(asked | {"spec": {"interactive": False}})
        )
        version = "client.authentication.k8s.io/v1beta1"
        user = replace(
            user, exec=replace(command, apiVersion=version, env=[*(command.env or ()), info])
        )
    return user_auth(user)


def checked(found: Any, *needed: str) -> Object:
    """A proxy can answer 200 with anything. `needed` are keys of the metadata."""
    metadata = found.get("metadata") if isinstance(found, dict) else None
    if not isinstance(metadata, dict) or not all(metadata.get(key) for key in needed):
        raise ApiFailure(_NO_OBJECT)
    return dict(found)


def _check(response: httpx2.Response) -> None:
    if response.is_success:
        return
    status = None
    with contextlib.suppress(ValueError):
        status = response.json()
    raise _refusal(response.status_code, status, response.headers.get("Retry-After", ""))


def _refusal(code: int, status: object, retry_after: str = "") -> ApiFailure:
    message = status.get("message", "") if isinstance(status, dict) else ""
    said = " ".join(str(message).split())[:300]
    seconds = min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0
    return ApiFailure(f"the API server answered {code}{said and ': '}{said}", code, seconds)
