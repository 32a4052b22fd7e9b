"""Helping pods that the kubelet took up before we were there, as it does after a reboot."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from loguru import logger

from plugins.cluster.actions import Actions, Outcome
from plugins.cluster.events import Events
from plugins.cluster.pods import Pod

NUDGE_ANNOTATION = "devherd/driver-registered-at"
_RESOURCE_NAME = re.compile(r"[a-z0-9.-]+/[\w.-]*[A-Za-z0-9]")


class Driver(Protocol):
    """The DRA driver, when it runs in this process."""

    @property
    def registered_at(self) -> float:
        """Unix time; 0 while the kubelet cannot call it."""

    async def is_awaited_for(self, claim: str) -> bool:
        """Whether this namespace/name is ours, and the kubelet has not asked for it since then."""

    def follow(self, pods: Callable[[], Iterable[Pod]]) -> None:
        """Called once, with what gives the node's pods as they are at the time."""

    def take_refusals(self) -> dict[str, str]:
        """Why claims were not prepared since the last call, by namespace/name."""


async def delete_rejected(
    pods: Iterable[Pod], resources: Collection[str], actions: Actions, events: Events
) -> None:
    """Their controllers have replaced them, but leave them lying."""
    for pod in pods:
        if not (pod.admission_error and pod.has_controller) or pod.is_deleted:
            continue
        named = (each for each in _RESOURCE_NAME.findall(pod.admission_error) if each in resources)
        if (resource := next(named, "")) and await actions.delete("cleared", pod) is Outcome.DONE:
            logger.info("rejected pod deleted", resource=resource, pod=pod.title)
            message = f"{pod.title} is deleted: the kubelet had rejected it for lack of {resource}"
            events.add(pod, "RejectedPodDeleted", message, is_good=True)


async def nudge_waiting(
    pods: Iterable[Pod], driver: Driver, actions: Actions, events: Events
) -> None:
    """The kubelet tries a claim once and then waits a minute, unless the pod changes."""
    since = driver.registered_at

    async def nudge(pod: Pod) -> bool:
        if not any([await driver.is_awaited_for(f"{pod.namespace}/{c}") for c in pod.claims]):
            return False
        # With the UID in it, the patch fails on another pod of that name.
        metadata = {"uid": pod.uid, "annotations": {NUDGE_ANNOTATION: f"{since:.3f}"}}
        await actions.client.request("patch", pod.path, {"metadata": metadata})
        return True

    for pod in pods:
        is_waiting = pod.is_live and not any(each.is_running for each in pod.containers)
        if not (pod.claims and is_waiting and pod.created_at < since):
            continue
        call = functools.partial(nudge, pod)
        if await actions.once("nudged", (pod.uid, since), "patch pods", call) is Outcome.DONE:
            logger.info("waiting pod nudged", pod=pod.title)
            message = f"the DRA driver is registered, so the kubelet can start {pod.title}"
            events.add(pod, "PodNudged", message, at=since, is_good=True)
