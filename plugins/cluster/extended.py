"""Extended resources through DRA: what keeps `resources.limits` from reaching the driver."""

import functools
import time
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path

from loguru import logger

from chassis.kubelet.checkpoint import UnreadableCheckpoint, read_healthy
from chassis.names import class_name
from plugins.cluster.actions import Actions, Outcome
from plugins.cluster.client import ApiFailure, Client, Object
from plugins.cluster.events import Events
from plugins.cluster.troubles import Troubles
from plugins.dra import API_GROUP, EXTENDED_NAME_ANNOTATION

_LOOK_AT_CHECKPOINT_EVERY = 5.0
_READ_CLASSES = "get deviceclasses"


async def clear_leftovers(
    resources: Iterable[str],
    node: str,
    status: Object,
    plugin_directory: Path,
    actions: Actions,
    events: Events,
) -> None:
    """A name that a device plugin has served stays on the Node as "0", and keeps pods Pending."""
    for resource in resources:
        left = {key: each[resource] for key, each in status.items() if resource in each}
        if set(left.values()) != {"0"}:
            continue
        if _is_known_to_kubelet(resource, plugin_directory):  # It would put the name back.
            actions.has_come(time.monotonic() + _LOOK_AT_CHECKPOINT_EVERY)
            continue
        patch = []
        for path in (f"/status/{key}/{resource.replace('/', '~1')}" for key in left):
            patch += [{"op": "test", "path": path, "value": "0"}, {"op": "remove", "path": path}]
        path = f"/api/v1/nodes/{node}/status"
        call = functools.partial(actions.client.request, "patch", path, patch)
        if await actions.once("leftover", resource, "patch nodes/status", call) is Outcome.DONE:
            logger.info("leftover cleared from the Node", resource=resource)
            message = f"{resource} has moved to DRA, so its count of 0 is removed from the Node"
            events.add(None, "LeftoverCleared", message, at=time.time(), is_good=True)


def _is_known_to_kubelet(resource: str, plugin_directory: Path) -> bool:
    try:
        return resource in (read_healthy(plugin_directory) or ())
    except UnreadableCheckpoint:
        return False


async def notes_on_class(resource: str, client: Client, troubles: Troubles) -> list[str]:
    name, consequence = class_name(resource), f"a pod cannot have {resource} in resources.limits"
    try:
        found = await client.request("get", f"/apis/{API_GROUP}/v1/deviceclasses/{name}")
    except ApiFailure as failure:
        troubles.note_failure(_READ_CLASSES, failure)
        if failure.code == HTTPStatus.NOT_FOUND:
            advice = (
                "that needs Kubernetes 1.34, and the class that `devherd device-classes` prints"
            )
            return [f"{consequence}: there is no DeviceClass {name} in {API_GROUP}/v1; {advice}"]
        return [f"cannot read the DeviceClass {name}: {failure}"]
    troubles.note_success(_READ_CLASSES)
    if (found.get("spec") or {}).get("extendedResourceName") == resource:
        return []
    if (found["metadata"].get("annotations") or {}).get(EXTENDED_NAME_ANNOTATION) == resource:
        cause = "the cluster's DRAExtendedResource gate is off, or was when the class was applied"
        return [f"{consequence}: {cause}. Turn it on, and apply the DeviceClass {name} again"]
    return [f"{consequence}: the DeviceClass {name} lacks it; apply `devherd device-classes`"]
