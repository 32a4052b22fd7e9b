"""What the driver asks of the API server, in whichever version that serves."""

import contextlib
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from plugins.cluster.client import ApiFailure, Client, Object, checked
from plugins.dra import API_GROUP, API_VERSIONS


class Api:
    def __init__(self, kubeconfig: str, node_name: str) -> None:
        self.version = ""  # as last found
        self.client = Client(kubeconfig, idle_connections=20)
        self._node_name = node_name

    async def node(self) -> Object:
        if (found := await self._get(f"/api/v1/nodes/{quote(self._node_name)}")) is None:
            raise ApiFailure(f"there is no Node '{self._node_name}'; see --node-name")
        return found

    async def list_slices(self, driver: str) -> tuple[list[Object], str]:
        """With the list's resourceVersion. It also finds the newest API version that is served."""
        for version in API_VERSIONS:
            try:
                listing = await self.client.request(
                    "list", _slices(version), query=self._fields(driver)
                )
            except ApiFailure as failure:
                if failure.code != HTTPStatus.NOT_FOUND:
                    raise
            else:
                listed_at = checked(listing, "resourceVersion")["metadata"]["resourceVersion"]
                self.version = version
                return [_checked_slice(each) for each in listing.get("items") or ()], listed_at
        raise ApiFailure(
            f"the API server does not serve {API_GROUP}; DRA needs Kubernetes 1.34, "
            "or 1.32 with the DynamicResourceAllocation gate and its API turned on"
        )

    async def watch_slices(self, driver: str, since: str) -> AsyncGenerator[tuple[str, Object]]:
        query = {**self._fields(driver), "resourceVersion": since}
        async with contextlib.aclosing(self.client.watch(_slices(self.version), query)) as events:
            async for change, found in events:
                if found:
                    yield change, _checked_slice(found)

    async def write_slice(self, body: Object) -> Object:
        """An update if it has a resourceVersion."""
        verb, path = "create", _slices(self.version)
        if "resourceVersion" in body["metadata"]:
            verb, path = "update", f"{path}/{body['metadata']['name']}"
        sent = {"apiVersion": f"{API_GROUP}/{self.version}", "kind": "ResourceSlice", **body}
        return _checked_slice(await self.client.request(verb, path, sent))

    async def delete_slice(self, name: str) -> None:
        await self.client.request("delete", f"{_slices(self.version)}/{name}")

    async def claim(self, driver: str, namespace: str, name: str) -> Object | None:
        """A 404 may mean that the version is no longer served, so only a second is believed."""
        path = f"namespaces/{quote(namespace, safe='')}/resourceclaims/{quote(name, safe='')}"
        if self.version and (found := await self._get(f"/apis/{API_GROUP}/{self.version}/{path}")):
            return found
        await self.list_slices(driver)
        return await self._get(f"/apis/{API_GROUP}/{self.version}/{path}")

    async def _get(self, path: str) -> Object | None:
        try:
            return checked(await self.client.request("get", path), "uid")
        except ApiFailure as failure:
            if failure.code != HTTPStatus.NOT_FOUND:
                raise
        return None

    def _fields(self, driver: str) -> dict[str, str]:
        return {"fieldSelector": f"spec.nodeName={self._node_name},spec.driver={driver}"}


def _slices(version: str) -> str:
    return f"/apis/{API_GROUP}/{version}/resourceslices"


def _checked_slice(found: Any) -> Object:
    is_slice = isinstance(found, dict) and "pool" in (found.get("spec") or ())
    return checked(found if is_slice else {}, "name", "resourceVersion")
