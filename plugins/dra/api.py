"""The API server, through lightkube. Objects are plain dicts, as their version is found late."""

import asyncio
import contextlib
import contextvars
import os
import socket
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.config.client_adapter import verify_cluster
from lightkube.core.exceptions import NotReadyError
from lightkube.generic_resource import create_global_resource, create_namespaced_resource

from plugins.dra import API_GROUP, API_VERSIONS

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

_EXPECTED = (httpx2.HTTPError, msgspec.MsgspecError, NotReadyError, ConfigError, OSError)

_NODE: Any = create_global_resource("", "v1", "Node", "nodes")
_SLICES: dict[str, Any] = {
    version: create_global_resource(API_GROUP, version, "ResourceSlice", "resourceslices")
    for version in API_VERSIONS
}
_CLAIMS: dict[str, Any] = {
    version: create_namespaced_resource(API_GROUP, version, "ResourceClaim", "resourceclaims")
    for version in API_VERSIONS
}


class ApiFailure(Exception):
    def __init__(self, reason: str, code: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.code = code  # HTTP's; 0 if no answer came
        self.retry_after = retry_after


_watch_was_open = contextvars.ContextVar("watch_was_open", default=False)


class _Transport(httpx2.AsyncHTTPTransport):
    """lightkube reopens a watch that has ended, with no pause. We back off, and list again."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        is_watch = "watch" in request.url.params
        if is_watch and _watch_was_open.get():
            raise ApiFailure("the API server keeps ending our watch", HTTPStatus.GONE)
        response = await super().handle_async_request(request)
        if is_watch:
            _watch_was_open.set(response.status_code == HTTPStatus.OK)
        return response


class Api:
    def __init__(self, kubeconfig: str, node_name: str) -> None:
        self.version = ""  # as last found
        self.calls: Counter[tuple[str, str]] = Counter()  # by verb and result
        self._kubeconfig = kubeconfig
        self._node_name = node_name
        self._client: AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.close()

    async def node(self) -> Object:
        try:
            async with self._call("get") as client:
                return _checked(await client.get(_NODE, self._node_name), "uid")
        except ApiFailure as failure:
            if failure.code != HTTPStatus.NOT_FOUND:
                raise
            raise ApiFailure(f"there is no Node '{self._node_name}'; see --node-name") from failure

    async def list_slices(self, driver: str) -> tuple[list[Object], str]:
        """With the list's resourceVersion. It also finds the newest API version that is served."""
        for version in API_VERSIONS:
            try:
                async with self._call("list") as client:
                    listing = client.list(_SLICES[version], fields=self._fields(driver))
                    slices = [_checked_slice(each) async for each in listing]
                    listed_at = listing.resourceVersion
            except ApiFailure as failure:
                if failure.code != HTTPStatus.NOT_FOUND:
                    raise
            else:
                self.version = version
                return slices, listed_at
        raise ApiFailure(
            f"the API server does not serve {API_GROUP}; DRA needs Kubernetes 1.34, "
            "or 1.32 with the DynamicResourceAllocation gate and its API turned on"
        )

    async def watch_slices(self, driver: str, since: str) -> AsyncGenerator[tuple[str, Object]]:
        async with self._call("watch") as client:
            kind, fields = _SLICES[self.version], self._fields(driver)
            _watch_was_open.set(False)
            events: Any = client.watch(kind, fields=fields, resource_version=since)
            async with contextlib.aclosing(events):
                async for change, found in events:
                    yield change, _checked_slice(found)

    async def write_slice(self, body: Object) -> Object:
        """An update if it has a resourceVersion."""
        exists, sent = "resourceVersion" in body["metadata"], _SLICES[self.version](body)
        async with self._call("update" if exists else "create") as client:
            return _checked_slice(await (client.replace(sent) if exists else client.create(sent)))

    async def delete_slice(self, name: str) -> None:
        async with self._call("delete") as client:
            await client.delete(_SLICES[self.version], name)

    async def claim(self, driver: str, namespace: str, name: str) -> Object | None:
        """A 404 may mean that the version is no longer served, so only a second is believed."""
        if self.version and (found := await self._claim(namespace, name)):
            return found
        await self.list_slices(driver)
        return await self._claim(namespace, name)

    async def _claim(self, namespace: str, name: str) -> Object | None:
        try:
            async with self._call("get") as client:
                found = await client.get(_CLAIMS[self.version], name, namespace=namespace)
                return _checked(found, "uid")
        except ApiFailure as failure:
            if failure.code != HTTPStatus.NOT_FOUND:
                raise
        return None

    def _fields(self, driver: str) -> dict[str, Any]:
        return {"spec.nodeName": self._node_name, "spec.driver": driver}

    @contextlib.asynccontextmanager
    async def _call(self, verb: str) -> AsyncIterator[AsyncClient]:
        async with self._opening:
            self._client = client = self._client or await asyncio.to_thread(self._open)
        result = "ok"
        try:
            yield client
        except _EXPECTED as error:
            failure = _failure(error)
            result = str(failure.code or "unanswered")
            # The kubeconfig may have been renewed. lightkube rereads only a token's own file.
            is_refused = isinstance(error, httpx2.ConnectError) or result == "401"
            if is_refused and client is self._client:
                await self.aclose()
            raise failure from error
        except RuntimeError as error:
            if client is self._client:
                raise
            result = "unanswered"  # Another call has found the credentials bad, and closed it.
            raise ApiFailure("the connection to the API server was closed") from error
        finally:
            self.calls[verb, result] += 1

    def _open(self) -> AsyncClient:
        path = self._kubeconfig or os.environ.get("KUBECONFIG")
        try:
            found = KubeConfig.from_file(path) if path else KubeConfig.from_service_account()
            if (config := found.get()) is None or config.user is None:
                raise ConfigError("its context has no user")
            trusted = verify_cluster(config.cluster, config.user, config.abs_file)
            transport = _Transport(verify=trusted, socket_options=_KEEPALIVE)
            timeout = httpx2.Timeout(_TIMEOUT)
            return AsyncClient(config, timeout=timeout, trust_env=False, transport=transport)
        except Exception as error:  # lightkube lets a bad file raise whatever it happens to.
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            if path:
                raise ApiFailure(f"cannot use the kubeconfig {path} ({cause})") from error
            advice = "give the pod a service account token, or pass --kubeconfig"
            raise ApiFailure(f"no credentials for the API server ({cause}); {advice}") from error


def _checked(found: Any, *needed: str) -> Object:
    """A proxy can answer 200 with anything."""
    metadata = found.get("metadata")
    if not isinstance(metadata, dict) or not all(metadata.get(key) for key in needed):
        raise ApiFailure("the API server's answer is not a Kubernetes object")
    return dict(found)


def _checked_slice(found: Any) -> Object:
    return _checked(found if "pool" in (found.get("spec") or ()) else {}, "name", "resourceVersion")


def _failure(error: Exception) -> ApiFailure:
    if isinstance(error, httpx2.HTTPStatusError) and error.response is not None:
        code, asked = error.response.status_code, error.response.headers.get("Retry-After", "")
    elif isinstance(error, ApiError):  # from within a watch
        code, asked = error.status.code or 0, ""
    else:
        return ApiFailure(f"cannot reach the API server ({str(error) or type(error).__name__})")
    said = " ".join(str(error.status.message).split())[:300] if isinstance(error, ApiError) else ""
    retry_after = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
    return ApiFailure(f"the API server answered {code}{said and ': '}{said}", code, retry_after)
